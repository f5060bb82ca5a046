"""Scores back into a database or a file."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from reldl.data.snapshot.copy import source_errors
from reldl.utils.processes import check_process
from reldl_connectors import write_scores
from reldl_connectors.locating import Location

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


def write(
    frame: "pl.DataFrame | pd.DataFrame | Iterable[pl.DataFrame | pd.DataFrame]",
    destination: Location,
    table: str | None = None,
    *,
    namespace: str | None = None,
    replace: Literal["rows", "cutoffs"] = "rows",
) -> None:
    """Store scores, all or nothing, in place of earlier ones with the same key and cutoff.

    Args:
        frame: What `model.predict` returned, with any further columns, as a Polars, pandas or Arrow frame;
            or several such frames, as from `model.predict_batches`, of which one at a time is held in memory.
        destination: A URL or an Engine of PostgreSQL, MySQL, MariaDB, SQLite or DuckDB, or the path of a
            SQLite, DuckDB, Parquet or CSV file. `reldl_connectors.register_sink` adds other URLs.
        table: The table's name, taken literally. Parquet and CSV need none.
        namespace: The schema that holds the table, if it is not the default one.
        replace: "rows" replaces the stored rows with the same key and cutoff. The key is the columns before
            `cutoff`, and `step` if there is one. "cutoffs" drops all stored rows of these cutoffs.

    A table or a file that reldl did not create is never changed, and one that it did is never an input.

    Examples:
        >>> url = reldl.synthetic.write_shop("shop.db", 50)
        >>> reldl.write(scores, url, "churn_scores")
        >>> "churn_scores" in reldl.connect(url).schema.tables
        False
        >>> reldl.write(scores, "scores.parquet")
        >>> pl.read_parquet("scores.parquet").columns == scores.columns
        True
    """
    check_process()
    with source_errors():
        write_scores(frame, destination, table, namespace=namespace, replace=replace)
