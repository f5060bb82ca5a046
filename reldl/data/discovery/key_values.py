"""What a column's values say about where they come from."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.arrays import slices
from reldl.data.snapshot.keys import exact, repeated

_PLACEHOLDERS = (0, -1)
_FIRST_ROWS = 1000
_FEWEST_COLLISIONS = 3
"""Where chance would make so many rows equal, it makes none equal only one time in twenty."""


def can_be_key(column: pl.Series) -> bool:
    dtype = exact(column.head(_FIRST_ROWS)).dtype
    if dtype.is_integer():
        return exact(column).dtype.is_integer()
    return dtype in (pl.String, pl.Binary, pl.Null)


def is_unique(column: pl.Series) -> bool:
    """Whether no value occurs twice. The first rows settle it for most columns."""
    if len(column) > _FIRST_ROWS and not is_unique(column.head(_FIRST_ROWS)):
        return False
    return repeated(column.to_frame()).is_empty()


def is_composite_key(pair: pl.DataFrame) -> bool:
    """Whether two columns are unique together, though unrelated ones that repeat as these do would not be."""
    if any(column.has_nulls() for column in pair) or not repeated(pair.head(_FIRST_ROWS)).is_empty():
        return False
    first, second = map(_equal_pairs, pair)
    all_pairs = pair.height * (pair.height - 1) / 2
    return first * second > _FEWEST_COLLISIONS * all_pairs and repeated(pair).is_empty()


def _equal_pairs(column: pl.Series) -> float:
    """How many pairs of rows have the same value."""
    counts = column.unique_counts().cast(pl.Float64)
    return float((counts * (counts - 1)).sum()) / 2


class Values:
    """A column's distinct values as sorted integers: whole numbers as they are, all else hashed."""

    def __init__(self, column: pl.Series) -> None:
        parts = [_codes(column[rows]) for rows in slices(len(column))]
        self.numeric = all(numeric for _, numeric in parts)
        # Each part is let go as it is taken, so that sorting has the memory.
        self.codes = _distinct(np.concatenate([parts.pop(0)[0] for _ in range(len(parts))]))
        self.count = len(self.codes)
        self.repeats = self.count < column.count()
        self.largest = int(self.codes[-1]) if self.count else 0

    @cached_property
    def is_dense(self) -> bool:
        return self.numeric and self.count > 0 and self.largest - int(self.codes[0]) < self.count

    @cached_property
    def few(self) -> NDArray[np.int64]:
        """Up to eight codes, evenly spaced, for a first look."""
        return self.codes[:: max(self.count // 8, 1)][-8:]

    @cached_property
    def quartiles(self) -> NDArray[np.int64]:
        return self.codes[np.arange(1, 4) * self.count // 4]

    def holds(self, codes: NDArray[np.int64]) -> NDArray[np.bool_]:
        if not self.count:
            return np.zeros(len(codes), np.bool_)
        if self.is_dense:
            return (codes >= int(self.codes[0])) & (codes <= self.largest)
        is_held: NDArray[np.bool_] = self.codes.take(self.codes.searchsorted(codes), mode="clip") == codes
        return is_held

    def share_in(self, keys: "Values") -> float:
        """The share of these values that are among the keys, not counting a 0 or -1 that means "none"."""
        is_held = keys.holds(self.codes)
        held = np.count_nonzero(is_held)
        if not held:
            return 0.0
        return float(held / np.count_nonzero(is_held | ~np.isin(self.codes, _PLACEHOLDERS)))

    def chance_in(self, keys: "Values") -> float:
        """How likely unrelated values would be to fall among the keys as these do."""
        if not self.numeric:
            return float(0.1 ** min(self.count, 30))
        # Small counts fall within any serial key, but then so do their neighbours.
        neighbours = keys.holds(np.concatenate([self.codes - 1, self.codes + 1]))
        density = (neighbours.sum() + 1) / (len(neighbours) + 2)
        return float(density**self.count) if density < 0.8 else 1.0

    def chance_of_reach(self, keys: "Values") -> float:
        """How likely unrelated serial numbers would be to end as near the last key as these do."""
        beyond = keys.count - int(keys.codes.searchsorted(self.largest, side="right"))
        return (beyond + 1) / keys.count


def _codes(column: pl.Series) -> tuple[NDArray[np.int64], bool]:
    """The distinct codes, and whether all are the values themselves."""
    values = column.drop_nulls()
    if not values.dtype.is_integer():
        # Dropping repeats first saves work only if there are some.
        first = values.head(_FIRST_ROWS)
        values = exact(values if first.n_unique() == len(first) else values.unique()).drop_nulls()
    numbers = values.cast(pl.Int64, strict=False) if values.dtype != pl.Binary else None
    if values.dtype == pl.Binary:
        values = values.bin.encode("hex")
    elif values.dtype == pl.String and numbers is not None and numbers.count():
        numbers = numbers.set(numbers.cast(pl.String).ne_missing(values), None)  # 007 is not 7.
    if numbers is not None and not numbers.has_nulls():
        return _distinct(numbers.to_numpy().copy()), True
    hashes = values.cast(pl.String).hash().reinterpret(signed=True)
    codes = hashes if numbers is None else numbers.fill_null(hashes)
    return _distinct(codes.to_numpy().copy()), False


def _distinct(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each code once, in order. It sorts in place."""
    rising = codes[1:] > codes[:-1]
    if not rising.all():
        codes.sort()
        rising = codes[1:] > codes[:-1]
    return codes if rising.all() else codes[np.append(True, rising)]


def at_most(values: pl.Series, count: int) -> pl.Series:
    """Those with the least hashes, which are a sample that does not depend on the order of the rows."""
    if len(values) <= count:
        return values
    return values.to_frame("value").bottom_k(count, by=pl.col("value").hash())["value"]


def share_true(matches: pl.Series) -> float:
    return int(matches.sum()) / len(matches)
