"""DuckDB files, through DuckDB itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from reldl_connectors.batches import from_numerals
from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.connector import MARKER, Connector, Unreadable
from reldl_connectors.errors import cause
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.sql import quote, where

_HERE = "database_name = current_database() AND schema_name = coalesce(?, current_schema())"
_HUGE = ("HUGEINT", "UHUGEINT", "BIGNUM")
# Arrow would get these as the engine's private bytes, or without their zone.
_AS_TEXT = (*_HUGE, "BIT", "TIME WITH TIME ZONE", "VARIANT", "GEOMETRY")


def connect_to(path: Path, *, read_only: bool) -> DuckDBPyConnection:
    try:
        return duckdb.connect(path, read_only=read_only)
    except duckdb.ConnectionException:
        # This process has the file open already, and DuckDB shares it only in the same mode.
        return duckdb.connect(path, read_only=not read_only)


class DuckDB(Connector[DuckDBPyConnection]):
    def __init__(self, path: Path, scope: Scope) -> None:
        super().__init__(str(path), scope)
        self._path = path

    @contextmanager
    def connect(self) -> Iterator[DuckDBPyConnection]:
        with connect_to(self._path, read_only=True) as session:
            session.execute("SET SESSION TimeZone = 'UTC'; BEGIN TRANSACTION READ ONLY")
            yield session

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
            own = [row[1:] for row in constraints if row[0] == name]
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
            )

    def fetch(self, session: DuckDBPyConnection, selection: Selection) -> Iterator[pa.RecordBatch]:
        table = full_name(session, *self.scope.locate(selection.table))
        types = columns_of(session, table)
        columns = ", ".join(quote(x) + "::VARCHAR" * (types.get(x) in _AS_TEXT) for x in selection.columns)
        recent = where(selection, lambda column: types[column].startswith(("DATE", "TIMESTAMP")))
        with session.sql(f"SELECT {columns} FROM {table}{recent}").to_arrow_reader(2**17) as reader:
            batch = next(reader, pa.RecordBatch.from_pylist([], reader.schema))
            while batch is not None:
                pairs = zip(selection.columns, batch.columns, strict=True)
                yield pa.record_batch({x: from_numerals(a) if types[x] in _HUGE else a for x, a in pairs})
                batch = next(reader, None)


def full_name(session: DuckDBPyConnection, namespace: str | None, table: str) -> str:
    """With the database's name, since `sales.orders` is ambiguous in a file called sales.duckdb."""
    [(database,)] = session.sql("SELECT current_database()").fetchall()
    return quote(database, namespace or "main", table)


def columns_of(session: DuckDBPyConnection, table: str) -> dict[str, str]:
    relation = session.sql(f"FROM {table}")
    return {name: str(dtype).upper() for name, dtype in zip(relation.columns, relation.types, strict=True)}
