"""Reading back what `predict` stored. `connect` cannot, since scores are never an input."""

from pathlib import Path

import duckdb
import polars as pl
import sqlalchemy as sa

from reldl.errors import Error
from reldl.snapshot.copy import source_errors
from reldl_connectors import urls
from reldl_connectors.errors import explained
from reldl_connectors.locating import locate


def read_scores(location: str, table: str | None, namespace: str | None) -> pl.DataFrame:
    with source_errors():
        kind, place = locate(location, must_exist=True)
        if kind == "parquet":
            with explained(f"Cannot read {place}"):
                return pl.read_parquet(str(place), glob=False)
        if kind == "csv":
            # As text, so that a key such as 007 stays one.
            with explained(f"Cannot read {place}"):
                return pl.read_csv(str(place), infer_schema=False, glob=False)
        if kind is None or not table:
            raise Error("Give --scores a Parquet or CSV file, or a database together with --table.")
        query = sa.select(sa.text("*")).select_from(
            sa.table(sa.quoted_name(table, True), schema=namespace and sa.quoted_name(namespace, True))
        )
        if kind == "duckdb":
            with explained(f"Cannot read {place}"), duckdb.connect(str(place), read_only=True) as file:
                return pl.DataFrame(file.sql(str(query)))
        database = sa.URL.create("sqlite", database=str(place)) if isinstance(place, Path) else place
        failure = f"Cannot read table {table!r} of {urls.display(database)}"
        with explained(failure, urls.secrets(database)), urls.engine_for(database).connect() as connection:
            return pl.read_database(query, connection, infer_schema_length=None)
