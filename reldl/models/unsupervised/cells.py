"""A column as something to reconstruct."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_numbers, as_text
from reldl.features.aggregates.features import LARGEST
from reldl.features.encoding.columns import Category
from reldl.utils.jit import Array

_MOST_FLAGS = 12


@dataclass(frozen=True)
class Cells:
    """A column of numbers or categories, as the labels that a model is to learn."""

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
        values = Category.fit(source.gather(seen)).values[:most]
        (codes,) = Category(values, []).encode(source)
        labels = np.where(codes < 0, len(values), codes).astype(np.float64)
        labels[as_text(source).is_null().to_numpy()] = np.nan
        distinct_codes, first_rows = np.unique(codes, return_index=True)
        return cls(source, labels, source.gather(first_rows[distinct_codes >= 0]))

    @property
    def name(self) -> str:
        return self.source.name

    def known(self, rows: Array) -> Array:
        """Those of the rows that have a value."""
        return rows[~np.isnan(self.labels[rows])]

    def measures(self) -> list[Array]:
        """What is worth averaging over other rows: the labels, and a flag for each of the commonest classes."""
        measures = [self.labels.astype(np.float32)]
        if self.classes is not None:
            is_missing = np.isnan(self.labels)
            for code in range(min(len(self.classes), _MOST_FLAGS)):
                measures.append(np.where(is_missing, np.nan, self.labels == code).astype(np.float32))
        return measures

    def values(self, labels: Array) -> pl.Series:
        """Labels in the column's own type."""
        if self.classes is not None:
            return self.classes.gather(labels.astype(np.int64))
        dtype = self.source.dtype
        if dtype == pl.Duration:
            return pl.Series(labels * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")).cast(dtype)
        return pl.Series(labels if dtype.is_float() or dtype.is_decimal() else labels.round()).cast(dtype)
