"""One way to set up and to read back every kind of source."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from reldl_connectors import Selection, Source, concat, open_source

ENGINES = ["sqlite", "duckdb", "postgresql", "mariadb"]


class OtherDialect(SQLiteDialect_pysqlite):
    """Stands for an engine that has no connector of its own."""

    name = "other"
    supports_statement_cache = True


registry.impls["other"] = lambda: OtherDialect


@dataclass
class Database:
    kind: str
    source: Any
    run: Callable[..., list[tuple[Any, ...]]]
    """Commits statements in standard SQL and returns the last one's rows."""


def create(kind: str, request: pytest.FixtureRequest, folder: Path) -> Database:
    """An empty database. With a kind such as "postgresql engine", its source is an Engine."""
    engine = kind.split()[0]
    if engine in ("postgresql", "mariadb"):
        server = request.getfixturevalue(f"{engine}_server")
        name = server.create_database()
        standard = ["SET sql_mode = 'ANSI_QUOTES', time_zone = '+00:00'"] if engine == "mariadb" else []
        source = server.url(name) if kind == engine else server.engine(name)
        return Database(kind, source, lambda *statements: server.run(name, *standard, *statements))
    path = folder / "shop.data"

    def run(*statements: str) -> list[tuple[Any, ...]]:
        connection = (
            duckdb.connect(path) if engine == "duckdb" else sqlite3.connect(path, isolation_level=None)
        )
        with closing(connection):
            return [connection.execute(statement).fetchall() for statement in statements][-1]

    return Database(kind, f"{engine}:///{path}", run)


def copy(source: Source, selections: list[Selection] | None = None) -> dict[str, pl.DataFrame]:
    if selections is None:
        selections = [
            Selection(name, tuple(table.columns)) for name, table in source.catalog().tables.items()
        ]
    batches = defaultdict(list)
    for name, batch in source.read(selections):
        batches[name].append(batch)
    return {name: pl.DataFrame(concat(parts)) for name, parts in batches.items()}


def load(source: Any, **options: Any) -> dict[str, pl.DataFrame]:
    return copy(open_source(source, **options))


def values(frame: pl.DataFrame) -> dict[str, list[Any]]:
    return frame.to_dict(as_series=False)
