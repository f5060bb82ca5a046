"""Cells as a model reads them, the same whichever storage type an engine chose."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.utils.times import NEVER


def as_numbers(column: pl.Series) -> NDArray[np.float64]:
    """Floats, with NaN for what is missing or infinite. A duration counts seconds."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    numbers = column.cast(pl.Float64).to_numpy()
    # Adding zero turns -0.0 into 0.0.
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)


def as_text(column: pl.Series) -> pl.Series:
    """Strings, in which 1, 1.0 and true are one value."""
    if column.dtype == pl.Boolean:
        column = column.cast(pl.Int8)
    if column.dtype.is_float() or column.dtype.is_decimal():
        return column.cast(pl.Float64).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    return column.cast(pl.String)


def as_items(column: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    """The items of all lists in one series, and the row that each belongs to."""
    lists = column.arr.to_list() if column.dtype == pl.Array else column
    if lists.dtype != pl.List:
        lists = lists.cast(pl.Null).cast(pl.List(pl.Null))
    lengths = lists.list.len().fill_null(0)
    return lists.filter(lengths > 0).explode(), np.repeat(np.arange(len(lists)), lengths.to_numpy())


def time_column(name: str, times: NDArray[np.int64]) -> pl.Series:
    """Instants as naive UTC times, with null for `NEVER`."""
    return pl.Series(name, times).set(pl.Series(times == NEVER), None).cast(pl.Datetime("us"))
