"""From what the user passes to the writer that stores the scores, or reads them back."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.locating import Location, locate
from reldl_connectors.passwords import holds_password

if TYPE_CHECKING:
    import polars as pl
    from sqlalchemy import URL, Engine

    from reldl_connectors.writers.scores import Replace

_FILES = ("csv", "parquet")


def write_scores(
    scores: Any,
    destination: Location,
    table: str | None = None,
    *,
    namespace: str | None = None,
    replace: "Replace" = "rows",
) -> None:
    """Store a frame, or several, in a table or a file of reldl's own.

    They take the place of the stored "rows" with the same key and cutoff, or of all rows of their "cutoffs".
    """
    from reldl_connectors.writers.scores import gathered

    if not isinstance(replace, str) or replace not in ("rows", "cutoffs"):
        raise ConnectorError(f'`replace` is {replace!r}. Give "rows" or "cutoffs".')
    kind, place = _locate(destination, table, namespace, must_exist=False)
    with gathered(scores, replace) as batches:
        if isinstance(place, Path) and kind in _FILES:
            from reldl_connectors.writers.files import write_csv, write_parquet

            write = write_csv if kind == "csv" else write_parquet
            with explained(f"Cannot write {place}"):
                write(batches, place)
        elif isinstance(place, Path) and kind == "duckdb":
            from reldl_connectors.writers.duckdb import write_duckdb

            with explained(f"Cannot write table {table!r} of {place}"):
                write_duckdb(batches, place, namespace, str(table))
        else:
            from reldl_connectors import urls
            from reldl_connectors.writers.alchemy import write_table

            database = _as_database(place)
            with explained(
                f"Cannot write table {table!r} of {urls.display(database)}", urls.secrets(database)
            ):
                write_table(batches, database, namespace, str(table))


def read_scores(
    source: Location, table: str | None = None, *, namespace: str | None = None
) -> "pl.DataFrame":
    """The rows that `write_scores` stored. What the place has no type for comes back as text."""
    kind, place = _locate(source, table, namespace, must_exist=True)
    if isinstance(place, Path) and kind in _FILES:
        from reldl_connectors.writers.files import read_csv, read_parquet

        with explained(f"Cannot read {place}"):
            return read_csv(place) if kind == "csv" else read_parquet(place)
    if isinstance(place, Path) and kind == "duckdb":
        from reldl_connectors.writers.duckdb import read_duckdb

        with explained(f"Cannot read table {table!r} of {place}"):
            return read_duckdb(place, namespace, str(table))
    from reldl_connectors import urls
    from reldl_connectors.writers.alchemy import read_table

    database = _as_database(place)
    with explained(f"Cannot read table {table!r} of {urls.display(database)}", urls.secrets(database)):
        return read_table(database, namespace, str(table))


def _locate(
    location: Location, table: object, namespace: object, *, must_exist: bool
) -> "tuple[str | None, Path | URL | Engine]":
    """As `locate`, for a place that can hold scores."""
    kind, place = locate(location, must_exist=must_exist)
    if isinstance(place, Path) and (place.is_dir() or kind not in (*_FILES, "sqlite", "duckdb")):
        raise ConnectorError(
            f"{place} is no place for scores. Name a SQLite, DuckDB, Parquet or CSV file; "
            "a new one must end in .sqlite, .db, .duckdb, .parquet or .csv."
        )
    if kind in _FILES:
        return kind, place
    if not isinstance(table, str) or not table or holds_password(table):
        raise ConnectorError(
            "Name the table of scores, as in write(scores, url, 'churn_scores'), or with --table."
        )
    if namespace is not None and (not isinstance(namespace, str) or holds_password(namespace)):
        raise ConnectorError(f"`namespace` is {namespace!r}. Give the name of a schema.")
    return kind, place


def _as_database(place: "Path | URL | Engine") -> "URL | Engine":
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(place)) if isinstance(place, Path) else place
