"""From what the user passes to the connector that reads it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reldl_connectors.errors import ConnectorError
from reldl_connectors.locating import Location, locate
from reldl_connectors.registry import Registry
from reldl_connectors.scope import Scope, TableChoice
from reldl_connectors.source import Source

if TYPE_CHECKING:
    from sqlalchemy import URL

_FILES = "<files>"
_FRAMES = "<frames>"
_SOURCES = Registry[Source](
    {
        "duckdb": "reldl_connectors.engines.duckdb:DuckDB",
        "mysql": "reldl_connectors.engines.mysql:MySQL",
        "postgresql": "reldl_connectors.engines.postgresql:PostgreSQL",
        "sqlite": "reldl_connectors.engines.sqlite:SQLite",
        _FILES: "reldl_connectors.engines.files.folder:Folder",
        _FRAMES: "reldl_connectors.engines.frames:Frames",
    },
    default="reldl_connectors.engines.alchemy:Alchemy",
)


def register_source(scheme: str, factory: "Callable[[URL, Scope], Source] | str") -> None:
    """Read URLs of a scheme with a connector of your own, here and in `reldl.connect`.

    Args:
        scheme: The word before the "://". Whatever read it so far is replaced.
        factory: Usually a subclass of `Connector`. It is called with the parsed SQLAlchemy URL and the `Scope`
            that the user chose. As the text "module:Class", it is imported on first use.

    Examples:
        >>> from reldl_connectors.engines.frames import Frames
        >>> def counting(url, scope):
        ...     return Frames({"numbers": pl.DataFrame({"n": range(int(url.host))})}, scope)
        >>> register_source("count", counting)
        >>> open_source("count://5").catalog().tables["numbers"].rows
        5
    """
    _SOURCES.register(scheme, factory)


def open_source(
    source: "Location | Mapping[str, Any]",
    *,
    namespaces: Sequence[str] | None = None,
    tables: TableChoice | None = None,
    encoding: str | None = None,
) -> Source:
    """Choose the connector for a source. Nothing is read yet.

    Args:
        source: A URL, an Engine, a file, a folder or a dict of frames. A frame alone is the table "data".
        namespaces: The database's schemas. With several, tables are called `namespace.table`.
        tables: The tables and views to read, or a dict of each to its columns (`None` for all).
        encoding: That of the text files, such as "cp1252", if it is not UTF-8.

    Returns:
        A `Source`, which gives the catalog and the rows.

    Examples:
        >>> source = open_source({"orders": pl.DataFrame({"id": [1, 2]})})
        >>> list(source.catalog().tables)
        ['orders']
    """
    scope = Scope(namespaces, tables, encoding)
    if is_frame(source):
        source = {"data": source}
    if isinstance(source, Mapping):
        opened = _SOURCES[_FRAMES](source, scope)
    else:
        kind, place = locate(source, must_exist=True)
        opened = _SOURCES[_connector_for(kind, place)](place, scope)
    if encoding is not None and not opened.reads_text:
        raise ConnectorError(f"encoding= is for text files, and {opened.name} has none. Leave it out.")
    return opened


def is_frame(given: object) -> bool:
    """Whether it is a frame of Polars, or of any library that speaks Arrow. None of them is imported."""
    return hasattr(given, "collect_schema") or hasattr(given, "__arrow_c_stream__")


def _connector_for(kind: str | None, place: object) -> str:
    """One connector reads every folder, and every file that is not a database."""
    if isinstance(place, Path) and (place.is_dir() or kind not in ("sqlite", "duckdb")):
        return _FILES
    return str(kind)
