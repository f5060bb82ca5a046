"""From what the user passes to the engine that reads it."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from reldl_connectors.errors import ConnectorError
from reldl_connectors.locating import Location, locate
from reldl_connectors.scope import Scope, TableChoice
from reldl_connectors.source import Source

# By name, so that no driver is imported before it is needed.
_CONNECTORS = {
    "duckdb": "duckdb.DuckDB",
    "files": "files.folder.Folder",
    "frames": "frames.Frames",
    "mysql": "mysql.MySQL",
    "postgresql": "postgresql.PostgreSQL",
    "sqlite": "sqlite.SQLite",
}
_ANY_OTHER = "alchemy.Alchemy"


def open_source(
    source: "Location | Mapping[str, Any]",
    *,
    namespaces: Sequence[str] | None = None,
    tables: TableChoice | None = None,
    encoding: str | None = None,
) -> Source:
    """Choose the connector for a URL, an Engine, a file, a folder or a dict of frames. Nothing is read yet.

    A frame alone is the table "data".
    `namespaces` are the database's schemas; with several, tables are called `namespace.table`.
    `tables` lists the tables and views to read, or maps each to its columns (`None` for all).
    `encoding` is that of the text files, such as "cp1252", if it is not UTF-8.
    """
    scope = Scope(namespaces, tables)
    if hasattr(source, "collect_schema") or hasattr(source, "__arrow_c_stream__"):
        source = {"data": source}
    kind, place = ("frames", source) if isinstance(source, Mapping) else locate(source, must_exist=True)
    if isinstance(place, Path):
        kind = kind if kind in ("sqlite", "duckdb") and not place.is_dir() else "files"
    module, _, name = _CONNECTORS.get(str(kind), _ANY_OTHER).rpartition(".")
    engine = getattr(import_module(f"reldl_connectors.engines.{module}"), name)
    connector: Source = engine(place, scope, encoding) if kind == "files" else engine(place, scope)
    if encoding is not None and kind != "files":
        raise ConnectorError(f"encoding= is for text files, and {connector.name} has none. Leave it out.")
    return connector
