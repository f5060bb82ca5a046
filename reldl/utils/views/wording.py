"""Values as people read them."""

import math
import sys
from collections.abc import Collection, Sequence
from datetime import datetime

MISSING = "\N{EN DASH}"
SPARKS = "▁▂▃▄▅▆▇█"

_IN_ASCII = str.maketrans(f"{SPARKS}{MISSING}\N{HORIZONTAL ELLIPSIS}", "_.:-=+#@-~")


def printable(text: str) -> str:
    """The text in characters that standard output can encode. Redirected on Windows, it has no blocks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def written(value: object) -> str:
    """A measure or a name.

    >>> [written(x) for x in (1234567, 1234.567, 0.123456, 2.0, datetime(2024, 3, 1), [1, "a"])]
    ['1,234,567', '1,235', '0.1235', '2', '2024-03-01', '[1, a]']
    """
    match value:
        case None:
            return MISSING
        case bool():
            return str(value).lower()
        case int():
            return f"{value:,}"
        case float() if math.isnan(value):
            return MISSING
        case float():
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
        case datetime():
            return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
        case list():
            return f"[{', '.join(map(written, value))}]"
    return str(value)


def stored(value: object) -> str:
    """A cell of the user's, which may be a key or a year, so is neither rounded nor grouped."""
    if isinstance(value, float):
        text = f"{value:.10g}"
    elif type(value) is int:
        text = str(value)
    else:
        text = written(value)
    return shortened(" ".join(text.split()), 40)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 6) -> str:
    """The first few in a phrase.

    >>> listed(["a", "b", "c"]), listed(["a", "b", "c", "d"], most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    *firsts, last = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(firsts)} and {last}" if firsts else last


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """A table as lines of text, in which the columns at the positions `right` are aligned to the right.

    >>> aligned([["table", "rows"], ["orders", "12"]], right=[1])
    ['table   rows', 'orders    12']
    """
    columns = []
    for position, cells in enumerate(zip(*rows, strict=True)):
        width = max(map(len, cells))
        pad = str.rjust if position in right else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}\N{HORIZONTAL ELLIPSIS}"
