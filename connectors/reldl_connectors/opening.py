"""From what the user passes to the engine that reads it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.scope import Scope, TableChoice
from reldl_connectors.source import Source

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine


def open_source(
    source: "str | os.PathLike[str] | URL | Engine | Mapping[str, Any]",
    *,
    namespaces: Sequence[str] | None = None,
    tables: TableChoice | None = None,
) -> Source:
    """Choose the connector for a URL, an Engine, a file, a folder or a dict of frames."""
    scope = Scope(namespaces, tables)
    if isinstance(source, Mapping):
        from reldl_connectors.engines.frames import Frames

        return Frames(source, scope)
    if isinstance(source, os.PathLike) or (isinstance(source, str) and "://" not in source):
        return _open_path(Path(source).expanduser().absolute(), scope)
    from sqlalchemy import Engine, make_url

    with explained("Cannot read the URL"):
        url = source.url if isinstance(source, Engine) else make_url(source)
    if isinstance(source, Engine) and url.database in (None, "", ":memory:"):
        from reldl_connectors.engines.sqlite import SQLite

        return SQLite(source, scope)
    return _open_path(Path(url.database or "").expanduser().absolute(), scope)


def _open_path(path: Path, scope: Scope) -> Source:
    if not path.exists():
        raise ConnectorError(f"There is no file or folder at {path}. Check the path.")
    with explained(f"Cannot read {path}"):
        head = b"PAR1" if path.is_dir() else path.open("rb").read(16)
    if head.startswith(b"SQLite format 3"):
        from reldl_connectors.engines.sqlite import SQLite

        return SQLite(path, scope)
    if head[8:12] == b"DUCK":
        from reldl_connectors.engines.duckdb import DuckDB

        return DuckDB(path, scope)
    if head.startswith(b"PAR1"):
        from reldl_connectors.engines.files import Files

        return Files(path, scope)
    raise ConnectorError(f"{path} is not a SQLite, DuckDB or Parquet file.")
