"""Scores into a table of a DuckDB file."""

from pathlib import Path

from reldl_connectors.connector import MARKER
from reldl_connectors.engines.duckdb import columns_of, connect_to, full_name
from reldl_connectors.sql import quote
from reldl_connectors.writers.rules import check_columns, not_ours
from reldl_connectors.writers.scores import Scores

_COMMENT = """
    SELECT coalesce(table_comment, '') FROM information_schema.tables
    WHERE table_catalog = current_database() AND lower(table_schema) = lower(?) AND lower(table_name) = lower(?)"""


def write_duckdb(scores: Scores, path: Path, namespace: str | None, name: str) -> None:
    what = f"Table {name!r} of {path}"
    with connect_to(path, read_only=False) as session:
        table, new = full_name(session, namespace, name), quote("temp", "main", MARKER)
        session.register(MARKER, scores.empty.to_arrow())
        session.begin()
        if found := session.sql(_COMMENT, params=[namespace or "main", name]).fetchall():
            if MARKER not in found[0][0]:
                raise not_ours(what)
            check_columns(columns_of(session, table), scores.empty, what)
        else:
            session.execute(f"CREATE TABLE {table} AS FROM {new} LIMIT 0")
            session.execute(f"COMMENT ON TABLE {table} IS '{MARKER}'")
        session.register(MARKER, scores.cutoffs().to_frame().to_arrow())
        session.execute(f"DELETE FROM {table} WHERE cutoff IN (SELECT cutoff FROM {new})")
        for batch in scores:
            session.register(MARKER, batch.to_arrow())
            session.execute(f"INSERT INTO {table} BY NAME FROM {new}")
        session.commit()
