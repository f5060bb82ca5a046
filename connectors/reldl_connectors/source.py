"""The contract that every engine fulfils."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

import pyarrow as pa

from reldl_connectors.catalog import Catalog
from reldl_connectors.collations import split_key

KEY_MODULUS = 1_000_003
"""A prime that keeps the sum of a table's keys, in `Transaction.tally`, from overflowing."""


@dataclass(frozen=True)
class Comparison:
    """A test of one column against a number, or against text that the source reads as the column's type.

    Examples:
        >>> Comparison("placed_at", ">", "2024-03-01").literal
        "'2024-03-01'"
    """

    column: str
    operator: Literal["=", ">"]
    value: Decimal | str

    @property
    def literal(self) -> str | None:
        """The value in SQL. None unless every engine spells it alike, with nothing to escape."""
        if isinstance(self.value, Decimal):
            return f"{self.value:f}" if self.value.is_finite() else None
        return f"'{self.value}'" if re.fullmatch(r"[\w :.+/-]*", self.value, re.ASCII) else None


@dataclass(frozen=True)
class Selection:
    """The part of one table to read.

    Examples:
        >>> Selection("orders", ("id", "amount"), since=("placed_at", datetime(2024, 3, 1))).plain_columns
        ['id', 'amount']
    """

    table: str
    columns: tuple[str, ...]
    """Columns of the table, or their `comparison_key` under a collation that the catalog names."""
    since: tuple[str, datetime] | None = None
    """A time column and a naive bound. A source may skip earlier rows; it must return all others."""
    only: Comparison | None = None
    """The test that rows must pass. Only for a source that can `tally`."""

    @property
    def plain_columns(self) -> list[str]:
        """The columns without the comparison keys."""
        return [name for name in self.columns if not split_key(name)[1]]


@dataclass(frozen=True)
class Transaction:
    """One state of a source, which can be asked several things in turn.

    Examples:
        >>> from reldl_connectors import open_source
        >>> with open_source({"orders": pl.DataFrame({"id": [1, 2]})}).transaction() as transaction:
        ...     sum(len(batch) for batch in transaction.batches(Selection("orders", ("id",))))
        2
    """

    batches: Callable[[Selection], Generator[pa.RecordBatch, None, None]]
    """One table's rows, as `Source.read` gives them."""
    tally: Callable[[Selection, str | None], tuple[int, int] | None]
    """The number of rows, and the sum of `abs(key % KEY_MODULUS)` if a key is named. None without SQL."""
    checksum: Callable[[Selection], int]
    """A number that a reload of the table changes. Appending rows adds to it the checksum of just those."""


class Source(ABC):
    """A database that is only ever read, as `open_source` returns it. It holds no connection between calls.

    To add one, subclass `Connector`, which implements all of this.

    Examples:
        >>> from reldl_connectors import open_source
        >>> source = open_source({"orders": pl.DataFrame({"id": [1, 2]})})
        >>> [(table, len(batch)) for table, batch in source.read([Selection("orders", ("id",))])]
        [('orders', 2)]
    """

    name: str
    """Says where the data is, for messages. Never holds a password."""
    identity: str
    """Tells this source from others, however its path or its password is spelt. Never holds a password."""
    reads_text = False
    """Whether it reads text files, to which an `encoding` applies."""

    @abstractmethod
    def stamp(self) -> str | None:
        """Text that stays the same only while the rows do. None where that cannot be told cheaply."""

    @abstractmethod
    def transaction(self, tables: Sequence[str] | None = None) -> AbstractContextManager[Transaction]:
        """One read-only transaction, in which the engine caches as little as it can.

        A reload of the `tables`, which by default are all in the catalog, waits until it ends.
        """

    @abstractmethod
    def catalog(self) -> Catalog:
        """List the tables and their declared keys without reading rows."""

    @abstractmethod
    def read(self, selections: Sequence[Selection]) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Yield each table's name with its batches, all from one read-only transaction.

        Every table yields at least one batch, even if it is empty. Where an engine types values
        rather than columns, batches may differ in type; `concat` joins them.
        """
