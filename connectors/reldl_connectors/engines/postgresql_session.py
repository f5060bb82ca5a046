"""A read-only transaction on PostgreSQL, through ADBC or through an Engine's own driver."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote as escape
from urllib.parse import urlencode

import pyarrow as pa
import sqlalchemy as sa

from reldl_connectors import urls
from reldl_connectors.sql import row_batches

# All are local to the transaction, since a pooler hands the connection to others afterwards.
_SETTINGS = (
    "SET TRANSACTION READ ONLY",
    "SET LOCAL TimeZone = 'UTC'",
    "SET LOCAL DateStyle = 'ISO'",
    "SET LOCAL client_encoding = 'UTF8'",
)


@dataclass(frozen=True)
class Session:
    query: Callable[[str], Iterator[pa.RecordBatch]]
    execute: Callable[[str], object]
    restart: Callable[[], None]
    """Gives up the snapshot and all locks, and begins a new transaction."""
    locked: dict[str, int] = field(default_factory=dict)
    """The id of each table that is locked, by the quoted name that it had then."""

    def rows(self, sql: str) -> list[dict[str, Any]]:
        return [row for batch in self.query(sql) for row in batch.to_pylist()]


@contextmanager
def through_adbc(url: sa.URL) -> Iterator[Session]:
    from adbc_driver_postgresql import StatementOptions, dbapi

    def query(sql: str) -> Iterator[pa.RecordBatch]:
        cursor.execute(sql)
        reader = cursor.fetch_record_batch()
        yield from reader
        yield pa.RecordBatch.from_pylist([], reader.schema)

    def begin() -> None:
        for statement in ("BEGIN ISOLATION LEVEL REPEATABLE READ", *_SETTINGS):
            cursor.executescript(statement)

    def restart() -> None:
        cursor.executescript("ROLLBACK")
        begin()

    with dbapi.connect(_libpq_uri(url), autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_statement.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(2**22)})
        begin()
        yield Session(query, cursor.executescript, restart)


@contextmanager
def through_engine(engine: sa.Engine) -> Iterator[Session]:
    def query(sql: str) -> Iterator[pa.RecordBatch]:
        options = {"stream_results": True, "no_parameters": True}
        with connection.exec_driver_sql(sql, execution_options=options) as result:
            yield from row_batches(result.fetchmany, dict.fromkeys(result.keys()))

    def execute(sql: str) -> None:
        connection.exec_driver_sql(sql, execution_options={"no_parameters": True}).close()

    def restart() -> None:
        connection.rollback()
        for statement in _SETTINGS:
            execute(statement)

    with urls.engine_for(engine).connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        restart()
        yield Session(query, execute, restart)


def _libpq_uri(url: sa.URL) -> str:
    """All parts as options, so that libpq reads the URL exactly as SQLAlchemy's psycopg dialect does."""
    url = urls.with_timeout(url.set(drivername="postgresql+psycopg"))
    _, options = url.get_dialect()().create_connect_args(url)
    return "postgresql://?" + urlencode({**options, "client_encoding": "UTF8"}, quote_via=escape)
