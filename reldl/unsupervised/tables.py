"""The tables that users name."""

from reldl.discovery.entities import with_positions
from reldl.snapshot.snapshot import Snapshot


def with_keys(snapshot: Snapshot, table: str) -> Snapshot:
    return snapshot.remember(("positions", table), lambda: with_positions(snapshot, table))
