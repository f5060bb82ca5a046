"""What the user passed, as a path, a URL or an Engine."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.passwords import may_hold_password
from reldl_connectors.sqlite_files import is_sqlite

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

Location: TypeAlias = "str | os.PathLike[str] | URL | Engine"

_SUFFIXES = {
    "csv": (".csv", ".tsv", ".csv.gz", ".tsv.gz"),
    "duckdb": (".duckdb", ".ddb"),
    "parquet": (".parquet", ".pq"),
    "sqlite": (".sqlite", ".sqlite3", ".db"),
}


class Located(NamedTuple):
    kind: str | None
    """The engine's name or the file's format, where that can be told."""
    place: "Path | URL | Engine"


def locate(given: Location, *, must_exist: bool) -> Located:
    """Tell what the user passed. The URL of a SQLite or DuckDB file becomes its path."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and "://" not in given):
        return _file(os.fspath(given), None, must_exist)
    from sqlalchemy import URL, Engine

    from reldl_connectors import urls

    database = urls.parse(given) if isinstance(given, str) else given
    if not isinstance(database, URL | Engine):
        raise ConnectorError(
            f"Cannot use a {type(given).__name__} as a database. Give a URL, a SQLAlchemy Engine or a path; "
            "frames go one at a time, or in a dict of table names."
        )
    family = urls.family(database)
    if family not in ("sqlite", "duckdb"):
        return Located(family, database)
    url = urls.url_of(database)
    file = (url.database or "").removeprefix("file:")
    in_memory = file in ("", ":memory:") or url.query.get("mode") == "memory"
    if isinstance(database, Engine) and family == "sqlite":
        if not in_memory:
            _path(file, must_exist)  # The Engine would create a missing file.
        return Located(family, database)
    if in_memory or url.host:
        raise ConnectorError(f"The URL names no file. Write {family}:///relative or {family}:////absolute.")
    return _file(file, family, must_exist)


def _path(text: str, must_exist: bool) -> Path:
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path.expanduser raises on ~typo)
    if text and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return path
    if not text or may_hold_password(text):
        raise ConnectorError(
            "That is neither a file nor a URL such as postgresql://user:password@host/database."
        )
    if must_exist or not path.parent.is_dir():
        raise ConnectorError(
            f"There is no file or folder at {path if must_exist else path.parent}. Check the path."
        )
    return path


def _file(text: str, stated: str | None, must_exist: bool) -> Located:
    """A file that has content is known by it, and any other by what its URL has `stated` or by its name."""
    path = _path(text, must_exist)
    named = stated or _by_name(path)
    with explained(f"Cannot open {path}"):
        if path.is_dir() or not path.exists() or not path.stat().st_size:
            return Located(named, path)
        kind = _by_content(path)
    if kind is None and named == "csv":  # Text has no signature.
        kind = named
    return Located(kind, path)


def _by_name(path: Path) -> str | None:
    for kind, suffixes in _SUFFIXES.items():
        if path.name.lower().endswith(suffixes):
            return kind
    return None


def _by_content(path: Path) -> str | None:
    if is_sqlite(path):
        return "sqlite"
    with path.open("rb") as file:
        head = file.read(12)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.endswith(b"DUCK"):
        return "duckdb"
    return None
