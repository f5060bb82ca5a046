"""SQLite, through the standard library. Values come as they are stored, whatever the column declares."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.connector import MARKER, Connector, Unreadable
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.sql import quote, row_batches, tally_of, where
from reldl_connectors.stamps import stamp_of_database

if TYPE_CHECKING:
    from sqlalchemy import Engine

# Full-text and R*Tree indexes keep their insides in ordinary tables with these endings.
_SHADOWS = (
    "config",
    "content",
    "data",
    "docsize",
    "idx",
    "node",
    "parent",
    "rowid",
    "segdir",
    "segments",
    "stat",
)
_AFFINITIES = {"INT": pa.int64(), "CHAR": pa.string(), "TEXT": pa.string(), "CLOB": pa.string()}
_AFFINITIES |= dict.fromkeys(("REAL", "FLOA", "DOUB"), pa.float64())


class SQLite(Connector[sqlite3.Connection]):
    def __init__(self, database: "Path | Engine", scope: Scope) -> None:
        name = str(database) if isinstance(database, Path) else "the SQLite engine"
        file = database if isinstance(database, Path) else Path(database.url.database or ":memory:")
        super().__init__(name, scope, str(file.resolve()))
        self._database = database

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        if isinstance(self._database, Path):
            with closing(sqlite3.connect(f"{self._database.as_uri()}?mode=ro", uri=True)) as session:
                session.execute("BEGIN")
                yield session
        else:
            with closing(self._database.raw_connection()) as pooled:
                session = cast(sqlite3.Connection, pooled.driver_connection)
                if not session.in_transaction:
                    session.execute("BEGIN")
                yield session

    def list_namespaces(self, session: sqlite3.Connection) -> list[str]:
        return [name for (name,) in session.execute("SELECT name FROM pragma_database_list")]

    def list_tables(self, session: sqlite3.Connection, namespace: str | None) -> dict[str, bool]:
        rows = session.execute(
            f"SELECT name, type, sql FROM {quote(namespace, 'sqlite_master')} "
            "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        ).fetchall()
        virtual = {name for name, _, sql in rows if sql.startswith("CREATE VIRTUAL")}
        indexes = virtual | {f"{name}_{ending}" for name in virtual for ending in _SHADOWS}
        return {
            name: kind == "table" and name not in indexes for name, kind, sql in rows if MARKER not in sql
        }

    def describe(
        self, session: sqlite3.Connection, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        for name in names:
            try:
                yield replace(self._table(session, namespace, name), rows=_rows(session, namespace, name))
            except sqlite3.OperationalError as error:
                yield Unreadable(self.scope.label(namespace, name), str(error))

    def fetch(self, session: sqlite3.Connection, selection: Selection) -> Iterator[pa.RecordBatch]:
        namespace, name = self.scope.locate(selection.table)
        declared = self._table(session, namespace, name).columns
        # Unqualified, the name of a column that is gone would be taken for a string.
        columns = ", ".join(quote("t", column) for column in selection.columns)
        with closing(session.execute(f"SELECT {columns} FROM {self._selected(selection)}")) as cursor:
            yield from row_batches(cursor.fetchmany, {x: _affinity(declared[x]) for x in selection.columns})

    def tally(self, session: sqlite3.Connection, selection: Selection, key: str | None) -> tuple[int, int]:
        [(count, remainders)] = session.execute(f"SELECT {tally_of(key)} FROM {self._selected(selection)}")
        return count, remainders

    def stamp_files(self) -> str | None:
        # An Engine may have attached other files, or be inside a transaction.
        if isinstance(self._database, Path) and not self.reads_views():
            return stamp_of_database(self._database, "-wal")
        return None

    def _selected(self, selection: Selection) -> str:
        # `since` is not pushed down: a column may spell its times in any way, even in several.
        return f"{quote(*self.scope.locate(selection.table))} AS t{where(selection, lambda _: False)}"

    def _table(self, session: sqlite3.Connection, namespace: str | None, name: str) -> Table:
        def pragma(sql: str, subject: str = name) -> list[sqlite3.Row]:
            return session.execute(sql, (subject, namespace or "main")).fetchall()

        columns = pragma("SELECT name, upper(type), pk FROM pragma_table_xinfo(?, ?) WHERE hidden != 1")
        if not columns:
            raise sqlite3.OperationalError(f"no such table: {name}")
        indexes = pragma('SELECT name FROM pragma_index_list(?, ?) WHERE "unique" AND NOT partial')
        parts = pragma('SELECT id, "from", "table", "to" FROM pragma_foreign_key_list(?, ?) ORDER BY id, seq')
        links = []
        for _, key in groupby(parts, key=lambda part: part[0]):
            _, sources, parents, targets = zip(*key, strict=True)
            parent = self.scope.label(namespace, parents[0])
            links.append(ForeignKey(sources, parent, targets if all(targets) else ()))
        return Table(
            self.scope.label(namespace, name),
            {column: declared for column, declared, _ in columns},
            primary_key=tuple(column for column, _, rank in sorted(columns, key=lambda x: x[2]) if rank),
            unique=tuple(
                tuple(column for (column,) in pragma("SELECT name FROM pragma_index_info(?, ?)", index))
                for (index,) in indexes
            ),
            foreign_keys=tuple(links),
        )


def _rows(session: sqlite3.Connection, namespace: str | None, name: str) -> int | None:
    """By the range of row ids, which costs nothing. If that is wide they may be sparse, so they are counted."""
    table, kinds = (
        quote(namespace, name),
        f"SELECT type FROM {quote(namespace, 'sqlite_master')} WHERE name = ?",
    )
    with suppress(sqlite3.OperationalError):
        if session.execute(kinds, (name,)).fetchone() == ("table",):
            ends = f"SELECT (SELECT max(_rowid_) FROM {table}) - (SELECT min(_rowid_) FROM {table}) + 1"
            [(span,)] = session.execute(ends)
            [(rows,)] = session.execute(f"SELECT count(*) FROM {table}") if (span or 0) > 2**20 else [(span,)]
            return int(rows or 0)
    return None


def _affinity(declared: str) -> pa.DataType | None:
    return next((dtype for word, dtype in _AFFINITIES.items() if word in declared), None)
