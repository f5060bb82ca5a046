"""A column as something to reconstruct."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_numbers, as_text
from reldl.features.aggregates.features import LARGEST
from reldl.features.encoding.columns import Category
from reldl.utils.jit import Array

_FLAGS = 12


@dataclass(frozen=True)
class Cells:
    source: pl.Series
    labels: Array
    """For each row, its number or the index of its class; NaN if it has none."""
    classes: pl.Series | None
    """A category's commonest values, the commonest first. All others share the next index."""

    @classmethod
    def numbers(cls, source: pl.Series) -> Self:
        return cls(source, as_numbers(source).clip(-LARGEST, LARGEST), None)

    @classmethod
    def categories(cls, source: pl.Series, seen: Array, most: int) -> Self:
        """The classes are the `most` commonest in the rows `seen`."""
        text, values = as_text(source), Category.fit(source.gather(seen)).values[:most]
        (codes,) = Category(values, []).encode(source)
        labels = np.where(text.is_null().to_numpy(), np.nan, np.where(codes < 0, len(values), codes))
        found, firsts = np.unique(codes, return_index=True)
        return cls(source, labels, source.gather(firsts[found >= 0]))

    @property
    def name(self) -> str:
        return self.source.name

    def known(self, rows: Array) -> Array:
        return rows[~np.isnan(self.labels[rows])]

    def measures(self) -> list[Array]:
        """What is worth averaging over other rows: the labels, and a flag for each of the commonest classes."""
        flagged = range(0 if self.classes is None else min(len(self.classes), _FLAGS))
        flags = (np.where(np.isnan(self.labels), np.nan, self.labels == x) for x in flagged)
        return [x.astype(np.float32) for x in (self.labels, *flags)]

    def values(self, labels: Array) -> pl.Series:
        """Labels in the column's own type."""
        if self.classes is not None:
            return self.classes.gather(labels.astype(np.int64))
        dtype = self.source.dtype
        if dtype == pl.Duration:
            return pl.Series(labels * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")).cast(dtype)
        return pl.Series(labels if dtype.is_float() or dtype.is_decimal() else labels.round()).cast(dtype)
