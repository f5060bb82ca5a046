"""From what the user passes to the writer that stores the scores."""

from pathlib import Path
from typing import TYPE_CHECKING

from reldl_connectors.errors import ConnectorError, explained, listing
from reldl_connectors.locating import Location, locate

if TYPE_CHECKING:
    import polars as pl
    from sqlalchemy import URL, Engine


def write_scores(
    scores: "pl.DataFrame", destination: Location, table: str | None = None, *, namespace: str | None = None
) -> None:
    """Store the rows in a table or a file of reldl's own, in place of those with the same `cutoff`."""
    scores = _checked(scores)
    kind, place = locate(destination, must_exist=False)
    if isinstance(place, Path) and (kind is None or place.is_dir()):
        raise ConnectorError(
            f"Cannot write scores to {place}. Name a SQLite, DuckDB, Parquet or CSV file; "
            "a new one must end in .sqlite, .db, .duckdb, .parquet or .csv."
        )
    if isinstance(place, Path) and kind in ("csv", "parquet"):
        from reldl_connectors.writers.files import write_csv, write_parquet

        with explained(f"Cannot write {place}"):
            (write_csv if kind == "csv" else write_parquet)(scores, place)
    elif not isinstance(table, str) or not table:
        raise ConnectorError("Name the table to write to, as in write(scores, url, 'churn_scores').")
    elif isinstance(place, Path) and kind == "duckdb":
        from reldl_connectors.writers.duckdb import write_duckdb

        with explained(f"Cannot write table {table!r} of {place}"):
            write_duckdb(scores, place, namespace, table)
    else:
        _write_through_sqlalchemy(scores, place, namespace, table)


def _write_through_sqlalchemy(
    scores: "pl.DataFrame", place: "Path | URL | Engine", namespace: str | None, table: str
) -> None:
    from sqlalchemy import URL

    from reldl_connectors import urls
    from reldl_connectors.writers.alchemy import write_table

    database = URL.create("sqlite", database=str(place)) if isinstance(place, Path) else place
    with explained(f"Cannot write table {table!r} of {urls.display(database)}", urls.secrets(database)):
        write_table(scores, database, namespace, table)


def _checked(scores: "pl.DataFrame") -> "pl.DataFrame":
    """With cutoffs in naive UTC, and in types that mean the same in every destination."""
    import polars as pl
    import polars.selectors as cs

    if not isinstance(scores, pl.DataFrame):
        raise ConnectorError(
            f"The scores must come first, as a Polars frame; got a {type(scores).__name__}. "
            "Convert a pandas frame with polars.from_pandas."
        )
    if scores.schema.get("cutoff") not in (pl.Datetime, pl.Date) or scores["cutoff"].has_nulls():
        raise ConnectorError(
            "The scores need a time in column 'cutoff' of every row, which says what a rerun replaces. "
            f"Their columns are {listing(scores.columns)}."
        )
    cutoff = pl.col("cutoff")
    if scores.schema["cutoff"] == pl.Datetime:
        cutoff = cutoff.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    with explained("Cannot store the scores"):
        return scores.with_columns(
            cutoff.cast(pl.Datetime("us")),
            cs.float().fill_nan(None),
            (cs.categorical() | cs.enum()).cast(pl.String),
            cs.by_dtype(pl.Int128, pl.UInt128).cast(pl.Decimal(38, 0)),
            cs.array().arr.to_list(),
        )
