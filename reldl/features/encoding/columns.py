"""One encoding for each kind of column: its statistics, and the tensors that it makes with them.

The statistics are plain numbers and strings, so that a model file can hold them as JSON.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from torch_frame import stype
from torch_frame.data.stats import StatType

from reldl.data.schema import Kind
from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.features.encoding.text import hash_text
from reldl.features.encoding.values import commonest
from reldl.utils.errors import Error
from reldl.utils.jit import Array, kernel
from reldl.utils.magnitudes import binary_scale

Stats = dict[StatType, Any]

_KNOTS = 64
_VOCABULARY = 2048
_TEXT_WIDTH = 64
_STANDARD: Stats = {StatType.MEAN: 0.0, StatType.STD: 1.0, StatType.QUANTILES: [-3.0, -0.67, 0.0, 0.67, 3.0]}


class Encoding:
    """`fit` learns from a column's training rows; `encode` gives one array for each entry of `stats`."""

    stype: ClassVar[stype]

    @classmethod
    def fit(cls, cells: pl.Series) -> Self:
        raise NotImplementedError

    def stats(self, column: str) -> dict[str, Stats]:
        raise NotImplementedError

    def encode(self, cells: pl.Series) -> list[Any]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        raise NotImplementedError


@dataclass(frozen=True)
class Number(Encoding):
    """A number's rank among the training values as a normal score, and a flag if any of them was missing."""

    stype = stype.numerical
    knots: list[float]
    scores: list[float]
    flagged: bool

    @classmethod
    def fit(cls, cells: pl.Series) -> Self:
        numbers = as_numbers(cells)
        known = np.sort(numbers[~np.isnan(numbers)])
        evenly_spaced = np.linspace(0, len(known) - 1, min(len(known), _KNOTS)).round().astype(int)
        knots = np.unique(known[evenly_spaced])
        ranks = (np.searchsorted(known, knots, "left") + np.searchsorted(known, knots, "right")) / 2
        scores = [NormalDist().inv_cdf(min(max(rank / len(known), 0.002), 0.998)) for rank in ranks]
        return cls(knots.tolist(), scores, len(known) < len(numbers))

    def stats(self, column: str) -> dict[str, Stats]:
        stats = {column: _STANDARD}
        if self.flagged:
            stats[f"{column} is missing"] = _STANDARD
        return stats

    def encode(self, cells: pl.Series) -> list[Array]:
        numbers = as_numbers(cells)
        encoded = [self.normal_scores(numbers)]
        if self.flagged:
            encoded.append(np.isnan(numbers).astype(np.float32))
        return encoded

    def normal_scores(self, numbers: Array) -> Array:
        """Zero for NaN."""
        return _interpolate(numbers, *self._curve)

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        return np.array(self.knots, np.float64), np.array(self.scores, np.float64)

    def to_dict(self) -> dict[str, Any]:
        return {"knots": self.knots, "scores": self.scores, "flagged": self.flagged}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(knots=stored["knots"], scores=stored["scores"], flagged=stored["flagged"])


@kernel
def _interpolate(numbers: Array, knots: Array, scores: Array) -> Array:
    out = np.zeros(len(numbers), np.float32)
    for i in range(len(numbers) if len(knots) else 0):
        x = numbers[i]
        if knots[0] < x < knots[-1]:
            low = 0
            count = len(knots)
            while count > 1:  # Without branches, which would be mispredicted half the time.
                half = count >> 1
                low += half * (knots[low + half] <= x)
                count -= half
            share = (x - knots[low]) / (knots[low + 1] - knots[low])
            out[i] = scores[low] + share * (scores[low + 1] - scores[low])
        elif not np.isnan(x):
            # Past the training range a score still moves, but by less than one.
            edge = 0 if x <= knots[0] else -1
            beyond = min(max((x - knots[edge]) / (knots[-1] - knots[0] or 1.0), -1e6), 1e6)
            out[i] = scores[edge] + beyond / (1 + abs(beyond))
    return out


@dataclass(frozen=True)
class Category(Encoding):
    """An index into the most frequent training values. Any other value counts as missing."""

    stype = stype.categorical
    values: list[str]
    counts: list[int]

    @classmethod
    def fit(cls, cells: pl.Series) -> Self:
        top = commonest(cells, _VOCABULARY)
        return cls(top["value"].to_list(), top["count"].to_list())

    def stats(self, column: str) -> dict[str, Stats]:
        return {column: {StatType.COUNT: (self.values, self.counts)}}

    def encode(self, cells: pl.Series) -> list[Any]:
        codes = as_text(cells).cast(pl.Enum(self.values), strict=False).to_physical()
        return [codes.cast(pl.Int64).fill_null(-1).to_numpy()]

    def to_dict(self) -> dict[str, Any]:
        return {"values": self.values, "counts": self.counts}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(values=stored["values"], counts=stored["counts"])


class Tags(Category):
    """A list as the set of its known items: their indices, and the row of each."""

    stype = stype.multicategorical

    @classmethod
    def fit(cls, cells: pl.Series) -> Self:
        return super().fit(as_items(cells)[0])

    def stats(self, column: str) -> dict[str, Stats]:
        return {column: {StatType.MULTI_COUNT: (self.values, self.counts)}}

    def encode(self, cells: pl.Series) -> list[tuple[Array, Array]]:
        items, rows = as_items(cells)
        (codes,) = super().encode(items)
        return [(codes[codes >= 0], rows[codes >= 0])]


@dataclass(frozen=True)
class Time(Encoding):
    """Calendar fields, with the year held to the training range. All are -1 where the time is missing."""

    stype = stype.timestamp
    years: list[int]

    @classmethod
    def fit(cls, cells: pl.Series) -> Self:
        years = cells.cast(pl.Datetime("us")).dt.year().drop_nulls().sort()
        return cls([years[0], years[-1]] if len(years) else [2000, 2000])

    def stats(self, column: str) -> dict[str, Stats]:
        return {column: {StatType.YEAR_RANGE: self.years}}

    def encode(self, cells: pl.Series) -> list[Array]:
        at = cells.cast(pl.Datetime("us")).dt
        year = at.year().clip(*self.years)
        fields = [year, at.month() - 1, at.day() - 1, at.weekday() - 1, at.hour(), at.minute(), at.second()]
        return [np.column_stack([field.cast(pl.Int64).fill_null(-1).to_numpy() for field in fields])]

    def to_dict(self) -> dict[str, Any]:
        return {"years": self.years}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(years=stored["years"])


@dataclass(frozen=True)
class Text(Encoding):
    """Hashed words and trigrams."""

    stype = stype.embedding
    width: int

    @classmethod
    def fit(cls, cells: pl.Series) -> Self:
        return cls(_TEXT_WIDTH)

    def stats(self, column: str) -> dict[str, Stats]:
        return {column: {StatType.EMB_DIM: self.width}}

    def encode(self, cells: pl.Series) -> list[Array]:
        return [hash_text(as_text(cells), self.width)]

    def to_dict(self) -> dict[str, Any]:
        return {"width": self.width}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(width=stored["width"])


@dataclass(frozen=True)
class Vector(Encoding):
    """Fixed-length numbers, each place standardised. Missing ones are zero."""

    stype = stype.embedding
    means: list[float]
    scales: list[float]

    @classmethod
    def fit(cls, cells: pl.Series) -> Self:
        lengths = np.bincount(as_items(cells)[1], minlength=1)
        return cls.of(_matrix(cells, max(int(lengths.max()), 1)))

    @classmethod
    def of(cls, matrix: Array) -> Self:
        scale = binary_scale(matrix, axis=0)
        vectors = np.ma.masked_invalid(matrix / scale)
        if not vectors.count():
            return cls([], [])
        means = vectors.mean(0).filled(0) * scale
        spread = vectors.std(0).filled(0) * scale
        return cls(means.tolist(), np.where(spread > 0, spread, 1).tolist())

    def stats(self, column: str) -> dict[str, Stats]:
        return {column: {StatType.EMB_DIM: len(self.means)}} if self.means else {}

    def encode(self, cells: pl.Series) -> list[Array]:
        if not self.means:
            return []
        scores = np.nan_to_num((self.vectors(cells) - self.means) / self.scales)
        return [(scores.clip(-6, 6) / len(self.means) ** 0.5).astype(np.float32)]

    def vectors(self, cells: pl.Series) -> Array:
        return _matrix(cells, len(self.means))

    def to_dict(self) -> dict[str, Any]:
        return {"means": self.means, "scales": self.scales}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(means=stored["means"], scales=stored["scales"])


def _matrix(cells: pl.Series, width: int) -> Array:
    items, rows = as_items(cells)
    present, lengths = np.unique(rows, return_counts=True)
    if (lengths != width).any():
        raise Error(
            f"Column {cells.name!r} holds a vector of length {lengths[lengths != width][0]}, where {width} "
            "was expected. Store vectors of one length, or give the column the type 'list'."
        )
    matrix = np.full((len(cells), width), np.nan)
    matrix[present] = as_numbers(items).reshape(-1, width)
    return matrix


ENCODINGS: dict[Kind, type[Encoding]] = {
    "number": Number,
    "category": Category,
    "list": Tags,
    "time": Time,
    "date": Time,
    "text": Text,
    "vector": Vector,
}
