"""Databases, files and frames as a catalog and Arrow batches."""

from reldl_connectors.batches import concat
from reldl_connectors.catalog import Catalog, ForeignKey, Table
from reldl_connectors.errors import ConnectorError
from reldl_connectors.opening import open_source
from reldl_connectors.source import Selection, Source
from reldl_connectors.writing import write_scores

__all__ = [
    "Catalog",
    "ConnectorError",
    "ForeignKey",
    "Selection",
    "Source",
    "Table",
    "concat",
    "open_source",
    "write_scores",
]
