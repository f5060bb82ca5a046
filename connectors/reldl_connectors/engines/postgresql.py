"""PostgreSQL. A URL is read through ADBC, which turns COPY into Arrow; an Engine through its own driver."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from reldl_connectors import urls
from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.collations import KEY_BYTES, Collation, split_key
from reldl_connectors.connector import Connector, Unreadable
from reldl_connectors.decoding import Decoder
from reldl_connectors.engines import postgresql_catalog as catalog
from reldl_connectors.engines.postgresql_locks import lock_tables
from reldl_connectors.engines.postgresql_session import Session, through_adbc, through_engine
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.sql import Transfer, exact_number, finish, quote, tally_of, where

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
# By type, in the order in which one gives way to another in a join.
_COLLATIONS = {
    "citext": Collation("citext", -3),
    "varchar": Collation(precedence=-2),
    "bpchar": Collation("bpchar", -1, normalized=True),
    "text": Collation(),
}
_COMPARED_AS = {"citext": 'lower({}::text COLLATE "default")', "bpchar": "{}::bpchar::text"}
# A database in one of these can hold bytes that mean nothing, at which the server would end the query.
_CODECS = {"SQL_ASCII": "utf-8", "WIN874": "cp874", "LATIN3": "iso8859_3"}
_CODECS |= {f"WIN{page}": f"cp{page}" for page in range(1250, 1259)}
_CODECS |= {f"ISO_8859_{part}": f"iso8859_{part}" for part in (6, 7, 8)}


@dataclass(frozen=True)
class _Rows:
    """A selection, as the server knows it."""

    sql: str
    """What follows FROM."""
    types: dict[str, str]
    encoding: str
    has_system_columns: bool


class PostgreSQL(Connector[Session]):
    """It asks the server's own catalog, and has the server convert each column before it travels."""

    needs_locks = True

    def __init__(self, database: sa.URL | sa.Engine, scope: Scope) -> None:
        super().__init__(urls.display(database), scope, urls.place(database))
        self.secrets = urls.secrets(database)
        self._database = database
        if isinstance(database, sa.URL):
            urls.require("adbc_driver_postgresql")

    def connect(self) -> AbstractContextManager[Session]:
        database = self._database
        return through_adbc(database) if isinstance(database, sa.URL) else through_engine(database)

    def lock(self, session: Session, tables: Sequence[str]) -> None:
        labels = {quote(*self.scope.locate(label)): label for label in tables}
        lock_tables(session, list(labels), lambda table: self.copying(labels[table]))

    def list_namespaces(self, session: Session) -> list[str]:
        return [row["name"] for row in session.rows(catalog.NAMESPACES)]

    def list_tables(self, session: Session, namespace: str | None) -> dict[str, bool]:
        return {row["name"]: row["by_default"] for row in session.rows(catalog.tables(namespace))}

    def describe(
        self, session: Session, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        wanted = set(names)
        tables = {row["id"]: row for row in session.rows(catalog.tables(namespace)) if row["name"] in wanted}
        ids = ", ".join(map(str, tables))
        columns = _by_table(session, catalog.columns(ids))
        keys = _by_table(session, catalog.unique_keys(ids))
        foreign_keys = _by_table(session, catalog.foreign_keys(ids))
        sizes = {row["id"]: row["size"] for row in session.rows(catalog.sizes(ids))}
        filtered = {row["id"] for row in session.rows(catalog.row_security(ids))}
        for id_, table in tables.items():
            label = self.scope.label(namespace, table["name"])
            readable = [column for column in columns[id_] if column["readable"]]
            if not (table["readable"] and readable):
                yield Unreadable(
                    label, "this role may not read it. Grant SELECT on it, and USAGE on its schema."
                )
                continue
            yield Table(
                label,
                {column["name"]: column["type"] for column in readable},
                primary_key=next((tuple(key["columns"]) for key in keys[id_] if key["is_primary"]), ()),
                unique=tuple(tuple(key["columns"]) for key in keys[id_]),
                foreign_keys=tuple(self._foreign_keys(foreign_keys[id_])),
                rows=sizes.get(id_),
                collations=dict(_collations(readable)),
                hides_rows=id_ in filtered,
                hidden_columns=tuple(column["name"] for column in columns[id_] if not column["readable"]),
            )

    def fetch(self, session: Session, selection: Selection) -> Iterator[pa.RecordBatch]:
        rows = self._selected(session, selection)
        decoder = Decoder(selection.table, _CODECS.get(rows.encoding, "utf-8"))
        transfers = []
        for name in selection.columns:
            column, collation = split_key(name)
            if collation:
                transfer = _comparison_key(quote(column), collation)
            else:
                transfer = _transfer(quote(column), rows.types.get(column, ""))
            if rows.encoding in _CODECS:
                transfer = _as_bytes(transfer, column, rows.encoding, decoder)
            transfers.append(transfer)
        fields = ", ".join(f"{transfer.sql} AS c{i}" for i, transfer in enumerate(transfers))
        batches = session.query(f"SELECT {fields} FROM {rows.sql}")
        return decoder.reporting(finish(batch, transfers) for batch in batches)

    def tally(self, session: Session, selection: Selection, key: str | None) -> tuple[int, int]:
        tally = f"SELECT {tally_of(key)} FROM {self._selected(session, selection).sql}"
        [row] = session.rows(f"SELECT n, remainders::int8 AS remainders FROM ({tally}) AS tally")
        return row["n"], row["remainders"]

    def checksum(self, session: Session, selection: Selection) -> int:
        rows = self._selected(session, selection)
        # The transaction that wrote a row tells a reload or an update far more cheaply than its cells do.
        cells = f"ROW({', '.join(map(quote, selection.plain_columns))})::text"
        term = "xmin::text::int8" if rows.has_system_columns else f"hashtextextended({cells}, 0)"
        [row] = session.rows(f"SELECT coalesce(sum({term}), 0)::text AS total FROM {rows.sql}")
        return int(row["total"])

    def _selected(self, session: Session, selection: Selection) -> _Rows:
        name = quote(*self.scope.locate(selection.table))
        # No lock stops a schema from being renamed, so a table is found again by its id.
        id_ = str(session.locked.get(name) or f"{catalog.literal(name)}::regclass")
        types = {column["name"]: column["type"] for column in session.rows(catalog.columns(id_))}
        [table] = session.rows(catalog.whereabouts(id_))
        # Nor does one stop a partition from being attached, whose rows the snapshot may see only in part.
        members = ""
        if table["is_parent"] and table["has_system_columns"]:
            members = f"tableoid IN ({table['members']})"
        tests = where(selection, lambda column: _bare(types[column]) in _TIMES, also=members)
        return _Rows(table["name"] + tests, types, table["encoding"], table["has_system_columns"])

    def _foreign_keys(self, keys: list[dict[str, Any]]) -> Iterator[ForeignKey]:
        for key in keys:
            # A parent outside the chosen namespaces must not be taken for its namesake inside them.
            is_chosen = key["namespace"] in self.scope.namespaces if self.scope.namespaces else key["visible"]
            if is_chosen:
                parent = self.scope.label(key["namespace"], key["parent"])
                yield ForeignKey(tuple(key["columns"]), parent, tuple(key["targets"]))


def _by_table(session: Session, sql: str) -> dict[int, list[dict[str, Any]]]:
    rows = defaultdict(list)
    for row in session.rows(sql):
        rows[row["id"]].append(row)
    return rows


def _collations(columns: list[dict[str, Any]]) -> Iterator[tuple[str, Collation]]:
    for column in columns:
        if column["collation"] and column["base_type"] in ("text", "varchar", "bpchar"):
            yield column["name"], Collation(column["collation"], precedence=1)
        elif column["base_type"] in _COLLATIONS:
            yield column["name"], _COLLATIONS[column["base_type"]]


def _comparison_key(column: str, collation: str) -> Transfer:
    """The hash by which the server itself joins text, twice over, so that different keys never share one."""
    if collation in _COMPARED_AS:
        text = _COMPARED_AS[collation].format(column)
    else:
        text = f"{column}::text COLLATE {collation}"
    halves = [f"int8send(hashtextextended({text}, {seed}))" for seed in (0, 1)]
    return Transfer(f"substr({' || '.join(halves)}, 1, {KEY_BYTES})", pa.binary())


def _as_bytes(transfer: Transfer, column: str, encoding: str, decoder: Decoder) -> Transfer:
    """Text travels as it is stored, and is decoded here."""
    if transfer.into == pa.string():
        return Transfer(f"convert_to({transfer.sql}, '{encoding}')", partial(decoder.cells, column))
    if transfer.into == pa.list_(pa.string()):
        items = f"ARRAY(SELECT convert_to(item, '{encoding}') FROM unnest({transfer.sql}) AS item)"
        return Transfer(
            f"CASE WHEN {quote(column)} IS NOT NULL THEN {items} END", partial(decoder.lists, column)
        )
    return transfer


def _bare(declared: str) -> str:
    return re.sub(r"\(.*?\)", "", declared)


def _transfer(column: str, declared: str) -> Transfer:
    kind = _bare(declared)
    if kind in _AS_STORED:
        return Transfer(f"{column}::{kind}", _AS_STORED[kind])
    if kind in _TIMES:
        # ADBC would wrap infinity round to the far past.
        ends = (
            f"WHEN {column} < '0001-01-01' THEN '0001-01-01' WHEN {column} >= '10000-01-01' THEN '9999-12-31'"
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
        item = "numeric" if kind == "NUMERIC[]" else "real"
        return Transfer(f"{column}::{item}[]::float8[]", pa.list_(pa.float64()))
    if kind.endswith("[]"):
        item = kind[:-2] if kind[:-2] in _AS_STORED else "text"
        # Any array may have several dimensions; drivers would nest some rows deeper than others.
        flat = f"CASE WHEN array_ndims({column}) > 1 THEN ARRAY(SELECT unnest({column}))::{item}[]"
        return Transfer(f"{flat} ELSE {column}::{item}[] END", pa.list_(_AS_STORED.get(item, pa.string())))
    return Transfer(f"{column}::text", pa.string())
