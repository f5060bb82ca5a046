"""PostgreSQL. A URL is read through ADBC, which turns COPY into Arrow; an Engine through its own driver."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from urllib.parse import quote as escape
from urllib.parse import urlencode

import pyarrow as pa
import sqlalchemy as sa

from reldl_connectors import urls
from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.connector import MARKER, Connector, Unreadable
from reldl_connectors.engines import postgresql_catalog as catalog
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.sql import Transfer, exact_number, finish, quote, row_batches, tally_of, where

Query = Callable[[str], Iterator[pa.RecordBatch]]

_SETTINGS = ("SET TRANSACTION READ ONLY", "SET LOCAL TimeZone = 'UTC'", "SET LOCAL DateStyle = 'ISO'")
_AS_STORED = {
    "BOOLEAN": pa.bool_(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "REAL": pa.float32(),
    "DOUBLE PRECISION": pa.float64(),
    "BYTEA": pa.binary(),
}
_TIMES = {
    "DATE": pa.date32(),
    "TIMESTAMP WITHOUT TIME ZONE": pa.timestamp("us"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
}


class PostgreSQL(Connector[Query]):
    def __init__(self, database: sa.URL | sa.Engine, scope: Scope) -> None:
        super().__init__(urls.display(database), scope, urls.place(database))
        self.secrets = urls.secrets(database)
        self._database = database
        if isinstance(database, sa.URL):
            urls.require("adbc_driver_postgresql")

    def connect(self) -> AbstractContextManager[Query]:
        database = self._database
        return _through_adbc(database) if isinstance(database, sa.URL) else _through_engine(database)

    def list_namespaces(self, session: Query) -> list[str]:
        return [row["name"] for row in _rows(session, catalog.NAMESPACES)]

    def list_tables(self, session: Query, namespace: str | None) -> dict[str, bool]:
        rows = _rows(session, catalog.tables(namespace))
        return {row["name"]: row["by_default"] for row in rows if MARKER not in (row["comment"] or "")}

    def describe(
        self, session: Query, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        wanted = set(names)
        tables = {
            row["id"]: row for row in _rows(session, catalog.tables(namespace)) if row["name"] in wanted
        }
        parts: dict[tuple[int, str], list[dict[str, Any]]] = {}
        for query in (catalog.columns, catalog.unique_keys, catalog.foreign_keys):
            for row in _rows(session, query(", ".join(map(str, tables)))):
                parts.setdefault((row["id"], query.__name__), []).append(row)
        for id_, table in tables.items():
            label = self.scope.label(namespace, table["name"])
            if not table["readable"] or (id_, "columns") not in parts:
                yield Unreadable(
                    label, "this role may not read it. Grant SELECT on it, and USAGE on its schema."
                )
                continue
            keys = parts.get((id_, "unique_keys"), [])
            yield Table(
                label,
                {column["name"]: column["type"] for column in parts[id_, "columns"]},
                primary_key=next((tuple(key["columns"]) for key in keys if key["is_primary"]), ()),
                unique=tuple(tuple(key["columns"]) for key in keys),
                foreign_keys=tuple(self._links(parts.get((id_, "foreign_keys"), []))),
                rows=table["size"],
            )

    def fetch(self, session: Query, selection: Selection) -> Iterator[pa.RecordBatch]:
        rows, types = self._selected(session, selection)
        transfers = [_transfer(quote(name), types.get(name, "")) for name in selection.columns]
        fields = ", ".join(f"{transfer.sql} AS c{i}" for i, transfer in enumerate(transfers))
        for batch in session(f"SELECT {fields} FROM {rows}"):
            yield finish(batch, transfers)

    def tally(self, session: Query, selection: Selection, key: str | None) -> tuple[int, int]:
        tally = f"SELECT {tally_of(key)} FROM {self._selected(session, selection)[0]}"
        [row] = _rows(session, f"SELECT n, remainders::int8 AS remainders FROM ({tally}) AS tally")
        return row["n"], row["remainders"]

    def _selected(self, session: Query, selection: Selection) -> tuple[str, dict[str, str]]:
        """What follows FROM, and the type of each column."""
        table = quote(*self.scope.locate(selection.table))
        columns = _rows(session, catalog.columns(f"{catalog.literal(table)}::regclass"))
        types = {column["name"]: column["type"] for column in columns}
        return table + where(selection, lambda name: _bare(types[name]) in _TIMES), types

    def _links(self, keys: list[dict[str, Any]]) -> Iterator[ForeignKey]:
        for key in keys:
            # A parent outside the chosen namespaces must not be taken for its namesake inside them.
            if key["namespace"] in self.scope.namespaces if self.scope.namespaces else key["visible"]:
                parent = self.scope.label(key["namespace"], key["parent"])
                yield ForeignKey(tuple(key["columns"]), parent, tuple(key["targets"]))


@contextmanager
def _through_adbc(url: sa.URL) -> Iterator[Query]:
    from adbc_driver_postgresql import StatementOptions, dbapi

    def query(sql: str) -> Iterator[pa.RecordBatch]:
        cursor.execute(sql)
        reader = cursor.fetch_record_batch()
        yield from reader
        yield pa.RecordBatch.from_pylist([], reader.schema)

    with dbapi.connect(_libpq_uri(url), autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_statement.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(2**22)})
        for statement in ("BEGIN ISOLATION LEVEL REPEATABLE READ", *_SETTINGS):
            cursor.executescript(statement)
        yield query


@contextmanager
def _through_engine(engine: sa.Engine) -> Iterator[Query]:
    def query(sql: str) -> Iterator[pa.RecordBatch]:
        options = {"stream_results": True, "no_parameters": True}
        with connection.exec_driver_sql(sql, execution_options=options) as result:
            yield from row_batches(result.fetchmany, dict.fromkeys(result.keys()))

    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        for statement in _SETTINGS:
            connection.exec_driver_sql(statement)
        yield query


def _libpq_uri(url: sa.URL) -> str:
    """All parts as options, so that libpq reads the URL exactly as SQLAlchemy's psycopg dialect does."""
    url = urls.with_timeout(url.set(drivername="postgresql+psycopg"))
    _, options = url.get_dialect()().create_connect_args(url)
    return "postgresql://?" + urlencode({**options, "client_encoding": "UTF8"}, quote_via=escape)


def _rows(session: Query, sql: str) -> list[dict[str, Any]]:
    return [row for batch in session(sql) for row in batch.to_pylist()]


def _bare(declared: str) -> str:
    return re.sub(r"\(.*?\)", "", declared)


def _transfer(column: str, declared: str) -> Transfer:
    kind = _bare(declared)
    if kind in _AS_STORED:
        return Transfer(f"{column}::{kind}", _AS_STORED[kind])
    if kind in _TIMES:
        # ADBC would wrap infinity round to the far past.
        ends = (
            f"WHEN {column} < '0001-01-01' THEN '0001-01-01' WHEN {column} > '9999-12-31' THEN '9999-12-31'"
        )
        return Transfer(f"CASE {ends} ELSE {column}::{kind} END", _TIMES[kind])
    if kind == "TIME WITHOUT TIME ZONE":
        return Transfer(f"NULLIF({column}::time, '24:00')", pa.time64("us"))
    if kind.startswith("INTERVAL") and not kind.endswith("]"):
        length = f"extract(epoch FROM {column}) * 1000000"
        return Transfer(f"CASE WHEN abs({length}) < 9e18 THEN ({length})::int8 END", pa.duration("us"))
    if kind in ("NUMERIC", "MONEY"):
        digits = [int(number) for number in re.findall(r"-?\d+", declared)]
        return exact_number(f"NULLIF({column}::numeric, 'NaN')::text", *digits)
    if kind in ("NUMERIC[]", "VECTOR", "HALFVEC"):
        return Transfer(
            f"{column}::{'numeric' if kind[0] == 'N' else 'real'}[]::float8[]", pa.list_(pa.float64())
        )
    if kind.endswith("[]"):
        item = kind[:-2] if kind[:-2] in _AS_STORED else "text"
        # Any array may have several dimensions; drivers would nest some rows deeper than others.
        flat = f"CASE WHEN array_ndims({column}) > 1 THEN ARRAY(SELECT unnest({column}))::{item}[]"
        return Transfer(f"{flat} ELSE {column}::{item}[] END", pa.list_(_AS_STORED.get(item, pa.string())))
    return Transfer(f"{column}::text", pa.string())
