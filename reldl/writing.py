"""Scores back into a database or a file."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from reldl.snapshot.copy import source_errors
from reldl_connectors import write_scores
from reldl_connectors.locating import Location

if TYPE_CHECKING:
    import polars as pl


def write(
    frame: "pl.DataFrame | Iterable[pl.DataFrame]",
    destination: Location,
    table: str | None = None,
    *,
    namespace: str | None = None,
) -> None:
    """Store scores, all or nothing, in place of earlier ones with the same cutoffs.

    Args:
        frame: What `model.predict` returned, with any further columns; or several such frames, as
            from `model.predict_batches`, of which one at a time is held in memory.
        destination: A URL or an Engine of PostgreSQL, MySQL, MariaDB, SQLite or DuckDB, or the path of a
            SQLite, DuckDB, Parquet or CSV file.
        table: The table's name, taken literally. Parquet and CSV need none.
        namespace: The schema that holds the table, if it is not the default one.

    A table or a file that reldl did not create is never changed, and one that it did is never an input.
    """
    with source_errors():
        write_scores(frame, destination, table, namespace=namespace)
