"""Finding rows by key."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

NULL = -1
"""Stands for the row of a key with a missing part."""
ABSENT = -2
"""Stands for the row of a key that the table does not hold."""


def find_rows(keys: pl.DataFrame, table_keys: pl.DataFrame) -> NDArray[np.int64]:
    """The position in `table_keys`, which are unique, of each row of `keys`. Columns pair up in order."""
    pairs = [_comparable(ours, theirs) for ours, theirs in zip(keys, table_keys, strict=True)]
    on = [str(i) for i in range(len(pairs))]
    left, right = (pl.DataFrame(dict(zip(on, side, strict=True))) for side in zip(*pairs, strict=True))
    right = right.with_row_index("row")
    if left.height < right.height // 16:
        # Spares the join a hash table of every key.
        right = right.filter(pl.col("0").is_in(left["0"].implode()))
    found = left.join(right, on=on, how="left", maintain_order="left")
    missing = pl.any_horizontal(pl.col(on).is_null())
    rows = pl.when(missing).then(NULL).otherwise(pl.col("row").cast(pl.Int64).fill_null(ABSENT))
    return found.select(rows).to_series().to_numpy()


def _comparable(ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Bring two key columns to one type without making different keys equal."""
    ours, theirs = exact(ours), exact(theirs)
    if ours.dtype == theirs.dtype:
        return ours, theirs
    common: pl.DataType = pl.String()
    if ours.dtype.is_integer() and theirs.dtype.is_integer():
        common = pl.Int128()
    elif ours.dtype.is_temporal() and theirs.dtype.is_temporal():
        common = pl.Datetime("us")
    elif ours.dtype.is_nested() or theirs.dtype.is_nested() or pl.Binary in (ours.dtype, theirs.dtype):
        return ours.clear(len(ours)).cast(pl.Null).cast(theirs.dtype), theirs
    return ours.cast(common), theirs.cast(common)


def exact(keys: pl.Series) -> pl.Series:
    """Whole numbers as integers: pandas turns an integer column with gaps into floats."""
    if keys.dtype.is_float():
        keys = keys.fill_nan(None)
    if keys.dtype.is_float() or keys.dtype.is_decimal():
        whole = keys.cast(pl.Int128, strict=False)
        if whole.null_count() == keys.null_count() and (keys == keys.floor()).all():
            return whole
    return keys


def distinct_keys(columns: list[pl.Series]) -> pl.Series:
    """Every value in the columns once, in order, in a type that holds them all."""
    filled = [column.unique().drop_nulls() for column in columns if column.count()] or [columns[0].clear()]
    keys = filled[0]
    for column in filled[1:]:
        keys = pl.concat(_comparable(keys, column))
    keys = exact(keys).drop_nulls().unique().sort()
    return keys.cast(pl.Int64) if keys.dtype == pl.Int128 and (keys.abs() < 2**63).all() else keys
