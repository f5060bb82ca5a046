"""Scores into a table of SQLite, PostgreSQL, MySQL or MariaDB."""

import zlib
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

from reldl_connectors import urls
from reldl_connectors.connector import MARKER
from reldl_connectors.errors import ConnectorError
from reldl_connectors.sql import quote
from reldl_connectors.writers.rules import check_columns, nested_as_json, not_ours
from reldl_connectors.writers.scores import Scores

# Named outright, since the user's Engine may be set to commit each statement.
_ISOLATION = {"sqlite": "SERIALIZABLE", "postgresql": "READ COMMITTED", "mysql": "REPEATABLE READ"}
_ROWS_PER_INSERT = 10_000
_LOCK_SECONDS = 600
_TYPES: dict[object, TypeEngine[Any]] = {
    pl.Boolean: sa.Boolean(),
    pl.Date: sa.Date(),
    pl.Time: sa.Time().with_variant(mysql.TIME(fsp=6), "mysql", "mariadb"),
    pl.Datetime: sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql", "mariadb"),
    pl.Binary: sa.LargeBinary(),
    pl.String: sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql", "mariadb"),
}


def write_table(scores: Scores, database: sa.URL | sa.Engine, namespace: str | None, name: str) -> None:
    family, what = urls.family(database), f"Table {name!r} of {urls.display(database)}"
    if family not in _ISOLATION:
        raise ConnectorError(f"Cannot write to {family}. Use PostgreSQL, MySQL, SQLite, DuckDB or a file.")
    empty = pl.DataFrame([_storable(column, family) for column in scores.empty])
    engine = urls.engine_for(database)
    with engine.connect().execution_options(isolation_level=_ISOLATION[family]) as session, session.begin():
        number = zlib.crc32(name.encode())
        _take_turn(session, family, number)
        table = _define(session, empty, namespace, name, index=f"reldl_cutoff_{number:x}")
        if not sa.inspect(session).has_table(name, namespace):
            table.create(session)
        elif MARKER not in _label(session, namespace, name):
            raise not_ours(what)
        else:
            with session.execute(sa.select(sa.text("*")).select_from(table).where(sa.false())) as nothing:
                check_columns(nothing.keys(), empty, what)
        _replace(session, table, scores, family)


def _take_turn(session: sa.Connection, family: str, number: int) -> None:
    """Two runs at once would each find nothing to delete, and then both insert."""
    if family == "postgresql":
        session.execute(sa.select(sa.func.pg_advisory_xact_lock(number)))
    elif family == "mysql":
        session.detach()  # The lock and the mode then end with this connection.
        session.exec_driver_sql("SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')")
        if not session.scalar(sa.select(sa.func.get_lock(f"reldl_{number:x}", _LOCK_SECONDS))):
            raise TimeoutError("another write to this table has not finished.")
    elif not session.connection.in_transaction:
        session.exec_driver_sql("BEGIN IMMEDIATE")  # sqlite3 itself would begin only after CREATE TABLE.


def _define(
    session: sa.Connection, scores: pl.DataFrame, namespace: str | None, name: str, index: str
) -> sa.Table:
    # Plain keys keep odd column names out of the parameter names.
    columns = [sa.Column(x.name, _type(x.dtype), key=f"c{i}") for i, x in enumerate(scores)]
    cutoff = columns[scores.columns.index("cutoff")]
    table = sa.Table(name, sa.MetaData(), *columns, sa.Index(index, cutoff), schema=namespace, comment=MARKER)
    if session.dialect.name == "sqlite":  # It has no comments, but keeps a constraint's name.
        table.append_constraint(sa.CheckConstraint(cutoff.is_not(None), name=MARKER))
    elif session.dialect.name != "postgresql":
        table.dialect_kwargs[f"{session.dialect.name}_engine"] = "InnoDB"
        if session.scalar(sa.text("SELECT @@character_set_database")) != "utf8mb4":
            table.dialect_kwargs[f"{session.dialect.name}_charset"] = "utf8mb4"
    return table


def _label(session: sa.Connection, namespace: str | None, name: str) -> str:
    """The text in which a table bears the marker."""
    if session.dialect.supports_comments:
        return sa.inspect(session).get_table_comment(name, namespace)["text"] or ""
    query = f"SELECT sql FROM {quote(namespace, 'sqlite_master')} WHERE name = ? COLLATE NOCASE"
    return session.exec_driver_sql(query, (name,)).scalar() or ""


def _replace(session: sa.Connection, table: sa.Table, scores: Scores, family: str) -> None:
    cutoff = table.c[scores.empty.columns.index("cutoff")]
    for cutoffs in scores.cutoffs().to_frame().iter_slices(500):
        session.execute(table.delete().where(cutoff.in_(cutoffs["cutoff"].to_list())))
    keys = table.c.keys()
    for batch in scores:
        for part in batch.iter_slices(_ROWS_PER_INSERT):
            rows = pl.DataFrame([_storable(column, family) for column in part]).iter_rows()
            session.execute(table.insert(), [dict(zip(keys, row, strict=True)) for row in rows])


def _storable(column: pl.Series, family: str) -> pl.Series:
    if column.dtype == pl.Datetime:
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if family == "sqlite" and (column.dtype.is_decimal() or column.dtype == pl.UInt64):
        return column.cast(pl.String)  # SQLite would round them to floats.
    is_array = family == "postgresql" and column.dtype == pl.List and not column.explode().dtype.is_nested()
    return column if is_array else nested_as_json(column)


def _type(dtype: Any) -> TypeEngine[Any]:
    if dtype == pl.List:
        return sa.ARRAY(_type(dtype.inner))
    if dtype.is_decimal() or dtype == pl.UInt64:
        return sa.Numeric(38, getattr(dtype, "scale", 0))
    if dtype.is_numeric():
        return sa.BigInteger() if dtype.is_integer() else sa.Double()
    if dtype == pl.Null:
        return _TYPES[pl.String]
    if dtype.base_type() not in _TYPES:
        raise TypeError(f"a column of type {dtype} cannot be stored. Cast it to a number or to text.")
    return _TYPES[dtype.base_type()]
