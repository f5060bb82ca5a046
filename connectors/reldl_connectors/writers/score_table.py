"""The definition of a table of scores in SQLite, PostgreSQL, MySQL or MariaDB."""

import zlib
from collections import Counter
from typing import Any
from uuid import uuid4

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.types import TypeEngine

from reldl_connectors import urls
from reldl_connectors.connector import MARKER
from reldl_connectors.errors import ConnectorError
from reldl_connectors.scores import Scores
from reldl_connectors.sql import quote
from reldl_connectors.writers.rules import in_naive_utc, key_in, nested_as_json

_ROW_NUMBER = "reldl_row"
_FULL_NAME = "Full name: "
"""Opens the comment of a column whose name had to be shortened."""
_NAME_BYTES = {"postgresql": 63}
_NAME_CHARACTERS = {"mysql": 64}
_MOST_INDEXED_COLUMNS = 5
_MOST_INDEXED_BYTES = 400
_MYSQL_PREFIX = 100
_TYPES: dict[object, TypeEngine[Any]] = {
    pl.Boolean: sa.Boolean(),
    pl.Date: sa.Date(),
    pl.Time: sa.Time().with_variant(mysql.TIME(fsp=6), "mysql", "mariadb"),
    pl.Datetime: sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql", "mariadb"),
    pl.Binary: sa.LargeBinary(),
    pl.String: sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql", "mariadb"),
}


class _RowNumber(sa.BigInteger):
    """In MySQL, a column that numbers the rows, and that `SELECT *` does not show."""


@compiles(_RowNumber)
def _row_number(*_: Any, **__: Any) -> str:
    # Each server runs only the comment that is meant for it.
    return "BIGINT /*!80023 INVISIBLE */ /*M!100303 INVISIBLE */"


class ScoreTable:
    """A table of scores, which may not exist yet. `columns` go by the names that the scores have."""

    def __init__(self, session: sa.Connection, scores: Scores, namespace: str | None, name: str) -> None:
        self._session = session
        self._scores = scores
        self._family = urls.family(session.engine)
        if _cut(name, self._family) != name:
            raise ConnectorError(
                f"The table's name {name!r} is too long for this server. Choose a shorter one."
            )
        self.empty = storable(scores.empty, self._family)
        self.columns: dict[str, sa.Column[Any]] = {}
        for full, stored in _stored_names(self.empty.columns, self._family).items():
            self.columns[full] = sa.Column(
                stored,
                _sql_type(self.empty.schema[full]),
                key=f"c{len(self.columns)}",  # Keeps odd column names out of the parameters' names.
                comment=None if stored == full else _FULL_NAME + full,
                autoincrement=False,
            )
        self.table = sa.Table(name, sa.MetaData(), *self.columns.values(), schema=namespace, comment=MARKER)

    def exists(self) -> bool:
        return sa.inspect(self._session).has_table(self.table.name, self.table.schema)

    def bears_marker(self) -> bool:
        if self._session.dialect.supports_comments:
            comment = sa.inspect(self._session).get_table_comment(self.table.name, self.table.schema)
            return MARKER in (comment["text"] or "")
        query = f"SELECT sql FROM {quote(self.table.schema, 'sqlite_master')} WHERE name = ? COLLATE NOCASE"
        return MARKER in (self._session.exec_driver_sql(query, (self.table.name,)).scalar() or "")

    def stored_types(self) -> dict[str, Any]:
        """The columns that the table has now, under their full names, with the Polars types of numbers and text."""
        names = {column.name: full for full, column in self.columns.items()}
        found = stored_columns(self._session, self.table.schema, self.table.name)
        return {names.get(column.name, column.name): _polars_type(column.type) for column in found}

    def create(self) -> None:
        """With an index for finding the rows to replace, and with the primary key that replication may need."""
        key = key_in(self.empty.columns)
        if len(key) > _MOST_INDEXED_COLUMNS or not all(map(self._can_be_indexed, key)):
            key = []
        indexed = ["cutoff", *key]
        if self._family == "postgresql" and key and self._scores.are_unique_in(indexed):
            self.table.append_constraint(sa.PrimaryKeyConstraint(*(self.columns[name] for name in indexed)))
        else:
            self._add_index(indexed)
        if self._family == "sqlite":  # It has no comments, but keeps a constraint's name.
            self.table.append_constraint(sa.CheckConstraint(self.columns["cutoff"].is_not(None), name=MARKER))
        if self._family == "mysql":
            self._add_mysql_options()
        self.table.create(self._session)

    def _can_be_indexed(self, name: str) -> bool:
        """Servers limit the size of an index's entries."""
        dtype = self._scores.empty.schema[name]
        if dtype in (pl.String, pl.Binary):
            return self._scores.longest_in(name) <= _MOST_INDEXED_BYTES
        return not dtype.is_nested()

    def _add_index(self, names: list[str]) -> None:
        long = [self.columns[name] for name in names if self.empty.schema[name] in (pl.String, pl.Binary)]
        prefixes = {column.name: _MYSQL_PREFIX for column in long}
        # An index keeps its name when its table is renamed, so no name may come twice.
        name = f"reldl_{uuid4().hex[:16]}"
        sa.Index(
            name, *(self.columns[name] for name in names), mysql_length=prefixes, mariadb_length=prefixes
        )

    def _add_mysql_options(self) -> None:
        # The entities' key cannot be the primary key: MySQL would limit its length, and ignore its case.
        self.table.append_column(sa.Column(_ROW_NUMBER, _RowNumber(), primary_key=True, autoincrement=True))
        dialect = self._session.dialect.name
        self.table.dialect_kwargs[f"{dialect}_engine"] = "InnoDB"
        if self._session.scalar(sa.text("SELECT @@character_set_database")) != "utf8mb4":
            self.table.dialect_kwargs[f"{dialect}_charset"] = "utf8mb4"


def stored_columns(session: sa.Connection, namespace: str | None, name: str) -> list[sa.Column[Any]]:
    """The columns of an existing table, in order."""
    table = sa.Table(name, sa.MetaData(), schema=namespace)
    # The names come from a query, since SQLAlchemy's inspector misreads odd ones in MySQL.
    with session.execute(sa.select(sa.text("*")).select_from(table).where(sa.false())) as nothing:
        names = [column for column in nothing.keys() if column != _ROW_NUMBER]  # noqa: SIM118 (no dict)
    described = {column["name"]: column for column in sa.inspect(session).get_columns(name, namespace)}
    columns: list[sa.Column[Any]] = []
    for column in names:
        facts: Any = described.get(column, {})
        # SQLAlchemy would read MySQL's doubles as decimals, rounded to ten places.
        sql_type = sa.Double() if isinstance(facts.get("type"), sa.Float) else facts.get("type")
        columns.append(sa.Column(column, sql_type, comment=facts.get("comment")))
    return columns


def full_name_of(column: sa.Column[Any]) -> str:
    """What one of the `stored_columns` was called in the scores."""
    comment = column.comment or ""
    return comment.removeprefix(_FULL_NAME) if comment.startswith(_FULL_NAME) else str(column.name)


def storable(frame: pl.DataFrame, family: str) -> pl.DataFrame:
    """In types that the engine keeps exactly."""
    return pl.DataFrame([_storable(column, family) for column in frame])


def _storable(column: pl.Series, family: str) -> pl.Series:
    if column.dtype == pl.Datetime:
        return in_naive_utc(column)
    if family == "sqlite" and (column.dtype.is_decimal() or column.dtype == pl.UInt64):
        return column.cast(pl.String)  # SQLite would round them to floats.
    is_array = family == "postgresql" and column.dtype == pl.List and not column.explode().dtype.is_nested()
    return column if is_array else nested_as_json(column)


def _stored_names(names: list[str], family: str) -> dict[str, str]:
    """Long names are cut as the server would cut them, or end in a hash where that would make two alike."""
    cuts = Counter(_cut(name, family) for name in names)
    stored = {}
    for name in names:
        stored[name] = _cut(name, family)
        if stored[name] != name and cuts[stored[name]] > 1:
            ending = f"_{zlib.crc32(name.encode()):08x}"
            stored[name] = _cut(name, family, spare=len(ending)) + ending
    return stored


def _cut(name: str, family: str, spare: int = 0) -> str:
    if family in _NAME_BYTES:
        return name.encode()[: _NAME_BYTES[family] - spare].decode(errors="ignore")
    if family in _NAME_CHARACTERS:
        return name[: _NAME_CHARACTERS[family] - spare].rstrip(" ")  # MySQL allows no space at the end.
    return name


def _sql_type(dtype: Any) -> TypeEngine[Any]:
    if dtype == pl.List:
        return sa.ARRAY(_sql_type(dtype.inner))
    if dtype.is_decimal() or dtype == pl.UInt64:
        return sa.Numeric(38, getattr(dtype, "scale", 0))
    if dtype.is_numeric():
        return sa.BigInteger() if dtype.is_integer() else sa.Double()
    if dtype == pl.Null:
        return _TYPES[pl.String]
    if dtype.base_type() not in _TYPES:
        raise TypeError(f"a column of type {dtype} cannot be stored. Cast it to a number or to text.")
    return _TYPES[dtype.base_type()]


def _polars_type(stored: TypeEngine[Any]) -> Any:
    if isinstance(stored, sa.Float):
        return pl.Float64()
    if isinstance(stored, sa.BigInteger):
        return pl.Int64()
    if isinstance(stored, sa.Numeric):
        return pl.Decimal()
    return pl.String() if isinstance(stored, sa.String) else None
