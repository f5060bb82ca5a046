"""DuckDB files, through DuckDB itself."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from reldl_connectors.batches import from_numerals
from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.collations import KEY_BYTES, Collation, split_key
from reldl_connectors.connector import MARKER, Connector, Unreadable
from reldl_connectors.errors import ConnectorError, cause
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.sql import BATCH_ROWS, quote, tally_of, where
from reldl_connectors.stamps import stamp_of_database

_HERE = "database_name = current_database() AND schema_name = coalesce(?, current_schema())"
_HUGE = ("HUGEINT", "UHUGEINT", "BIGNUM")
# Arrow would get these as the engine's private bytes, or without their zone.
_AS_TEXT = (*_HUGE, "BIT", "TIME WITH TIME ZONE", "VARIANT", "GEOMETRY")
_NANOSECOND_YEARS = range(1678, 2262)
_BEGIN = "SET SESSION TimeZone = 'UTC'; BEGIN TRANSACTION READ ONLY"
_CACHE_MB = 128
_COLUMN_MB = 2


def connect_to(path: Path, *, read_only: bool) -> DuckDBPyConnection:
    # If this process has the file open already, DuckDB shares it only in the same mode and configuration.
    for mode in (read_only, not read_only):
        with suppress(duckdb.ConnectionException):
            return duckdb.connect(path, read_only=mode)
    raise ConnectorError(
        f"This process has {path} open with a configuration of its own, which DuckDB does not share. "
        "Please close that connection first (for a SQLAlchemy Engine, call dispose), or open it without config=."
    )


class DuckDB(Connector[DuckDBPyConnection]):
    """A file, whose rows DuckDB gives as Arrow batches."""

    def __init__(self, path: Path, scope: Scope) -> None:
        super().__init__(str(path), scope, str(path.resolve()))
        self._path = path

    @contextmanager
    def connect(self) -> Iterator[DuckDBPyConnection]:
        with connect_to(self._path, read_only=True) as session:
            session.execute(_BEGIN)
            yield session

    @contextmanager
    def connect_frugally(self) -> Iterator[DuckDBPyConnection]:
        """DuckDB caches the blocks that it reads in up to 80% of memory. A scan needs a few for each column."""
        reads_views = self.reads_views()
        with self.connect() as session:
            query = (
                "SELECT coalesce(max(column_count), 0), (FROM duckdb_connection_count()) FROM duckdb_tables()"
            )
            [(widest, connections)] = session.sql(query).fetchall()
            # A view may need the memory, and the limit would bind this process's other connections too.
            if reads_views or connections > 1:
                yield session
                return
            session.execute(f"SET threads = 2; SET memory_limit = '{_CACHE_MB + _COLUMN_MB * widest}MB'")
            try:
                yield session
            finally:
                session.execute("ROLLBACK; RESET memory_limit; RESET threads")

    def stamp_files(self) -> str | None:
        return None if self.reads_views() else stamp_of_database(self._path, ".wal")

    def list_namespaces(self, session: DuckDBPyConnection) -> list[str]:
        query = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
        return [name for (name,) in session.sql(query).fetchall()]

    def list_tables(self, session: DuckDBPyConnection, namespace: str | None) -> dict[str, bool]:
        query = f"""
            SELECT table_name, true FROM duckdb_tables() WHERE {_HERE} AND NOT contains(coalesce(comment, ''), ?)
            UNION ALL SELECT view_name, false FROM duckdb_views() WHERE {_HERE} AND NOT internal"""
        return dict(session.sql(query, params=[namespace, MARKER, namespace]).fetchall())

    def describe(
        self, session: DuckDBPyConnection, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        query = f"SELECT table_name, estimated_size FROM duckdb_tables() WHERE {_HERE}"
        sizes = dict(session.sql(query, params=[namespace]).fetchall())
        query = f"""
            SELECT table_name, constraint_type, constraint_column_names, referenced_table,
                referenced_column_names
            FROM duckdb_constraints() WHERE {_HERE}"""
        constraints = session.sql(query, params=[namespace]).fetchall()
        for name in names:
            label = self.scope.label(namespace, name)
            try:
                columns = columns_of(session, full_name(session, namespace, name))
            except duckdb.Error as error:
                yield Unreadable(label, cause(error))
                continue
            own = [constraint for table, *constraint in constraints if table == name]
            yield Table(
                label,
                columns,
                primary_key=next((tuple(key) for kind, key, *_ in own if kind == "PRIMARY KEY"), ()),
                unique=tuple(tuple(key) for kind, key, *_ in own if kind == "UNIQUE"),
                foreign_keys=tuple(
                    ForeignKey(tuple(key), self.scope.label(namespace, parent), tuple(references))
                    for kind, key, parent, references in own
                    if kind == "FOREIGN KEY"
                ),
                rows=sizes.get(name),
                collations=_collations(session, full_name(session, namespace, name), columns),
            )

    def fetch(self, session: DuckDBPyConnection, selection: Selection) -> Iterator[pa.RecordBatch]:
        rows, types = self._selected(session, selection)
        columns = ", ".join(_field(name, types) for name in selection.columns)
        with session.sql(f"SELECT {columns} FROM {rows}").to_arrow_reader(BATCH_ROWS) as reader:
            batch = next(reader, pa.RecordBatch.from_pylist([], reader.schema))
            while batch is not None:
                pairs = zip(selection.columns, batch.columns, strict=True)
                yield pa.record_batch({name: _finished(cells, types.get(name)) for name, cells in pairs})
                batch = next(reader, None)

    def tally(self, session: DuckDBPyConnection, selection: Selection, key: str | None) -> tuple[int, int]:
        rows, _ = self._selected(session, selection)
        [(count, remainders)] = session.sql(f"SELECT {tally_of(key)} FROM {rows}").fetchall()
        return count, int(remainders)

    def checksum(self, session: DuckDBPyConnection, selection: Selection) -> int:
        rows, _ = self._selected(session, selection)
        cells = ", ".join(map(quote, selection.plain_columns))
        [(total,)] = session.sql(f"SELECT sum(hash({cells})) FROM {rows}").fetchall()
        return int(total or 0)

    def _selected(self, session: DuckDBPyConnection, selection: Selection) -> tuple[str, dict[str, str]]:
        """What follows FROM, and the type of each column."""
        table = full_name(session, *self.scope.locate(selection.table))
        types = columns_of(session, table)
        return table + where(selection, lambda name: _can_skip_by(types[name], selection)), types


def _field(name: str, types: dict[str, str]) -> str:
    column, collation = split_key(name)
    if collation:
        # The hash by which DuckDB itself joins text, twice over, so that different keys never share one.
        collate = f"COLLATE {quote(*collation.split('.'))}"
        halves = [f"hash(('{salt}' || {quote(column)}) {collate})::BIT::BLOB" for salt in ("", "0")]
        return f"({' || '.join(halves)})[:{KEY_BYTES}]"
    field = quote(column)
    if types.get(column) == "INTERVAL":
        # Arrow would get nanoseconds, which hold only 292 years.
        return f"CASE WHEN abs(epoch({field})) < 9e12 THEN epoch_us({field}) END"
    return f"{field}::VARCHAR" if types.get(column) in _AS_TEXT else field


def _finished(cells: pa.Array, declared: str | None) -> pa.Array:
    if declared == "INTERVAL":
        return cells.cast(pa.duration("us"))
    return from_numerals(cells) if declared in _HUGE else cells


def _can_skip_by(declared: str, selection: Selection) -> bool:
    """Whether a column of this type can be compared with the selection's bound."""
    assert selection.since
    if declared.endswith("_NS") and selection.since[1].year not in _NANOSECOND_YEARS:
        return False
    return declared.startswith(("DATE", "TIMESTAMP")) and not declared.endswith("]")


def _collations(session: DuckDBPyConnection, table: str, types: dict[str, str]) -> dict[str, Collation]:
    """The catalog does not name collations, but the types in a query's plan do."""
    columns = [column for column, dtype in types.items() if dtype == "VARCHAR"]
    if not columns:
        return {}
    query = f"SELECT {', '.join(map(quote, columns))} FROM {table}"
    [(text,)] = session.sql("SELECT json_serialize_plan(?::VARCHAR)", params=[query]).fetchall()
    collations = {}
    for plan in json.loads(text).get("plans", ()):  # A view over some table functions has none to show.
        for column, expression in zip(columns, plan["expressions"], strict=True):
            name = (expression["return_type"].get("type_info") or {}).get("collation", "")
            collations[column] = Collation(name, precedence=int(bool(name)))
    return collations


def full_name(session: DuckDBPyConnection, namespace: str | None, table: str) -> str:
    """With the database's name, since `sales.orders` is ambiguous in a file called sales.duckdb."""
    [(database,)] = session.sql("SELECT current_database()").fetchall()
    return quote(database, namespace or "main", table)


def columns_of(session: DuckDBPyConnection, table: str) -> dict[str, str]:
    relation = session.sql(f"FROM {table}")
    return {name: str(dtype).upper() for name, dtype in zip(relation.columns, relation.types, strict=True)}
