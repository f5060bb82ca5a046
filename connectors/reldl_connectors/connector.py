"""What all engines share, so that each says only how to connect, list, describe and fetch."""

import json
import warnings
from abc import abstractmethod
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import pyarrow as pa

from reldl_connectors.catalog import Catalog, Table
from reldl_connectors.errors import ConnectorError, explained, listing, unknown
from reldl_connectors.portable import portable
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection, Source, Transaction

Session = TypeVar("Session")

MARKER = "Scores written by reldl"
"""Labels the tables and files that reldl created: the only ones it overwrites, and never its inputs."""


@dataclass(frozen=True)
class Unreadable:
    """A table that is listed but cannot be described."""

    name: str
    reason: str


class Connector(Source, Generic[Session]):
    """The base of every source. A subclass implements `connect`, `list_tables`, `describe` and `fetch`.

    This class applies the user's choices, resolves declared keys, makes types portable and turns every failure
    into a `ConnectorError`. `Session` is whatever `connect` yields, which the other three are given.
    `register_source` gives a subclass its URL scheme.

    Args:
        name: Says where the data is, for messages. It must hold no password.
        scope: What the user chose to read.
        place: Tells this source from all others, so that no snapshot is refreshed from the wrong one. It must
            hold no password.

    Examples:
        >>> from contextlib import nullcontext
        >>> class Squares(Connector):
        ...     def __init__(self, url, scope):
        ...         super().__init__("the squares", scope, place="squares")
        ...     def connect(self):
        ...         return nullcontext(pa.record_batch({"n": [1, 2, 3], "square": [1, 4, 9]}))
        ...     def list_tables(self, session, namespace):
        ...         return {"squares": True}
        ...     def describe(self, session, namespace, names):
        ...         yield Table("squares", {"n": "BIGINT", "square": "BIGINT"}, primary_key=("n",))
        ...     def fetch(self, session, selection):
        ...         yield session.select(selection.columns)
        >>> from reldl_connectors import register_source
        >>> register_source("squares", Squares)
        >>> reldl.connect("squares://").snapshot().frames["squares"]["square"].to_list()
        [1, 4, 9]
    """

    secrets: tuple[str, ...] = ()
    """The words to strike from a driver's errors."""
    needs_locks = False
    """Whether a table can be reloaded or swapped under a transaction's snapshot."""

    def __init__(self, name: str, scope: Scope, place: str) -> None:
        self.name = name
        self.identity = json.dumps([place, *sorted(scope.namespaces)])
        self.scope = scope

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def connect(self) -> AbstractContextManager[Session]:
        """Open one read-only transaction."""

    def connect_frugally(self) -> AbstractContextManager[Session]:
        """The same, for an engine that would otherwise keep what it reads in this process's memory."""
        return self.connect()

    def lock(self, session: Session, tables: Sequence[str]) -> None:
        """Begin the transaction anew, with the tables held as they are. For an engine that `needs_locks`."""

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

    def tally(self, session: Session, selection: Selection, key: str | None) -> tuple[int, int] | None:
        """As `Transaction.tally`. An engine that answers must also apply `Selection.only` in `fetch`."""
        return None

    def checksum(self, session: Session, selection: Selection) -> int:
        """As `Transaction.checksum`, for an engine that can `tally`."""
        return 0

    def stamp_files(self) -> str | None:
        """As `Source.stamp`, for an engine whose files show every change."""
        return None

    def stamp(self) -> str | None:
        with explained(f"Cannot read {self.name}", self.secrets):
            return self.stamp_files()

    def reads_views(self) -> bool:
        """Whether any chosen table is one that is read only when named. It may depend on anything."""
        if not self.scope.tables:
            return False
        with self.connect() as session:
            listed = self._listed(session)
        return not all(map(listed.get, self.scope.tables))

    def catalog(self) -> Catalog:
        with explained(f"Cannot read {self.name}", self.secrets), self.connect() as session:
            described: list[Table | Unreadable] = []
            for namespace, names in self._choose(session).items():
                described += self.describe(session, namespace, names)
            skipped = {table.name: table.reason for table in described if isinstance(table, Unreadable)}
            tables = self.scope.narrow(table for table in described if isinstance(table, Table))
            if skipped and (self.scope.tables or not tables):
                name, reason = min(skipped.items())
                raise ConnectorError(f"Cannot read table {name!r} of {self.name}: {reason}")
            if not tables:
                spaces = self.list_namespaces(session)
                fix = f" Choose among {listing(spaces)} with namespaces=, or name views in tables=."
                raise ConnectorError(f"Found no tables in {self.name}.{fix if spaces else ''}")
        _warn_of_hidden(tables.values())
        return Catalog(tables, dict(sorted(skipped.items())))

    def read(self, selections: Sequence[Selection]) -> Iterator[tuple[str, pa.RecordBatch]]:
        with explained(f"Cannot read {self.name}", self.secrets), self.connect() as session:
            self.lock(session, [selection.table for selection in selections])
            for selection in selections:
                yield from ((selection.table, batch) for batch in self._batches(session, selection))

    @contextmanager
    def transaction(self, tables: Sequence[str] | None = None) -> Iterator[Transaction]:
        if tables is None:
            tables = list(self.catalog().tables) if self.needs_locks else []
        # The caller's own failures, such as a full disk, must not be blamed on the source.
        stack = ExitStack()
        try:
            with explained(f"Cannot read {self.name}", self.secrets):
                session = stack.enter_context(self.connect_frugally())
                self.lock(session, tables)
            yield Transaction(
                partial(self._batches, session),
                partial(self._tally, session),
                partial(self._checksum, session),
            )
            if not self.needs_locks:
                # Closing is where an engine tells that it read a file that was changing.
                with explained(f"Cannot read {self.name}", self.secrets):
                    stack.close()
        finally:
            with suppress(Exception):  # Nothing was written, so a connection that is gone loses nothing.
                stack.close()

    def copying(self, table: str) -> AbstractContextManager[None]:
        """Words whatever goes wrong as a failure to copy the table."""
        return explained(f"Copying table {table!r} from {self.name} failed", self.secrets)

    def _batches(self, session: Session, selection: Selection) -> Generator[pa.RecordBatch, None, None]:
        with self.copying(selection.table):
            for batch in self.fetch(session, selection):
                yield pa.record_batch([portable(column) for column in batch.columns], names=selection.columns)

    def _tally(self, session: Session, selection: Selection, key: str | None) -> tuple[int, int] | None:
        with explained(f"Counting the rows of table {selection.table!r} in {self.name} failed", self.secrets):
            return self.tally(session, selection, key)

    def _checksum(self, session: Session, selection: Selection) -> int:
        with self.copying(selection.table):
            return self.checksum(session, selection)

    def _listed(self, session: Session) -> dict[str, bool]:
        return {
            self.scope.label(namespace, name): by_default
            for namespace in self.scope.namespaces or (None,)
            for name, by_default in self.list_tables(session, namespace).items()
        }

    def _choose(self, session: Session) -> dict[str | None, list[str]]:
        """The tables to describe in each namespace."""
        scope = self.scope
        known = self.list_namespaces(session) if scope.namespaces else []
        for name in scope.namespaces:
            if name not in known:
                raise unknown("namespace", name, known, self.name)
        listed = self._listed(session)
        chosen: dict[str | None, list[str]] = {}
        for label in scope.tables or filter(listed.get, listed):
            if label not in listed:
                raise unknown("table", label, listed, self.name)
            namespace, name = scope.locate(label)
            chosen.setdefault(namespace, []).append(name)
        return chosen


def _warn_of_hidden(tables: Collection[Table]) -> None:
    if filtered := [repr(table.name) for table in tables if table.hides_rows]:
        warnings.warn(
            f"Row security may hide rows of {', '.join(filtered)} from this role, and only the visible rows "
            "are read. To read all, use a role with BYPASSRLS, or give this one a policy USING (true).",
            stacklevel=2,
        )
    hidden = [
        f"{listing(table.hidden_columns)} of table {table.name!r}" for table in tables if table.hidden_columns
    ]
    if hidden:
        warnings.warn(
            f"This role may not read these columns, so they are left out: {'; '.join(hidden)}. "
            "Grant SELECT on them, or name the columns to read in tables=.",
            stacklevel=2,
        )
