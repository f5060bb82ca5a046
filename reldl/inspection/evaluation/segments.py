"""Groups of entities to report metrics for."""

import numpy as np
import polars as pl

from reldl.utils.errors import Error

_MOST_NUMBERS = 20
_MOST_VALUES = 200
_BANDS = 5


def segments(cells: pl.Series) -> pl.Series:
    """The cells themselves; or, of many numbers or times, the least in each one's fifth."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    count = cells.n_unique()
    if count > _MOST_NUMBERS and (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        ordered = cells.drop_nulls().sort()
        starts = ordered.gather(np.arange(_BANDS) * len(ordered) // _BANDS).unique(maintain_order=True)
        bands = starts.search_sorted(cells.fill_null(starts[0]), "right") - 1
        return starts.gather(bands.set(cells.is_null(), None)).alias(f"{cells.name} from")
    if count > _MOST_VALUES or cells.dtype.is_nested():
        raise Error(
            f"Column {cells.name!r} holds {count:,} different {cells.dtype} values. As `by`, name a number, "
            f"a time, or a category of up to {_MOST_VALUES} values."
        )
    return cells
