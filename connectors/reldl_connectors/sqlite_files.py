"""Naming and recognising SQLite's files, with the standard library alone."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path, PurePath
from urllib.parse import quote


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
