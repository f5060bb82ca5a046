"""Keeping tables from being reloaded under a copy.

A snapshot does not cover TRUNCATE, a rewriting ALTER, a refresh or a swap: afterwards it sees an empty table.
So every table gets the lock that any SELECT takes, which stops only such commands, before any row is read.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from reldl_connectors.engines import postgresql_catalog as catalog
from reldl_connectors.engines.postgresql_session import Session
from reldl_connectors.errors import ConnectorError

_log = logging.getLogger(__name__)
# Well below deadlock_timeout. If a loader and the copy each wait for the other, the copy gives way in time.
_PATIENCE = "300ms"
_PAUSE_SECONDS = 0.05
_MOST_LATE_ATTEMPTS = 1000
_BUSY = ("55P03", "40P01")  # lock_not_available, deadlock_detected

Explain = Callable[[str], AbstractContextManager[None]]


def lock_tables(session: Session, tables: Sequence[str], explain: Explain) -> None:
    """Begin a transaction that holds the tables, in a snapshot that is no older than their last reload.

    `tables` are quoted names, and `explain` words the errors about one of them. Like any query, this waits
    for a loader as long as the role's lock_timeout allows.
    """
    [setting] = session.rows("SELECT setting::int8 AS ms FROM pg_settings WHERE name = 'lock_timeout'")
    deadline = time.monotonic() + (setting["ms"] / 1000 or float("inf"))
    order = list(tables)
    late_attempts = 0
    while True:
        session.restart()
        session.execute(f"SET LOCAL lock_timeout = '{_PATIENCE}'")
        busy = _take_locks(session, order, explain)
        if busy is None:
            if not session.rows(catalog.CHANGED_SINCE_SNAPSHOT):
                break
            late_attempts += 1
            if late_attempts == _MOST_LATE_ATTEMPTS:
                raise ConnectorError(
                    "The tables are reloaded too often to be copied. Try again between loads."
                )
            continue
        session.restart()
        if time.monotonic() > deadline:
            raise ConnectorError(f"Table {busy} was locked for longer than lock_timeout. Try again later.")
        _log.debug("Waiting for the lock on table %s", busy)
        # It comes first next time, so that no other table is held while waiting for it.
        order.sort(key=lambda table: table != busy)
        time.sleep(_PAUSE_SECONDS)
    session.execute("SET LOCAL lock_timeout TO DEFAULT")


def _take_locks(session: Session, tables: list[str], explain: Explain) -> str | None:
    """Returns the table that another transaction holds, if there is one."""
    # LOCK comes first because it does not begin the snapshot. It refuses materialized views, foreign tables
    # and roles with only column grants. A query locks those, and CHANGED_SINCE_SNAPSHOT says if too late.
    for step in (_lock, _touch):
        for table in tables:
            with explain(table):
                try:
                    step(session, table)
                except Exception as error:
                    if not _is_busy(error):
                        raise
                    return table
    return None


def _lock(session: Session, table: str) -> None:
    session.execute("SAVEPOINT reldl")
    try:
        session.execute(f"LOCK TABLE {table} IN ACCESS SHARE MODE")
    except Exception as error:
        if _is_busy(error):
            raise
        session.execute("ROLLBACK TO reldl")
    session.execute("RELEASE reldl")


def _touch(session: Session, table: str) -> None:
    session.execute(f"SELECT FROM {table} LIMIT 0")
    [found] = session.rows(catalog.identify(table))
    session.locked[table] = found["id"]
    if found["is_foreign"]:
        # The other server takes its own snapshot and lock only once it is asked for a row.
        session.execute(f"SELECT FROM {table} LIMIT 1")


def _is_busy(error: Exception) -> bool:
    original = getattr(error, "orig", error)
    # ADBC and psycopg, psycopg2, and pg8000 each keep the code in another place.
    code = getattr(original, "sqlstate", None) or getattr(original, "pgcode", None) or str(original)
    return any(busy in code for busy in _BUSY)
