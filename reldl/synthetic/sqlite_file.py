"""The shop as a SQLite file with its keys declared."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl


def write_sqlite(file: Path, tables: dict[str, pl.DataFrame], schema: dict[str, dict[str, Any]]) -> None:
    with closing(sqlite3.connect(file)) as connection, connection:
        for name, frame in tables.items():
            columns = ", ".join(_declaration(schema[name], column) for column in frame)
            connection.execute(f"CREATE TABLE {name} ({columns})")
            rows = frame.with_columns(pl.selectors.datetime().dt.to_string("%F %T")).iter_rows()
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", rows)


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
