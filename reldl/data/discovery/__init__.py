"""Primary keys, foreign keys, time columns and column types, found from the rows."""

from reldl.data.discovery.resolve import discover

__all__ = ["discover"]
