"""MySQL and MariaDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from reldl_connectors.catalog import Table
from reldl_connectors.collations import KEY_BYTES, Collation, split_key
from reldl_connectors.connector import MARKER, Unreadable
from reldl_connectors.decoding import Decoder
from reldl_connectors.engines.alchemy import Alchemy
from reldl_connectors.errors import ConnectorError
from reldl_connectors.source import Selection
from reldl_connectors.sql import Transfer, exact_number, finish, quote, row_batches, tally_of, where

_TABLES = sa.text(
    "SELECT table_name, table_type, table_comment, table_rows FROM information_schema.tables "
    "WHERE table_schema = coalesce(:namespace, database()) AND table_type != 'SEQUENCE'"
)
_COLLATIONS = sa.text(
    "SELECT column_name, collation_name FROM information_schema.columns "
    "WHERE table_schema = coalesce(:namespace, database()) AND table_name = :name AND collation_name IS NOT NULL"
)
_IS_TRANSACTIONAL = sa.text(
    "SELECT 1 FROM information_schema.tables "
    "WHERE table_schema = coalesce(:namespace, database()) AND table_name = :name AND engine = 'InnoDB'"
)
_SETTINGS = (
    "SET time_zone = '+00:00', sql_select_limit = 18446744073709551615, character_set_results = utf8mb4"
    # Otherwise MySQL reports sizes that are up to a day old. MariaDB skips this comment.
    "/*!80003 , information_schema_stats_expiry = 0 */",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
)
# A join converts to the wider character set. All that are not listed are equally narrow.
_WIDTHS = {"ascii": -1, "utf8": 1, "utf8mb3": 1, "ucs2": 1, "utf8mb4": 2, "utf16": 2, "utf32": 2}
_DEADLOCK = 1213
_TIMES = (sa.Date, sa.DateTime)
_STREAMING = {"stream_results": True, "no_parameters": True}


class MySQL(Alchemy):
    """It describes tables as `Alchemy` does, and has the server convert each column before it travels."""

    needs_locks = True

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.connect() as session:
            session.detach()  # These settings must not go back into the user's pool.
            if not (self.scope.namespaces or session.dialect.default_schema_name):
                raise ConnectorError(f"{self.name} names no database. Add /database, or give namespaces=.")
            for statement in _SETTINGS:
                session.exec_driver_sql(statement)
            yield session

    def lock(self, session: sa.Connection, tables: Sequence[str]) -> None:
        """A snapshot covers neither TRUNCATE nor RENAME, but both wait for a transaction that has opened the table.

        WITH CONSISTENT SNAPSHOT would begin the snapshot before the tables are open, so the first read does.
        """
        places = [self.scope.locate(label) for label in tables]
        names = [quote(*place, mark="`") for place in places]
        transactional = (
            quote(namespace, name, mark="`")
            for namespace, name in places
            if session.scalar(_IS_TRANSACTIONAL, {"namespace": namespace, "name": name})
        )
        first = next(transactional, None)
        while not _open_tables(session, names):
            pass
        if first:
            _run(session, f"SELECT 1 FROM {first} LIMIT 1")

    def list_tables(self, session: sa.Connection, namespace: str | None) -> dict[str, bool]:
        rows = session.execute(_TABLES, {"namespace": namespace})
        return {name: "VIEW" not in kind for name, kind, comment, _ in rows if MARKER not in (comment or "")}

    def describe(
        self, session: sa.Connection, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        rows = session.execute(_TABLES, {"namespace": namespace})
        sizes = {self.scope.label(namespace, name): size for name, _, _, size in rows}
        for table in super().describe(session, namespace, names):
            if isinstance(table, Unreadable):
                yield table
                continue
            collations = {
                column: _collation(name) for column, name in self._collations(session, table.name).items()
            }
            yield replace(
                table, rows=self._size(session, table.name, sizes.get(table.name)), collations=collations
            )

    def fetch(self, session: sa.Connection, selection: Selection) -> Iterator[pa.RecordBatch]:
        table = self.reflect(session, selection.table)
        stored_as = self._collations(session, selection.table)
        decoder = Decoder(selection.table)
        transfers = []
        for name in selection.columns:
            column, collation = split_key(name)
            quoted = quote(column, mark="`")
            if collation:
                transfers.append(Transfer(_comparison_key(quoted, collation), pa.binary()))
            elif column in stored_as:
                as_bytes = _as_utf8(quoted, stored_as[column])
                transfers.append(Transfer(as_bytes, partial(decoder.cells, column)))
            else:
                transfers.append(_transfer(quoted, table.c[column].type))
        fields = ", ".join(transfer.sql for transfer in transfers)
        query = f"SELECT {fields} FROM {_selected(table, selection)}"
        result = session.exec_driver_sql(query, execution_options=_STREAMING)
        driver: Any = session.connection.dbapi_connection
        try:
            batches = row_batches(result.fetchmany, dict.fromkeys(selection.columns))
            yield from decoder.reporting(finish(batch, transfers) for batch in batches)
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
        [(count, remainders)] = _run(session, f"SELECT {tally_of(key, mark='`')} FROM {rows}")
        return count, int(remainders)

    def checksum(self, session: sa.Connection, selection: Selection) -> int:
        rows = _selected(self.reflect(session, selection.table), selection)
        cells = [f"IFNULL(CAST({quote(name, mark='`')} AS BINARY), '-')" for name in selection.plain_columns]
        [(total,)] = _run(session, f"SELECT SUM(CRC32(CONCAT_WS(',', {', '.join(cells)}))) FROM {rows}")
        return int(total or 0)

    def _collations(self, session: sa.Connection, label: str) -> dict[str, str]:
        namespace, name = self.scope.locate(label)
        rows = session.execute(_COLLATIONS, {"namespace": namespace, "name": name})
        return {column: collation for column, collation in rows if collation != "binary"}

    def _size(self, session: sa.Connection, label: str, estimate: int | None) -> int | None:
        """A table without statistics is said to be empty. If it really is, counting costs nothing."""
        if estimate != 0:
            return estimate
        [(count,)] = _run(session, f"SELECT count(*) FROM {quote(*self.scope.locate(label), mark='`')}")
        session.rollback()
        return int(count)


def _run(session: sa.Connection, sql: str) -> Sequence[Any]:
    return session.exec_driver_sql(sql, execution_options=_STREAMING).all()


def _open_tables(session: sa.Connection, names: list[str]) -> bool:
    """Begin a transaction, and open all in one statement. False if that had to give way to a loader."""
    session.exec_driver_sql("START TRANSACTION READ ONLY")
    try:
        _run(session, " UNION ALL ".join(["SELECT 1", *(f"SELECT 1 FROM {name} WHERE 0" for name in names)]))
    except sa.exc.DBAPIError as error:
        if error.orig is None or error.orig.args[0] != _DEADLOCK:
            raise
        return False
    return True


def _charset(collation: str) -> str:
    return collation.partition("_")[0]


def _collation(name: str) -> Collation:
    """Within one character set, a binary collation prevails. Even that one may ignore trailing spaces."""
    is_exact = name.endswith(("_nopad_bin", "_0900_bin"))
    precedence = 2 * _WIDTHS.get(_charset(name), 0)
    if name.endswith("_bin"):
        precedence += 1
    return Collation("" if is_exact else name, precedence)


def _comparison_key(column: str, collation: str) -> str:
    """A hash of the weights by which the server compares text, less the trailing spaces if it ignores them."""

    def collated(text: str) -> str:
        return f"CONVERT({text} USING {_charset(collation)}) COLLATE {quote(collation, mark='`')}"

    space = collated("' '")
    whole = f"WEIGHT_STRING({collated(column)})"
    # Some other characters, such as a space that does not break, weigh as much as a space.
    trimmed = f"TRIM(TRAILING WEIGHT_STRING({space}) FROM WEIGHT_STRING(RTRIM({collated(column)})))"
    return f"UNHEX(LEFT(SHA2(IF({space} = '', {trimmed}, {whole}), 256), {2 * KEY_BYTES}))"


def _as_utf8(column: str, collation: str) -> str:
    """Text travels as bytes, since the driver would end the copy at the first that it cannot decode."""
    if _charset(collation).startswith("utf8"):
        return f"CAST({column} AS BINARY)"
    converted = f"CAST(CONVERT({column} USING utf8mb4) AS BINARY)"
    if _charset(collation) == "latin1":  # Every byte has a meaning.
        return converted
    # The server puts a question mark for what it cannot convert. Such a cell is sent as a byte that is no UTF-8.
    before = f"CHAR_LENGTH({column}) - CHAR_LENGTH(REPLACE({column}, '?', ''))"
    after = f"LENGTH({converted}) - LENGTH(REPLACE({converted}, '?', ''))"
    return f"IF({after} > {before}, x'FF', {converted})"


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
        return Transfer(
            f"DATEDIFF({column}, '1970-01-01')", lambda days: days.cast(pa.int32()).cast(pa.date32())
        )
    if isinstance(dtype, mysql.YEAR):
        return Transfer(f"NULLIF({column} + 0, 0)", pa.int64())
    if isinstance(dtype, mysql.BIT):
        return Transfer(f"CAST({column} AS UNSIGNED)", pa.uint64())
    if isinstance(dtype, sa.Integer):
        is_unsigned = isinstance(dtype, mysql.BIGINT) and dtype.unsigned
        return Transfer(column, pa.uint64() if is_unsigned else pa.int64())
    if isinstance(dtype, sa.Float):
        # A FLOAT is sent with six digits, which is fewer than it holds.
        return Transfer(f"{column} + 0e0", pa.float64())
    if isinstance(dtype, sa.Numeric):
        return exact_number(f"CAST({column} AS CHAR)", dtype.precision, dtype.scale)
    return Transfer(column, pa.string() if isinstance(dtype, sa.String) else None)
