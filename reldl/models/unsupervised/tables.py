"""The tables that users name."""

from reldl.data.discovery.entities import with_positions
from reldl.data.snapshot.snapshot import Snapshot


def with_keys(snapshot: Snapshot, table: str) -> Snapshot:
    return snapshot.memoize(("positions", table), lambda: with_positions(snapshot, table))
