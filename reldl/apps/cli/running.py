"""Running one command, and turning however it ends into output and an exit code."""

import io
import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Sequence

from reldl.apps.cli.arguments import parser
from reldl.apps.cli.failures import failure
from reldl.apps.cli.printing import Output, to_json
from reldl.utils.errors import without_passwords


def main(arguments: Sequence[str] | None = None) -> int:
    """Results go to standard output; warnings and errors, one line each, to standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack the letters of a name.
    options = parser().parse_args(arguments)
    with warnings.catch_warnings(record=True) as caught:
        output, exit_code = _run(options)
    notices = list(dict.fromkeys([*(str(warning.message) for warning in caught), *output.notices]))
    for notice in notices:
        _tell(f"reldl: warning: {notice}")
    if exit_code:
        _tell(f"reldl: error: {output.text}")
    if options.json:
        print(to_json(output.values | {"warnings": notices, "exit_code": exit_code}))
    elif not exit_code:
        print(without_passwords(output.text))
    return exit_code


def _run(options: Namespace) -> tuple[Output, int]:
    try:
        # Imported only now, so that --help and bad usage load no heavy library.
        from reldl.apps.cli.commands import COMMANDS

        return COMMANDS[options.command](options), 0
    except (Exception, KeyboardInterrupt) as error:
        if options.debug:
            _tell(traceback.format_exc())
        message, exit_code = failure(error)
        return Output(message, {"error": message}), exit_code


def _tell(text: str) -> None:
    print(without_passwords(text), file=sys.stderr)
