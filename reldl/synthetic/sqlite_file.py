"""The shop as a SQLite file with its keys declared."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from reldl.utils.errors import Error
from reldl_connectors.atomic import replacing
from reldl_connectors.sqlite_files import sqlite_uri


def ensure_sqlite(file: Path, tables: dict[str, pl.DataFrame], schema: dict[str, dict[str, Any]]) -> None:
    """Write the file, unless it holds these tables already. None is replaced, since users add to it."""
    try:
        with replacing(file, is_ours=lambda _: False) as draft:
            _write(draft, tables, schema)
    except FileExistsError:
        if not _holds(file, tables):
            raise Error(
                f"{file} holds something other than this shop, so it is left alone. "
                "Give a path that is not yet taken, or remove what is there."
            ) from None
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Error(
            f"Cannot create {file}: {cause}. Give a path in a folder that exists and can be written."
        ) from None


def _write(draft: Path, tables: dict[str, pl.DataFrame], schema: dict[str, dict[str, Any]]) -> None:
    with closing(sqlite3.connect(draft)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")  # A draft is never rolled back, only removed.
        for name, frame in tables.items():
            columns = ", ".join(_declaration(schema[name], column) for column in frame)
            connection.execute(f"CREATE TABLE {name} ({columns})")
            connection.executemany(
                f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", _rows(frame)
            )


def _holds(file: Path, tables: dict[str, pl.DataFrame]) -> bool:
    if not file.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{sqlite_uri(file)}?mode=ro", uri=True)) as connection:
            for name, frame in tables.items():
                stored = connection.execute(f"SELECT * FROM {name} LIMIT {frame.height + 1}").fetchall()
                if set(stored) != set(_rows(frame)):
                    return False
    except sqlite3.Error:
        return False
    return True


def _rows(frame: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    return frame.with_columns(pl.selectors.datetime().dt.to_string("%F %T")).iter_rows()


def _declaration(table: dict[str, Any], column: pl.Series) -> str:
    types = {
        pl.Int64: "INTEGER",
        pl.Float64: "REAL",
        pl.String: "TEXT",
        pl.Boolean: "BOOLEAN",
        pl.Datetime: "TIMESTAMP",
    }
    words = [column.name, types[column.dtype.base_type()]]
    if column.name == table["primary_key"]:
        words.append("PRIMARY KEY")
    if column.name in table["foreign_keys"]:
        words.append(f"REFERENCES {table['foreign_keys'][column.name]}")
    return " ".join(words)
