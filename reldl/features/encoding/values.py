"""The values of a category that are worth telling apart."""

import polars as pl

from reldl.data.snapshot.cells import as_text


def commonest(cells: pl.Series, most: int) -> pl.DataFrame:
    """The `most` frequent cells, each as a text `value` with its `count`. Ties go by the value, not by storage."""
    counted = as_text(cells).drop_nulls().rename("value").value_counts()
    return counted.sort("count", "value", descending=[True, False]).head(most)
