"""Running one command, and turning however it ends into output and an exit code."""

import io
import sys
import traceback
import warnings
from collections.abc import Sequence

from reldl.apps.cli.arguments import parser
from reldl.apps.cli.failures import failure
from reldl.apps.cli.printing import to_json
from reldl.utils.errors import without_passwords


def main(arguments: Sequence[str] | None = None) -> int:
    """Results go to standard output; warnings and errors, one line each, to standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack the letters of a name.
    options = parser().parse_args(arguments)
    with warnings.catch_warnings(record=True) as caught:
        try:
            from reldl.apps.cli.commands import COMMANDS

            (text, result), code = COMMANDS[options.command](options), 0
        except (Exception, KeyboardInterrupt) as error:
            text, code = failure(error)
            result = {"error": text}
            if options.debug:
                _tell(traceback.format_exc())
    notices = list(dict.fromkeys(str(warning.message) for warning in caught))
    for notice in notices:
        _tell(f"reldl: warning: {notice}")
    if code:
        _tell(f"reldl: error: {text}")
    if options.json:
        print(to_json(result | {"warnings": notices, "exit_code": code}))
    elif not code:
        print(without_passwords(text))
    return code


def _tell(text: str) -> None:
    print(without_passwords(text), file=sys.stderr)
