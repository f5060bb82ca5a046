"""Databases, files and frames as a catalog and Arrow batches, and scores written back to them."""

from reldl_connectors.batches import concat, widening
from reldl_connectors.catalog import Catalog, ForeignKey, Table
from reldl_connectors.connector import Connector
from reldl_connectors.errors import ConnectorError
from reldl_connectors.opening import open_source, register_source
from reldl_connectors.portable import portable
from reldl_connectors.scope import Scope
from reldl_connectors.sink import Sink, TableSink
from reldl_connectors.source import KEY_MODULUS, Comparison, Selection, Source, Transaction
from reldl_connectors.writing import read_scores, register_sink, write_scores

__all__ = [
    "KEY_MODULUS",
    "Catalog",
    "Comparison",
    "Connector",
    "ConnectorError",
    "ForeignKey",
    "Scope",
    "Selection",
    "Sink",
    "Source",
    "Table",
    "TableSink",
    "Transaction",
    "concat",
    "open_source",
    "portable",
    "read_scores",
    "register_sink",
    "register_source",
    "widening",
    "write_scores",
]
