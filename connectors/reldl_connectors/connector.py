"""What all engines share, so that each says only how to connect, list, describe and fetch."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

import pyarrow as pa

from reldl_connectors.catalog import Catalog, Table
from reldl_connectors.errors import ConnectorError, explained, listing, unknown
from reldl_connectors.portable import portable
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection, Source

Session = TypeVar("Session")

MARKER = "Scores written by reldl"
"""Labels the tables and files that reldl created: the only ones it overwrites, and never its inputs."""


@dataclass(frozen=True)
class Unreadable:
    name: str
    reason: str


class Connector(Source, Generic[Session]):
    secrets: tuple[str, ...] = ()

    def __init__(self, name: str, scope: Scope) -> None:
        self.name = name
        self.scope = scope

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def connect(self) -> AbstractContextManager[Session]:
        """Open one read-only transaction."""

    def list_namespaces(self, session: Session) -> list[str]:
        return []

    @abstractmethod
    def list_tables(self, session: Session, namespace: str | None) -> dict[str, bool]:
        """Each table but those that bear the marker, and whether it is read by default (a view is not)."""

    @abstractmethod
    def describe(
        self, session: Session, namespace: str | None, names: list[str]
    ) -> Iterable[Table | Unreadable]:
        """The named tables, under the names that `scope.label` gives them."""

    @abstractmethod
    def fetch(self, session: Session, selection: Selection) -> Iterable[pa.RecordBatch]:
        """One or more batches that hold the selected columns, in order."""

    def catalog(self) -> Catalog:
        with explained(f"Cannot read {self.name}", self.secrets), self.connect() as session:
            chosen = self._choose(session).items()
            found = [table for space, names in chosen for table in self.describe(session, space, names)]
            skipped = {table.name: table.reason for table in found if isinstance(table, Unreadable)}
            tables = self.scope.narrow(table for table in found if isinstance(table, Table))
            if skipped and (self.scope.tables or not tables):
                name, reason = min(skipped.items())
                raise ConnectorError(f"Cannot read table {name!r} of {self.name}: {reason}")
            if not tables:
                spaces = self.list_namespaces(session)
                fix = f" Choose among {listing(spaces)} with namespaces=, or name views in tables=."
                raise ConnectorError(f"Found no tables in {self.name}.{fix if spaces else ''}")
        return Catalog(tables, dict(sorted(skipped.items())))

    def read(self, selections: Sequence[Selection]) -> Iterator[tuple[str, pa.RecordBatch]]:
        with explained(f"Cannot read {self.name}", self.secrets), self.connect() as session:
            for selection in selections:
                with explained(f"Copying table {selection.table!r} from {self.name} failed", self.secrets):
                    for batch in self.fetch(session, selection):
                        columns = [portable(column) for column in batch.columns]
                        yield selection.table, pa.record_batch(columns, names=selection.columns)

    def _choose(self, session: Session) -> dict[str | None, list[str]]:
        """The tables to describe in each namespace."""
        scope = self.scope
        known = self.list_namespaces(session) if scope.namespaces else []
        for name in scope.namespaces:
            if name not in known:
                raise unknown("namespace", name, known, self.name)
        listed = {
            scope.label(namespace, name): by_default
            for namespace in scope.namespaces or (None,)
            for name, by_default in self.list_tables(session, namespace).items()
        }
        chosen: dict[str | None, list[str]] = {}
        for label in scope.tables or filter(listed.get, listed):
            if label not in listed:
                raise unknown("table", label, listed, self.name)
            namespace, name = scope.locate(label)
            chosen.setdefault(namespace, []).append(name)
        return chosen
