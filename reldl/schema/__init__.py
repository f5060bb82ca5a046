"""Declarations only: tables, keys, links, clocks and column types."""

from reldl.schema.entries import Entry
from reldl.schema.schema import Schema
from reldl.schema.tables import ColumnType, Kind, Link, Nearest, Table

__all__ = ["ColumnType", "Entry", "Kind", "Link", "Nearest", "Schema", "Table"]
