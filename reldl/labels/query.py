"""Task SQL, run where it can read the snapshot and nothing else."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import duckdb
import polars as pl

from reldl.errors import Error, unknown
from reldl.times import to_datetime

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


class Runner(Protocol):
    def __call__(self, cutoff: int, until: int) -> pl.DataFrame: ...


class Query:
    """One SELECT statement in DuckDB's dialect, whose only parameters are `$cutoff` and `$until`."""

    def __init__(self, sql: str) -> None:
        self.sql = sql
        with duckdb.connect(config=_SEALED) as connection:
            try:
                statements = connection.extract_statements(sql)
            except duckdb.Error as error:
                raise Error(
                    f"The task's SQL does not parse. Write it in DuckDB's dialect.\n{error}"
                ) from None
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise Error(
                    "The task's SQL must be exactly one SELECT statement. Use WITH for earlier steps."
                )
            self.parameters = set(statements[0].named_parameters)
            (tree,) = connection.sql("SELECT json_serialize_sql(?)", params=[sql]).fetchall()[0]
        for name in sorted(self.parameters - {"cutoff", "until"}):
            raise unknown("parameter", f"${name}", ["$cutoff", "$until"], "the task's SQL")
        self._tree = list(_objects(json.loads(tree)))

    def tables(self, known: Mapping[str, object]) -> list[str]:
        """Which of the `known` tables the query reads."""
        spelt = {name.lower(): name for name in known}
        steps = {
            step["key"].lower() for node in self._tree for step in node.get("cte_map", {}).get("map", [])
        }
        found = set()
        for node in self._tree:
            if node.get("type") == "BASE_TABLE":
                name = ".".join(filter(None, (node["schema_name"], node["table_name"]))).removeprefix("main.")
                if name.lower() in spelt:
                    found.add(spelt[name.lower()])
                elif name.lower() not in steps:
                    raise unknown("table", name, known, "the task's SQL")
        return sorted(found)

    def may_read(self, column: str) -> bool:
        """Whether the query names the column, or takes columns without naming them."""
        named = {node["column_names"][-1].lower() for node in self._tree if node.get("type") == "COLUMN_REF"}
        named |= {name.lower() for node in self._tree for name in node.get("using_columns", ())}
        tables = [node for node in self._tree if node.get("type") == "BASE_TABLE"]
        whole_rows = any(
            named & {x["alias"].lower(), x["table_name"].lower()} or x["column_name_alias"] for x in tables
        )
        unnamed = any(node.get("type") in ("STAR", "POSITIONAL_REFERENCE") for node in self._tree)
        return column.lower() in named or whole_rows or unnamed

    @contextmanager
    def on(self, frames: Mapping[str, pl.DataFrame]) -> Iterator[Runner]:
        """Load the frames, and give a function that runs the query on them for one window."""

        def run(cutoff: int, until: int) -> pl.DataFrame:
            window = {"cutoff": to_datetime(cutoff), "until": to_datetime(until)}
            try:
                return pl.DataFrame(
                    connection.sql(self.sql, params={x: window[x] for x in self.parameters}).pl()
                )
            except duckdb.Error as error:
                raise Error(f"The task's SQL failed. Correct it as DuckDB says:\n{error}") from None

        with duckdb.connect(config=_SEALED) as connection:
            for name, frame in frames.items():
                _load(connection, name, frame)
            # A read-only transaction also stops the writes that a SELECT can hide in a WITH.
            for statement in ("SET TimeZone = 'UTC'", "SET lock_configuration = true", "BEGIN READ ONLY"):
                connection.sql(statement)
            yield run


def _load(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame) -> None:
    connection.register("reldl incoming", frame.to_arrow())
    connection.sql(f'CREATE TABLE {_quoted(name)} AS FROM "reldl incoming"')
    connection.unregister("reldl incoming")
    namespace, _, table = name.partition(".")
    if namespace and table and namespace.lower() not in ("temp", "system", "memory"):
        connection.sql(f"CREATE SCHEMA IF NOT EXISTS {_quoted(namespace)}")
        connection.sql(f"CREATE VIEW {_quoted(namespace)}.{_quoted(table)} AS FROM main.{_quoted(name)}")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _objects(tree: object) -> Iterator[dict[str, Any]]:
    """Every object in a JSON tree."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _objects(branch)
