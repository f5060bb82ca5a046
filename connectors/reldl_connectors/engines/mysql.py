"""MySQL and MariaDB."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from reldl_connectors.catalog import Table
from reldl_connectors.connector import MARKER, Unreadable
from reldl_connectors.engines.alchemy import Alchemy
from reldl_connectors.errors import ConnectorError
from reldl_connectors.source import Selection
from reldl_connectors.sql import Transfer, exact_number, finish, quote, row_batches, tally_of, where

_TABLES = sa.text(
    "SELECT table_name, table_type, table_comment, table_rows FROM information_schema.tables "
    "WHERE table_schema = coalesce(:namespace, database()) AND table_type != 'SEQUENCE'"
)
_TIMES = (sa.Date, sa.DateTime)
_STREAMING = {"stream_results": True, "no_parameters": True}


class MySQL(Alchemy):
    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.connect() as session:
            session.detach()  # These settings must not go back into the user's pool.
            if not (self.scope.namespaces or session.dialect.default_schema_name):
                raise ConnectorError(f"{self.name} names no database. Add /database, or give namespaces=.")
            session.exec_driver_sql("SET time_zone = '+00:00', sql_select_limit = 18446744073709551615")
            session.exec_driver_sql("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            session.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            yield session

    def list_tables(self, session: sa.Connection, namespace: str | None) -> dict[str, bool]:
        rows = session.execute(_TABLES, {"namespace": namespace})
        return {name: "VIEW" not in kind for name, kind, comment, _ in rows if MARKER not in (comment or "")}

    def describe(
        self, session: sa.Connection, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        rows = session.execute(_TABLES, {"namespace": namespace})
        sizes = {self.scope.label(namespace, name): size for name, _, _, size in rows}
        for table in super().describe(session, namespace, names):
            yield replace(table, rows=sizes.get(table.name)) if isinstance(table, Table) else table

    def fetch(self, session: sa.Connection, selection: Selection) -> Iterator[pa.RecordBatch]:
        table = self.reflect(session, selection.table)
        transfers = [_transfer(quote(name, mark="`"), table.c[name].type) for name in selection.columns]
        query = f"SELECT {', '.join(x.sql for x in transfers)} FROM {_selected(table, selection)}"
        result = session.exec_driver_sql(query, execution_options=_STREAMING)
        driver: Any = session.connection.dbapi_connection
        try:
            for batch in row_batches(result.fetchmany, dict.fromkeys(selection.columns)):
                yield finish(batch, transfers)
        except BaseException:
            # PyMySQL would first read the rest of the table, even from a connection that is gone.
            if pending := getattr(driver, "_result", None):
                pending.unbuffered_active = False
            session.invalidate()
            with suppress(Exception):  # It may have closed itself.
                driver.close()
            raise

    def tally(self, session: sa.Connection, selection: Selection, key: str | None) -> tuple[int, int]:
        rows = _selected(self.reflect(session, selection.table), selection)
        query = f"SELECT {tally_of(key, mark='`')} FROM {rows}"
        [(count, remainders)] = session.exec_driver_sql(query, execution_options=_STREAMING).all()
        return count, int(remainders)


def _selected(table: sa.Table, selection: Selection) -> str:
    # Zero dates sort first, but they stand for null.
    tests = where(selection, lambda name: isinstance(table.c[name].type, _TIMES), "`", "< '0001-01-01'")
    return quote(table.schema, table.name, mark="`") + tests


def _transfer(column: str, dtype: object) -> Transfer:
    """Times travel as counts: the server makes zero dates null, and the driver has nothing to parse."""
    if isinstance(dtype, sa.DateTime):
        zone = "UTC" if isinstance(dtype, sa.TIMESTAMP) else None
        return Transfer(f"TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {column})", pa.timestamp("us", zone))
    if isinstance(dtype, sa.Date):
        return Transfer(f"DATEDIFF({column}, '1970-01-01')", lambda x: x.cast(pa.int32()).cast(pa.date32()))
    if isinstance(dtype, mysql.YEAR):
        return Transfer(f"NULLIF({column} + 0, 0)", pa.int64())
    if isinstance(dtype, mysql.BIT):
        return Transfer(f"CAST({column} AS UNSIGNED)", pa.uint64())
    if isinstance(dtype, sa.Integer):
        return Transfer(
            column, pa.uint64() if isinstance(dtype, mysql.BIGINT) and dtype.unsigned else pa.int64()
        )
    if isinstance(dtype, sa.Float):
        # A FLOAT is sent with six digits, which is fewer than it holds.
        return Transfer(f"{column} + 0e0", pa.float64())
    if isinstance(dtype, sa.Numeric):
        return exact_number(f"CAST({column} AS CHAR)", dtype.precision, dtype.scale)
    return Transfer(column, pa.string() if isinstance(dtype, sa.String) else None)
