"""The tables that users name."""

from reldl.database import Database
from reldl.discovery.entities import with_positions
from reldl.errors import Error
from reldl.snapshot.snapshot import Snapshot


def checked_database(db: object) -> Database:
    if not isinstance(db, Database):
        raise Error(f"Expected a database, not a {type(db).__name__}. Open it first with reldl.connect(...).")
    return db


def with_keys(snapshot: Snapshot, table: str) -> Snapshot:
    return snapshot.remember(("positions", table), lambda: with_positions(snapshot, table))
