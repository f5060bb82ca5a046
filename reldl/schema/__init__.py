"""Declarations only: tables, keys, links, clocks and column types."""

from reldl.schema.schema import Schema
from reldl.schema.tables import ColumnType, Kind, Link, Table

__all__ = ["ColumnType", "Kind", "Link", "Schema", "Table"]
