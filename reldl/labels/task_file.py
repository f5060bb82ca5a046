"""A task as a `.sql` file, whose opening comments give its options."""

import re
from difflib import get_close_matches
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

from reldl.errors import Error, unknown

_HEADERS = ("entity", "horizon", "gap", "kind", "target", "k", "repeats", "metric", "population")
_HEADER = re.compile(r"\s*--+\s*(\w+)\s*[:=]\s*(.*?)\s*")


def read_task_file(path: str | PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The SQL and its options. Comments that name no option are prose."""
    where = f"task file {str(path)!r}"
    try:
        sql = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Error(f"Cannot read the {where}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise Error(f"The {where} is not UTF-8 text. Save it as UTF-8.") from None
    headers: dict[str, str] = {}
    lines = re.sub(r"(?s)/\*.*?\*/", "", sql).splitlines()
    opening = takewhile(lambda line: line.strip()[:2] in ("", "--"), lines)
    for match in filter(None, map(_HEADER.fullmatch, opening)):
        name, value = match[1].lower(), match[2]
        if name in headers:
            raise Error(f"The {where} gives {name!r} twice. Remove one of the lines.")
        if name in _HEADERS:
            headers[name] = value if name == "population" else value.partition(" --")[0].strip().strip("'\"")
        elif get_close_matches(name, _HEADERS, cutoff=0.8):
            raise unknown("option", name, _HEADERS, f"the {where}")
    return sql, {name: _typed(name, value) for name, value in headers.items()}


def _typed(name: str, value: str) -> object:
    """What cannot be read stays text, for the task to refuse."""
    if name == "k" and value.isdecimal():
        return int(value)
    return {"true": True, "false": False}.get(value.lower(), value) if name == "repeats" else value
