"""Scores in a table of SQLite, PostgreSQL, MySQL or MariaDB, changed in one transaction."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from reldl_connectors import urls
from reldl_connectors.errors import ConnectorError
from reldl_connectors.scores import Scores
from reldl_connectors.sink import TableSink
from reldl_connectors.sql import quote
from reldl_connectors.writers.rules import (
    LOCK_SECONDS,
    check_distinct_without_case,
    check_no_rounding,
    matching_columns,
    not_ours,
)
from reldl_connectors.writers.score_table import ScoreTable, full_name_of, storable, stored_columns

# Named outright, since the user's Engine may be set to commit each statement.
_ISOLATION = {"sqlite": "SERIALIZABLE", "postgresql": "READ COMMITTED", "mysql": "REPEATABLE READ"}
_ROWS_PER_INSERT = 10_000
_VALUES_PER_DELETE = 10_000
_LACKS_REPLICA_IDENTITY = sa.text("""
    SELECT EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            JOIN pg_publication_tables p ON (p.schemaname, p.tablename) = (n.nspname, c.relname)
        WHERE c.oid = CAST(:name AS regclass) AND c.relreplident = 'd'
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))""")


class AlchemySink(TableSink):
    """It reads any database that SQLAlchemy knows, and writes to those whose locking is known here."""

    def __init__(self, database: Path | sa.URL | sa.Engine, table: str | None, namespace: str | None) -> None:
        if isinstance(database, Path):
            database = sa.URL.create("sqlite", database=str(database))
        super().__init__(urls.display(database), table, namespace)
        self.secrets = urls.secrets(database)
        self._database = database

    def write(self, scores: Scores) -> None:
        family = urls.family(self._database)
        what = f"Table {self.table!r} of {urls.display(self._database)}"
        if family not in _ISOLATION:
            raise ConnectorError(
                f"Cannot write to {family}. Use PostgreSQL, MySQL, SQLite, DuckDB or a file."
            )
        if family != "postgresql":
            check_distinct_without_case(scores.empty.columns, what)
        engine = urls.engine_for(self._database)
        isolation = _ISOLATION[family]
        with engine.connect().execution_options(isolation_level=isolation) as session, session.begin():
            target = ScoreTable(session, scores, self.namespace, self.table)
            as_stored = replace(scores, empty=target.empty)
            _take_turn(session, family, self.table)
            if not target.exists():
                matching = matching_columns(as_stored, None, what)
                target.create()
            elif target.bears_marker():
                stored = target.stored_types()
                matching = matching_columns(as_stored, stored, what)
                if family != "sqlite":  # It keeps a fraction in any column.
                    check_no_rounding(scores, stored, what)
            else:
                raise not_ours(what)
            if family == "postgresql":
                _allow_replicated_deletes(session, quote(self.namespace, self.table))
            _delete_replaced(session, target, scores.values_of(matching), family)
            for batch in scores:
                for rows in batch.iter_slices(_ROWS_PER_INSERT):
                    _insert(session, target, storable(rows, family))

    def read(self) -> pl.DataFrame:
        with urls.engine_for(self._database).connect() as session:
            if not sa.inspect(session).has_table(self.table, self.namespace):
                raise LookupError("there is no such table. Check its name and its namespace.")
            columns = stored_columns(session, self.namespace, self.table)
            table = sa.Table(self.table, sa.MetaData(), *columns, schema=self.namespace)
            rows = pl.read_database(table.select(), session, infer_schema_length=None)
        rows.columns = [full_name_of(column) for column in columns]
        return rows


def _take_turn(session: sa.Connection, family: str, name: str) -> None:
    """Two runs at once would each find nothing to delete, and then both insert."""
    number = zlib.crc32(name.encode())
    if family == "postgresql":
        session.execute(sa.select(sa.func.pg_advisory_xact_lock(number)))
    elif family == "mysql":
        session.detach()  # The lock and the mode then end with this connection.
        session.exec_driver_sql("SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')")
        if not session.scalar(sa.select(sa.func.get_lock(f"reldl_{number:x}", LOCK_SECONDS))):
            raise TimeoutError("another write to this table has not finished.")
    elif not session.connection.in_transaction:
        session.exec_driver_sql("BEGIN IMMEDIATE")  # sqlite3 itself would begin only after CREATE TABLE.


def _allow_replicated_deletes(session: sa.Connection, table: str) -> None:
    """PostgreSQL deletes from a published table only if it can name the rows to subscribers."""
    if session.scalar(_LACKS_REPLICA_IDENTITY, {"name": table}):
        statement = f"ALTER TABLE {table} REPLICA IDENTITY FULL"
        session.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _delete_replaced(
    session: sa.Connection, target: ScoreTable, batches: Iterable[pl.DataFrame], family: str
) -> None:
    """Delete the rows that equal one of these in its columns."""

    # Asked once for a period, since each further look would step over all the rows deleted so far.
    @cache
    def has_rows(first: datetime, last: datetime) -> bool:
        return bool(session.scalar(sa.select(sa.exists().where(_in_period(target, first, last)))))

    for values in batches:
        in_order = storable(values, family).sort("cutoff", maintain_order=True)
        for some in in_order.iter_slices(_VALUES_PER_DELETE // values.width):
            # Most nights bring a new cutoff, and then no keys need to be sent.
            if has_rows(some["cutoff"][0], some["cutoff"][-1]):
                _delete(session, target, some, family)


def _in_period(target: ScoreTable, first: datetime, last: datetime) -> sa.ColumnElement[bool]:
    cutoff = target.columns["cutoff"]
    # Only an equality lets every engine go on to look up the keys in its index.
    return cutoff == first if first == last else cutoff.between(first, last)


def _delete(session: sa.Connection, target: ScoreTable, values: pl.DataFrame, family: str) -> None:
    """The values come in order of cutoff."""
    first = values["cutoff"][0]
    last = values["cutoff"][-1]
    # NULL equals nothing in SQL, so each pattern of missing values needs a statement of its own.
    is_missing = values.select(pl.struct(pl.all().is_null())).to_series()
    for _, alike in values.group_by(is_missing.alias("reldl missing")):
        columns = alike.drop("cutoff") if first == last else alike
        tests: list[sa.ColumnElement[bool]] = [
            target.columns[column.name].is_(None) for column in columns if column.has_nulls()
        ]
        if filled := [column for column in columns if not column.has_nulls()]:
            tests.append(_is_among(target, filled, family))
        session.execute(target.table.delete().where(_in_period(target, first, last), *tests))


def _is_among(target: ScoreTable, values: list[pl.Series], family: str) -> sa.ColumnElement[bool]:
    if family == "sqlite" and len(values) > 1:
        return _is_among_in_sqlite(target, values)
    columns = [target.columns[column.name] for column in values]
    lists = [column.to_list() for column in values]
    if family == "postgresql" and not any(column.dtype.is_nested() for column in values):
        # It would turn a list of rows into a chain of ORs, which takes long to plan.
        arrays = [sa.cast(items, sa.ARRAY(column.type)) for column, items in zip(columns, lists, strict=True)]
        return sa.tuple_(*columns).in_(sa.select(*map(sa.func.unnest, arrays)))
    rows = list(zip(*lists, strict=True))
    if family == "postgresql":  # Arrays of arrays would be flattened.
        types = [column.type for column in columns]
        return sa.tuple_(*columns).in_([sa.tuple_(*map(sa.cast, row, types)) for row in rows])
    test: sa.ColumnElement[bool] = sa.tuple_(*columns).in_(rows)
    if family == "mysql" and any(column.dtype == pl.String for column in values):
        # The first test uses the index, but takes 'k7' for 'K7'.
        test &= sa.tuple_(*map(_exactly, columns)).in_(rows)
    return test


def _is_among_in_sqlite(target: ScoreTable, values: list[pl.Series]) -> sa.ColumnElement[bool]:
    """In the one form for which SQLite looks up several columns in an index.

    The values must come from a SELECT. If any column is text, the first must be text on both sides.
    """
    text_first = sorted(values, key=lambda column: column.dtype != pl.String)
    columns = sa.tuple_(*(target.columns[column.name] for column in text_first))
    selected = [f"column{number}" for number in range(1, len(values) + 1)]
    if text_first[0].dtype == pl.String:
        selected[0] = "CAST(column1 AS TEXT)"
    rows = sa.bindparam("rows", pl.DataFrame(text_first).rows(), type_=columns.type, expanding=True)
    return columns.in_(sa.text(f"SELECT {', '.join(selected)} FROM :rows").bindparams(rows))


def _exactly(column: sa.Column[Any]) -> sa.ColumnElement[Any]:
    if not isinstance(column.type, sa.String):
        return column
    return sa.type_coerce(sa.cast(column, sa.BINARY), column.type)


def _insert(session: sa.Connection, target: ScoreTable, rows: pl.DataFrame) -> None:
    keys = [target.columns[name].key for name in rows.columns]
    session.execute(target.table.insert(), [dict(zip(keys, row, strict=True)) for row in rows.iter_rows()])
