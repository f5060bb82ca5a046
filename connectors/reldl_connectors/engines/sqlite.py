"""SQLite, through the standard library. Values come as they are stored, whatever the column declares."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.collations import Collation, split_key
from reldl_connectors.connector import MARKER, Connector, Unreadable
from reldl_connectors.decoding import Decoder
from reldl_connectors.errors import ConnectorError
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.sql import quote, row_batches, tally_of, where
from reldl_connectors.sqlite_files import sqlite_uri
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
# By how many of 'a', 'A', 'a ' and 'a  ' a column tells apart.
_COLLATIONS = {2: "RTRIM", 3: "NOCASE"}
_COMPARED_AS = {
    "NOCASE": "lower({0})",
    "RTRIM": "rtrim({0}, ' ')",
    # Text that is compared with an integer column is first made a number, if all of it reads as one.
    "INTEGER": "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS NUMERIC) ELSE {0} END",
}
_CHECKED_ROW = 64
"""SQLite has no hash function, so a checksum reads one row in so many."""


class SQLite(Connector[sqlite3.Connection]):
    """A file, which is opened read-only, or the connection of a user's Engine."""

    def __init__(self, database: "Path | Engine", scope: Scope) -> None:
        name = str(database) if isinstance(database, Path) else "the SQLite engine"
        file = database if isinstance(database, Path) else Path(database.url.database or ":memory:")
        super().__init__(name, scope, str(file.resolve()))
        self._database = database

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        if isinstance(self._database, Path):
            with _reading(self._database) as session:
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
                table = self._table(session, namespace, name)
                collations = dict(_collations(session, quote(namespace, name), table.columns))
                yield replace(table, rows=_rows(session, namespace, name), collations=collations)
            except sqlite3.OperationalError as error:
                yield Unreadable(self.scope.label(namespace, name), str(error))

    def fetch(self, session: sqlite3.Connection, selection: Selection) -> Iterator[pa.RecordBatch]:
        namespace, name = self.scope.locate(selection.table)
        declared = self._table(session, namespace, name).columns
        fields = []
        expected: dict[str, pa.DataType | None] = {}
        for selected in selection.columns:
            column, collation = split_key(selected)
            # Unqualified, the name of a column that is gone would be taken for a string.
            field = quote("t", column)
            fields.append(f"CAST({_COMPARED_AS[collation].format(field)} AS BLOB)" if collation else field)
            expected[selected] = pa.binary() if collation else _affinity(declared.get(column, ""))
        decoder = Decoder(selection.table)
        query = f"SELECT {', '.join(fields)} FROM {self._selected(selection)}"
        with closing(session.execute(query)) as cursor:
            fetchmany = partial(_fetch_decoded, cursor, selection, decoder)
            yield from decoder.reporting(row_batches(fetchmany, expected))

    def tally(self, session: sqlite3.Connection, selection: Selection, key: str | None) -> tuple[int, int]:
        [(count, remainders)] = session.execute(f"SELECT {tally_of(key)} FROM {self._selected(selection)}")
        return count, remainders

    def checksum(self, session: sqlite3.Connection, selection: Selection) -> int:
        namespace, _ = self.scope.locate(selection.table)
        # Dropping or renaming any table changes the schema's version.
        [(version,)] = session.execute(f"PRAGMA {quote(namespace, 'schema_version')}")
        total: int = 0 if selection.only else version
        cells = ", ".join(f"CAST({quote('t', column)} AS BLOB)" for column in selection.plain_columns)
        sample = self._selected(selection, also=f"t._rowid_ % {_CHECKED_ROW} = 0")
        with suppress(sqlite3.OperationalError):  # Not every table has row ids.
            rows = session.execute(f"SELECT {cells} FROM {sample}")
            total += sum(zlib.crc32(repr(row).encode()) for row in rows)
        return total

    def stamp_files(self) -> str | None:
        # An Engine may have attached other files, or be inside a transaction.
        if isinstance(self._database, Path) and not self.reads_views():
            return stamp_of_database(self._database, "-wal")
        return None

    def _selected(self, selection: Selection, also: str = "") -> str:
        # `since` is not pushed down: a column may spell its times in any way, even in several.
        tests = where(selection, is_time=lambda _: False, also=also)
        return f"{quote(*self.scope.locate(selection.table))} AS t{tests}"

    def _table(self, session: sqlite3.Connection, namespace: str | None, name: str) -> Table:
        def pragma(sql: str, subject: str = name) -> list[sqlite3.Row]:
            return session.execute(sql, (subject, namespace or "main")).fetchall()

        columns = pragma("SELECT name, upper(type), pk FROM pragma_table_xinfo(?, ?) WHERE hidden != 1")
        if not columns:
            raise sqlite3.OperationalError(f"no such table: {name}")
        indexes = pragma('SELECT name FROM pragma_index_list(?, ?) WHERE "unique" AND NOT partial')
        parts = pragma('SELECT id, "from", "table", "to" FROM pragma_foreign_key_list(?, ?) ORDER BY id, seq')
        foreign_keys = []
        for _, key in groupby(parts, key=lambda part: part[0]):
            _, sources, parents, targets = zip(*key, strict=True)
            parent = self.scope.label(namespace, parents[0])
            foreign_keys.append(ForeignKey(sources, parent, targets if all(targets) else ()))
        key_columns = sorted((rank, column) for column, _, rank in columns if rank)
        unique = []
        for (index,) in indexes:
            indexed = pragma("SELECT name FROM pragma_index_info(?, ?)", index)
            unique.append(tuple(column for (column,) in indexed))
        return Table(
            self.scope.label(namespace, name),
            {column: declared for column, declared, _ in columns},
            primary_key=tuple(column for _, column in key_columns),
            unique=tuple(unique),
            foreign_keys=tuple(foreign_keys),
        )


@contextmanager
def _reading(file: Path) -> Iterator[sqlite3.Connection]:
    """In WAL mode even a reader makes files beside the database, which a read-only folder does not allow."""
    uri = f"{sqlite_uri(file)}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as session:
        session.execute("BEGIN")
        try:
            session.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise
        else:
            yield session
            return
    # Called immutable, the file is read without its logs and without locks. So both are checked here.
    before = _state(file)
    with closing(sqlite3.connect(f"{uri}&immutable=1", uri=True)) as session:
        yield session
    if _state(file) != before:
        raise ConnectorError(
            f"{file} changed while it was read. Try again, or let this user write its folder."
        )


def _state(file: Path) -> tuple[int, int, int]:
    """Of a database that is all in its one file."""
    for ending in ("-wal", "-journal"):
        log = Path(f"{file.resolve()}{ending}")
        if log.exists() and log.stat().st_size:
            raise ConnectorError(
                f"{log} holds changes that SQLite cannot read without writing beside it. Copy both files to a "
                "folder that this user can write, or have the owner open and close the database."
            )
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _fetch_decoded(
    cursor: sqlite3.Cursor, selection: Selection, decoder: Decoder, size: int
) -> list[Sequence[Any]]:
    """Like `fetchmany`, which would lose its rows at text that is not UTF-8. The cursor stays on such a row."""
    rows: list[Sequence[Any]] = []
    while True:
        try:
            rows.extend(islice(cursor, size - len(rows)))
            return rows
        except sqlite3.OperationalError as error:
            if not str(error).startswith("Could not decode"):
                raise
        usual = cursor.connection.text_factory
        cursor.connection.text_factory = bytearray  # Blobs come as bytes.
        try:
            cells = zip(selection.columns, next(cursor), strict=True)
        finally:
            cursor.connection.text_factory = usual
        rows.append(
            [decoder.cell(name, bytes(cell)) if isinstance(cell, bytearray) else cell for name, cell in cells]
        )


def _collations(
    session: sqlite3.Connection, table: str, columns: dict[str, str]
) -> Iterator[tuple[str, Collation]]:
    """No pragma names a column's collation, but a UNION compares by that of its first part."""
    for column, declared in columns.items():
        if _affinity(declared) == pa.int64():
            yield column, Collation("INTEGER", normalized=True)
            continue
        spellings = f"SELECT {quote('t', column)} FROM {table} AS t WHERE 0 UNION VALUES ('a'), ('A'), ('a '), ('a  ')"
        # Only the program that defined a collation of its own has it.
        with suppress(sqlite3.OperationalError):
            [(count,)] = session.execute(f"SELECT count(*) FROM ({spellings})")
            name = _COLLATIONS.get(count, "")
            # A column without a type mostly holds numbers, which must not pay for a comparison key.
            yield column, Collation(name, normalized=not name and _affinity(declared) != pa.string())


def _rows(session: sqlite3.Connection, namespace: str | None, name: str) -> int | None:
    """By the range of row ids, which costs nothing. If there are none, or they may be sparse, rows are counted."""
    table = quote(namespace, name)
    kinds = f"SELECT type FROM {quote(namespace, 'sqlite_master')} WHERE name = ?"
    if session.execute(kinds, (name,)).fetchone() != ("table",):
        return None
    with suppress(sqlite3.OperationalError):
        ends = f"SELECT (SELECT max(_rowid_) FROM {table}) - (SELECT min(_rowid_) FROM {table}) + 1"
        [(span,)] = session.execute(ends)
        if (span or 0) <= 2**20:
            return int(span or 0)
    with suppress(sqlite3.OperationalError):
        [(count,)] = session.execute(f"SELECT count(*) FROM {table}")
        return int(count)
    return None


def _affinity(declared: str) -> pa.DataType | None:
    return next((dtype for word, dtype in _AFFINITIES.items() if word in declared), None)
