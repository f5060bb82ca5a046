"""From what the user passes to the writer that stores the scores."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.locating import Location, locate

if TYPE_CHECKING:
    import polars as pl
    from sqlalchemy import URL, Engine

    from reldl_connectors.writers.scores import Scores


def write_scores(
    scores: "pl.DataFrame | Iterable[pl.DataFrame]",
    destination: Location,
    table: str | None = None,
    *,
    namespace: str | None = None,
) -> None:
    """Store the rows in a table or a file of reldl's own, in place of those with the same `cutoff`."""
    from reldl_connectors.writers.scores import gathered

    kind, place = locate(destination, must_exist=False)
    if isinstance(place, Path) and (kind is None or place.is_dir()):
        raise ConnectorError(
            f"Cannot write scores to {place}. Name a SQLite, DuckDB, Parquet or CSV file; "
            "a new one must end in .sqlite, .db, .duckdb, .parquet or .csv."
        )
    if isinstance(place, Path) and kind in ("csv", "parquet"):
        from reldl_connectors.writers.files import write_csv, write_parquet

        with gathered(scores) as batches, explained(f"Cannot write {place}"):
            (write_csv if kind == "csv" else write_parquet)(batches, place)
    elif not isinstance(table, str) or not table:
        raise ConnectorError("Name the table to write to, as in write(scores, url, 'churn_scores').")
    elif isinstance(place, Path) and kind == "duckdb":
        from reldl_connectors.writers.duckdb import write_duckdb

        with gathered(scores) as batches, explained(f"Cannot write table {table!r} of {place}"):
            write_duckdb(batches, place, namespace, table)
    else:
        with gathered(scores) as batches:
            _write_through_sqlalchemy(batches, place, namespace, table)


def _write_through_sqlalchemy(
    scores: "Scores", place: "Path | URL | Engine", namespace: str | None, table: str
) -> None:
    from sqlalchemy import URL

    from reldl_connectors import urls
    from reldl_connectors.writers.alchemy import write_table

    database = URL.create("sqlite", database=str(place)) if isinstance(place, Path) else place
    with explained(f"Cannot write table {table!r} of {urls.display(database)}", urls.secrets(database)):
        write_table(scores, database, namespace, table)
