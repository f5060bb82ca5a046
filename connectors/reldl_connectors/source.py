"""The contract that every engine fulfils."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from reldl_connectors.catalog import Catalog


@dataclass(frozen=True)
class Selection:
    """The part of one table to read."""

    table: str
    columns: tuple[str, ...]
    since: tuple[str, datetime] | None = None
    """A time column and a naive bound. A source may skip earlier rows; it must return all others."""


class Source(ABC):
    """A database that is only ever read. It holds no connection between calls."""

    name: str
    """Says where the data is, for messages. Never holds a password."""

    @abstractmethod
    def catalog(self) -> Catalog:
        """List the tables and their declared keys without reading rows."""

    @abstractmethod
    def read(self, selections: Sequence[Selection]) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Yield each table's name with its batches, all from one read-only transaction.

        Every table yields at least one batch, even if it is empty. Where an engine types values
        rather than columns, batches may differ in type; `concat` joins them.
        """
