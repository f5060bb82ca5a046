"""What is known about one table: its key, links, clock and column types."""

from dataclasses import dataclass, field
from typing import Literal

from reldl.times import Duration

Kind = Literal["number", "category", "time", "date", "list", "text", "vector", "unused"]


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    format: str | None = None
    """How stored text or numbers spell a time or a date."""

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

    @property
    def is_timed(self) -> bool:
        return bool(self.time or self.time_from)
