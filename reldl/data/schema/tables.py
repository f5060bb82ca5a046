"""What is known about one table: its primary key, foreign keys, time column and column types."""

import re
from dataclasses import dataclass, field
from typing import Literal, Self, cast, get_args

from reldl.utils.errors import Error, unknown
from reldl.utils.times import Duration

Kind = Literal["number", "category", "time", "date", "list", "text", "vector", "unused", "private"]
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
    """How a column is read. Schemas spell it as in "number" or "date(%d/%m/%Y)"."""

    kind: Kind
    format: str | None = None
    """How stored text or numbers spell a time or a date, or what separates the items of a list."""

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        """The inverse of `str`."""
        match = re.fullmatch(r"(\w+)\s*\((.+)\)", text.strip())
        kind = match[1] if match else text.strip()
        format = match[2] if match else None
        if kind not in get_args(Kind):
            raise unknown("type", kind, get_args(Kind), where)
        parsed = cls(cast(Kind, kind), format)
        if format and kind != "list" and not (parsed.is_temporal and _is_time_format(format)):
            raise Error(
                f"Cannot read the type {text!r} in {where}. Only a time or a date takes a format: a pattern "
                f"with a year, as in 'date(%d/%m/%Y)', or one of {', '.join(EPOCH_UNITS)}, as in 'time(ms)'. "
                "A list takes its separator, as in 'list(|)'."
            )
        return parsed

    def __str__(self) -> str:
        return f"{self.kind}({self.format})" if self.format else self.kind

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("time", "date")

    @property
    def is_readable(self) -> bool:
        """Whether a model may read such values."""
        return self.kind not in ("unused", "private")


def _is_time_format(format: str) -> bool:
    return format in EPOCH_UNITS or re.search("%[YyF]", format) is not None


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
    """What a schema says about one table.

    A row's time comes from the table's time column, or else from its parents. A table with neither is static:
    its rows are visible at every cutoff.
    """

    name: str
    primary_key: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    """Its foreign keys."""
    time: str | None = None
    """The column that says when a row came to be."""
    time_from: tuple[Link, ...] = ()
    """In a table with no time column, the foreign keys whose latest parent gives each row its time."""
    delay: Duration = field(default_factory=Duration)
    """How long after its time a row reaches the database, and so becomes visible."""
    types: dict[str, ColumnType] = field(default_factory=dict)
    """Every column that is an input or holds times. A key column needs no entry otherwise."""
    ignore: tuple[str, ...] = ()
    """The columns that no model reads."""
    keep: tuple[str, ...] = ()
    """The columns that the user vouches for, which the audit must not drop."""
    known_at: dict[str, str] = field(default_factory=dict)
    """For a column that is filled in later than its row, the column that says when."""
    key_inputs: tuple[str, ...] = ()
    """The parts of a composite primary key that are inputs too, such as the title in (employee, title)."""
    deduplicated: bool = False
    """Of the source's rows with one primary key, only the first is read."""
    derived: bool = False
    """The source has no such table: its rows are the distinct values of the foreign keys that point at it."""
    numbered: bool = False
    """The source has no such key column: it holds each row's position."""
    shared: tuple[tuple[str, ...], ...] = ()
    """Each is one or more columns. Rows that agree in all of them meet at a node for that value."""
    nearest: Nearest | None = None
    time_parts: tuple[str, ...] = ()
    """Where the time column holds years, the column of months and perhaps that of days."""
    period: Duration = field(default_factory=Duration)
    """How long a stretch each row sums up, from its time on. The row is known only at the end of it."""
    known_after: dict[Link, str] = field(default_factory=dict)
    """For a foreign key, a time column of the parent, such as its end. No row is known before that time."""
    late_time: bool = False
    """The time column is set some while after a row came to be, so no row can be predicted as of it."""

    @property
    def private(self) -> set[str]:
        """The columns of secrets and contact details, whose values are never shown."""
        return {column for column, column_type in self.types.items() if column_type.kind == "private"}

    @property
    def is_timed(self) -> bool:
        return bool(self.time or self.time_from)

    @property
    def dating_links(self) -> tuple[Link, ...]:
        """The foreign keys on which it depends when a row is known."""
        return tuple(dict.fromkeys([*self.time_from, *self.known_after]))
