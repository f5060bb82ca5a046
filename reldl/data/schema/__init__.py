"""Declarations only: tables, primary and foreign keys, time columns and column types."""

from reldl.data.schema.decisions import Decision
from reldl.data.schema.entries import Entry
from reldl.data.schema.schema import Schema
from reldl.data.schema.tables import ColumnType, Kind, Link, Nearest, Table

__all__ = ["ColumnType", "Decision", "Entry", "Kind", "Link", "Nearest", "Schema", "Table"]
