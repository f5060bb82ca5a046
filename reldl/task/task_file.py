"""A task as a `.sql` file, whose opening comments give its options."""

import re
from difflib import get_close_matches
from itertools import takewhile
from os import PathLike
from typing import Any

from reldl.task.labels.query import Query
from reldl.utils.errors import Error, unknown
from reldl.utils.files import as_path

_HEADERS = ("entity", "horizon", "gap", "kind", "target", "k", "repeats", "metric", "population", "split_by")
_HEADER = re.compile(r"\s*(\w+)\s*[:=]\s*(.*?)\s*")
_CLAUSE = re.compile(r"\s*(SELECT|FROM|WHERE|AND|OR|ON|GROUP|HAVING|UNION|EXCEPT|(\w+ )*JOIN)\b")
_CONDITION = re.compile(r"(?i)\s*(where|and|or|on|having)\b.*([<>=$]|\bnull\b)")
"""In small letters these words may open prose too, unless a comparison follows."""


def read_task_file(path: str | PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The SQL and its options. Comments that name no option are prose."""
    where = f"task file {str(path)!r}"
    try:
        sql = as_path(path, "a task file").read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Error(f"Cannot read the {where}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise Error(f"The {where} is not UTF-8 text. Save it as UTF-8.") from None
    options: dict[str, Any] = {}
    comments = _opening_comments(sql)
    while comments:
        comment = comments.pop(0)
        header = _HEADER.fullmatch(comment)
        if not header:
            continue
        name = header[1].lower()
        if name in options:
            raise Error(f"The {where} gives {name!r} twice. Remove one of the lines.")
        if name == "population":
            length = _continued_for(header[2], _indent(comment), comments)
            options[name] = "\n".join([header[2], *comments[:length]]).strip()
            del comments[:length]
        elif name in _HEADERS:
            options[name] = _typed(name, header[2].partition(" --")[0].strip().strip("'\""))
        elif get_close_matches(name, _HEADERS, cutoff=0.8):
            raise unknown("option", name, _HEADERS, f"the {where}")
    return sql, options


def _opening_comments(sql: str) -> list[str]:
    """The text of each line before the statement, without its dashes."""
    # A /* within a line's comment, as in a path, opens no block.
    without_blocks = re.sub(r"(?s)(--[^\n]*)|/\*.*?\*/", r"\1", sql)
    lines = (line.strip() for line in without_blocks.splitlines())
    return [line.lstrip("-").expandtabs() for line in takewhile(lambda line: line[:2] in ("", "--"), lines)]


def _continued_for(first: str, indent: int, comments: list[str]) -> int:
    """How many of the next comments belong to the SQL that starts with `first`.

    A line that is indented further, or opens a clause, belongs to it even if it has a mistake, which is then
    reported. Any other line belongs to it if the whole is still one query, which prose is not.
    """
    length = 0
    for count, comment in enumerate(comments, start=1):
        if not comment:
            continue
        is_indented = _indent(comment) > indent
        if re.match(rf"(?i)\s*({'|'.join(_HEADERS)})\s*{':' if is_indented else '[:=]'}", comment):
            break
        follows_on = not any(comments[length : count - 1])
        looks_like_sql = follows_on and (is_indented or _CLAUSE.match(comment) or _CONDITION.match(comment))
        # One word of prose would pass for an alias.
        if looks_like_sql or (not comment.strip().isalpha() and _parses([first, *comments[:count]])):
            length = count
    return length


def _indent(comment: str) -> int:
    return len(comment) - len(comment.lstrip())


def _parses(lines: list[str]) -> bool:
    try:
        Query("\n".join(lines))
    except Error:
        return False
    return True


def _typed(name: str, value: str) -> object:
    """What cannot be read stays text, for the task to refuse."""
    if name == "k" and value.isdecimal():
        return int(value)
    if name == "split_by":
        return False if value.lower() == "false" else [column.strip(" '\"") for column in value.split(",")]
    if name == "repeats":
        return {"true": True, "false": False}.get(value.lower(), value)
    return value
