"""Databases, files and frames as a catalog and Arrow batches."""

from reldl_connectors.batches import concat, widening
from reldl_connectors.catalog import Catalog, ForeignKey, Table
from reldl_connectors.errors import ConnectorError
from reldl_connectors.opening import open_source
from reldl_connectors.portable import portable
from reldl_connectors.source import KEY_MODULUS, Comparison, Selection, Source, Transaction
from reldl_connectors.writing import read_scores, write_scores

__all__ = [
    "KEY_MODULUS",
    "Catalog",
    "Comparison",
    "ConnectorError",
    "ForeignKey",
    "Selection",
    "Source",
    "Table",
    "Transaction",
    "concat",
    "open_source",
    "portable",
    "read_scores",
    "widening",
    "write_scores",
]
