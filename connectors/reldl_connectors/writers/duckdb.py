"""Scores in a table of a DuckDB file."""

import threading
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyRelation

from reldl_connectors.connector import MARKER
from reldl_connectors.engines.duckdb import connect_to, full_name
from reldl_connectors.scores import Scores
from reldl_connectors.sink import TableSink
from reldl_connectors.sql import quote
from reldl_connectors.writers.rules import (
    check_distinct_without_case,
    check_no_rounding,
    matching_columns,
    not_ours,
)

_COMMENT = """
    SELECT coalesce(table_comment, '') FROM information_schema.tables
    WHERE table_catalog = current_database() AND lower(table_schema) = lower(?) AND lower(table_name) = lower(?)"""
# DuckDB keeps other processes out, but two threads would each find nothing to delete, and then both insert.
_ONE_WRITER = threading.Lock()


class DuckDBSink(TableSink):
    """The mark is the table's comment."""

    def __init__(self, path: Path, table: str | None, namespace: str | None) -> None:
        super().__init__(str(path), table, namespace)
        self._path = path

    def write(self, scores: Scores) -> None:
        what = f"Table {self.table!r} of {self._path}"
        check_distinct_without_case(scores.empty.columns, what)
        if not self._path.exists():
            matching_columns(scores, None, what)  # Connecting makes the file.
        with _ONE_WRITER, connect_to(self._path, read_only=False) as session:
            table = full_name(session, self.namespace, self.table)
            new = quote("temp", "main", MARKER)
            # A column without any value becomes text, as in other engines, so that later writes can fill it.
            session.register(MARKER, scores.empty.cast({pl.Null: pl.String}).to_arrow())
            session.begin()
            comments = session.sql(_COMMENT, params=[self.namespace or "main", self.table]).fetchall()
            if not comments:
                session.execute(f"CREATE TABLE {table} AS FROM {new} LIMIT 0")
                session.execute(f"COMMENT ON TABLE {table} IS '{MARKER}'")
            elif MARKER not in comments[0][0]:
                raise not_ours(what)
            stored = _as_polars(session.sql(f"FROM {table} LIMIT 0")).schema
            matching = matching_columns(scores, stored, what)
            check_no_rounding(scores, stored, what)
            tests = [
                f"stored.{quote(column)} IS NOT DISTINCT FROM given.{quote(column)}" for column in matching
            ]
            for values in scores.values_of(matching):
                session.register(MARKER, values.to_arrow())
                session.execute(
                    f"DELETE FROM {table} AS stored USING {new} AS given WHERE {' AND '.join(tests)}"
                )
            for batch in scores:
                session.register(MARKER, batch.to_arrow())
                session.execute(f"INSERT INTO {table} BY NAME FROM {new}")
            session.commit()

    def read(self) -> pl.DataFrame:
        with connect_to(self._path, read_only=True) as session:
            return _as_polars(session.sql(f"FROM {full_name(session, self.namespace, self.table)}"))


def _as_polars(rows: DuckDBPyRelation) -> pl.DataFrame:
    """Intervals come as text, since Polars panics at them."""
    columns = []
    for name, sql_type in zip(map(quote, rows.columns), rows.types, strict=True):
        columns.append(f"{name}::VARCHAR AS {name}" if sql_type.id == "interval" else name)
    return pl.DataFrame(rows.project(", ".join(columns)))
