"""What the user passed, as a path, a URL or an Engine."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import quote

from reldl_connectors.errors import ConnectorError, explained

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

Location: TypeAlias = "str | os.PathLike[str] | URL | Engine"

_SUFFIXES = {
    "csv": (".csv", ".tsv", ".csv.gz", ".tsv.gz"),
    "duckdb": (".duckdb", ".ddb"),
    "parquet": (".parquet", ".pq"),
    "sqlite": (".sqlite", ".sqlite3", ".db"),
}
_MAY_HOLD_PASSWORD = re.compile(r"(?i)(password|pwd)\s*=|\w\w:.*@")


def locate(given: Location, *, must_exist: bool) -> "tuple[str | None, Path | URL | Engine]":
    """The engine or the format, where that can be told, and the place."""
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
    family, url = urls.family(database), urls.url_of(database)
    if family not in ("sqlite", "duckdb"):
        return family, database
    file = (url.database or "").removeprefix("file:")
    in_memory = file in ("", ":memory:") or url.query.get("mode") == "memory"
    if isinstance(database, Engine) and family == "sqlite":
        if not in_memory:
            _path(file, must_exist)  # The Engine would create a missing file.
        return family, database
    if in_memory or url.host:
        raise ConnectorError(f"The URL names no file. Write {family}:///relative or {family}:////absolute.")
    return _file(file, family, must_exist)


def _path(text: str, must_exist: bool) -> Path:
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path.expanduser raises on ~typo)
    if text and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return path
    if not text or _MAY_HOLD_PASSWORD.search(text):
        raise ConnectorError(
            "That is neither a file nor a URL such as postgresql://user:password@host/database."
        )
    if must_exist or not path.parent.is_dir():
        raise ConnectorError(
            f"There is no file or folder at {path if must_exist else path.parent}. Check the path."
        )
    return path


def _file(text: str, stated: str | None, must_exist: bool) -> tuple[str | None, Path]:
    """A file that has content is known by it, and any other by its URL or its name."""
    path = _path(text, must_exist)
    named = stated or next((x for x, ends in _SUFFIXES.items() if path.name.lower().endswith(ends)), None)
    with explained(f"Cannot open {path}"):
        if path.is_dir() or not path.exists() or not path.stat().st_size:
            return named, path
        return _by_content(path) or (named if named == "csv" else None), path


def _by_content(path: Path) -> str | None:
    if is_sqlite(path):
        return "sqlite"
    with path.open("rb") as file:
        head = file.read(12)
    return "parquet" if head.startswith(b"PAR1") else "duckdb" if head.endswith(b"DUCK") else None


def sqlite_uri(path: PurePath) -> str:
    """The URI by which SQLite opens an absolute path. Options can follow it, after a question mark."""
    # SQLite refuses a host, which is where `Path.as_uri` puts the server of a Windows share.
    steps = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{steps}" if steps.startswith("/") else f"file:///{steps}"


def is_sqlite(path: Path) -> bool:
    """Asks SQLite: closing a file opened any other way would drop this process's locks on it."""
    with closing(sqlite3.connect(f"{sqlite_uri(path.absolute())}?mode=ro&immutable=1", uri=True)) as probe:
        try:
            probe.execute("PRAGMA schema_version")
        except sqlite3.DatabaseError as error:
            return error.sqlite_errorcode != sqlite3.SQLITE_NOTADB
    return path.stat().st_size > 1  # SQLite takes a file of one byte for an empty database.
