"""What is known about one table: its key, links, clock and column types."""

import re
from dataclasses import dataclass, field
from typing import Literal, Self, cast, get_args

from reldl.utils.errors import Error, unknown
from reldl.utils.times import Duration

Kind = Literal["number", "category", "time", "date", "list", "text", "vector", "unused"]
EPOCH_UNITS = {
    "d": 86_400e6,
    "excel": 86_400e6,
    "julian": 86_400e6,
    "s": 1e6,
    "ms": 1e3,
    "us": 1.0,
    "ns": 1e-3,
}
"""The formats of times stored as counts, each with the microseconds in one count."""


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    format: str | None = None
    """How stored text or numbers spell a time or a date."""

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        """The inverse of `str`."""
        match = re.fullmatch(r"(\w+)\s*\((.+)\)", text.strip())
        kind, format = match.groups() if match else (text.strip(), None)
        if kind not in get_args(Kind):
            raise unknown("type", kind, get_args(Kind), where)
        parsed = cls(cast(Kind, kind), format)
        if format and not (parsed.is_temporal and (format in EPOCH_UNITS or re.search("%[YyF]", format))):
            raise Error(
                f"Cannot read the type {text!r} in {where}. Only a time or a date takes a format: a pattern "
                f"with a year, as in 'date(%d/%m/%Y)', or one of {', '.join(EPOCH_UNITS)}, as in 'time(ms)'."
            )
        return parsed

    def __str__(self) -> str:
        return f"{self.kind}({self.format})" if self.format else self.kind

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("time", "date")


@dataclass(frozen=True, order=True)
class Link:
    """A foreign key: `columns` of table `child` hold the values of `references` in table `parent`."""

    child: str
    columns: tuple[str, ...]
    parent: str
    references: tuple[str, ...]

    @property
    def name(self) -> str:
        return "+".join(self.columns)


@dataclass(frozen=True)
class Nearest:
    """Edges from each row to the `k` rows most like it, of those at least as similar as any `threshold`."""

    columns: tuple[str, ...] = ()
    """By default, every input but text."""
    k: int = 8
    threshold: float | None = None


@dataclass(frozen=True)
class Table:
    name: str
    primary_key: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    time: str | None = None
    """The clock: the column that says when a row came to be."""
    time_from: tuple[Link, ...] = ()
    """In a table with no clock, the links whose latest parent gives each row its time."""
    delay: Duration = field(default_factory=Duration)
    types: dict[str, ColumnType] = field(default_factory=dict)
    """Every column that is an input or holds times. A key or link column needs no entry otherwise."""
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    known_at: dict[str, str] = field(default_factory=dict)
    derived: bool = False
    """The source has no such table: its rows are the distinct keys in the links that point at it."""
    numbered: bool = False
    """The source has no such key column: it holds each row's position."""
    shared: tuple[tuple[str, ...], ...] = ()
    """Each is one or more columns. Rows that agree in all of them meet at a node for that value."""
    nearest: Nearest | None = None

    @property
    def is_timed(self) -> bool:
        return bool(self.time or self.time_from)
