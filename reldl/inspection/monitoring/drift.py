"""How far the latest rows, and the scores, have moved from those of the fit."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.columns import Category
from reldl.task.labels.past import visible
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS

_COLUMNS = {
    "table": pl.String,
    "column": pl.String,
    "rows": pl.Int64,
    "psi": pl.Float64,
    "missing_before": pl.Float64,
    "missing": pl.Float64,
    "unseen": pl.Int64,
    "drifted": pl.Boolean,
}

_BINS = 10
_LARGE_SHIFT = 0.25
"""The customary threshold of the population stability index."""
_FEWEST_ROWS = 500
_MOST_ROWS = 20_000


class Shift(NamedTuple):
    """How one column has moved. These are the columns of `drift` after the table and the column."""

    rows: int
    psi: float
    missing_before: float
    missing: float
    unseen: int
    drifted: bool


@dataclass(frozen=True)
class Histogram:
    """One column as the fit saw it. The last bin counts missing values."""

    kind: str
    marks: list[Any]
    """The edges between bins of numbers; or the values that training saw, the commonest of late first."""
    counts: list[int]

    @classmethod
    def fit(cls, kind: str, recent: pl.Series, everything: pl.Series) -> Self:
        """Count the `recent` cells. A value is unseen later only if it is not in `everything`."""
        if kind == "number":
            numbers = as_numbers(recent)
            known = np.sort(numbers[~np.isnan(numbers)])
            marks = np.unique(known[np.arange(1, _BINS) * len(known) // _BINS]).tolist() if len(known) else []
        else:
            marks = list(dict.fromkeys(_commonest(kind, recent)[:_BINS] + _commonest(kind, everything)))
        counts, _ = cls(kind, marks, [])._count(recent)
        return cls(kind, marks, counts.tolist())

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "marks": self.marks, "counts": self.counts}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["kind"], stored["marks"], stored["counts"])

    def compare(self, cells: pl.Series) -> Shift:
        """How far the cells are from those that were counted, by the population stability index."""
        before = np.array(self.counts)
        now, unseen = self._count(cells)
        sizes = np.array([before.sum(), now.sum()])
        used = now + before > 0
        shares_before = _smoothed_shares(before[used])
        shares_now = _smoothed_shares(now[used])
        psi = float((shares_now - shares_before) @ np.log(shares_now / shares_before)) if sizes.all() else 0.0
        # Samples of one distribution differ by about their bins over their size.
        noise = 3 * used.sum() * (1 / sizes.clip(1)).sum()
        missing_before, missing = np.array([before[-1], now[-1]]) / sizes.clip(1)
        return Shift(
            len(cells), psi, missing_before, missing, unseen, drifted=bool(psi > _LARGE_SHIFT + noise)
        )

    def _count(self, cells: pl.Series) -> tuple[Array, int]:
        """The size of each bin, and how many values training never saw."""
        if self.kind == "number":
            numbers = as_numbers(cells)
            # A value on an edge has a bin of its own, since counts and flags are mostly ties.
            bins = np.searchsorted(self.marks, numbers, "left")
            bins += np.searchsorted(self.marks, numbers, "right")
            missing_bin = 2 * len(self.marks) + 1
            bins[np.isnan(numbers)] = missing_bin
            return np.bincount(bins, minlength=missing_bin + 1), 0
        values = _values(self.kind, cells).drop_nulls()
        codes = values.cast(pl.Enum(self.marks), strict=False).to_physical()
        unseen = codes.null_count()
        if self.kind in ("time", "date"):
            # Years move on by nature, so only their presence is compared.
            return np.array([len(values), cells.null_count()]), unseen
        seen = np.bincount(codes.drop_nulls().to_numpy().clip(max=_BINS), minlength=_BINS + 1)
        return np.append(seen, [unseen, cells.null_count()]), unseen


Profile = Mapping[str, Mapping[str, Histogram]]
"""By table and column."""


def profile(snapshot: Snapshot, tables: Collection[str], until: int, window: int) -> Profile:
    """Each input of the tables, as it looked in the `window` before `until`."""
    histograms: dict[str, dict[str, Histogram]] = {}
    for table in snapshot.schema.tables:
        if table not in tables:
            continue
        types = snapshot.schema.inputs(table)
        past_rows = snapshot.past_rows(table, until)
        histograms[table] = {}
        for recent in _recent(snapshot, table, list(types), until, window):
            everything = snapshot.frames[table][recent.name].gather(past_rows)
            histograms[table][recent.name] = Histogram.fit(types[recent.name].kind, recent, everything)
    return histograms


def profile_to_dict(profile: Profile) -> dict[str, Any]:
    """The profile as a model file holds it."""
    return {
        table: {column: histogram.to_dict() for column, histogram in histograms.items()}
        for table, histograms in profile.items()
    }


def profile_from_dict(stored: Mapping[str, Any]) -> Profile:
    """Read what `profile_to_dict` wrote."""
    return {
        table: {column: Histogram.from_dict(histogram) for column, histogram in histograms.items()}
        for table, histograms in stored.items()
    }


def drift(
    inputs: Profile, validation: Array, snapshot: Snapshot, scores: pl.DataFrame, end: int, window: int
) -> pl.DataFrame:
    """One row for each input and each column of scores, the most drifted first."""
    rows = [*_score_drift(validation, scores), *_input_drift(inputs, snapshot, end, window)]
    return pl.DataFrame(rows, _COLUMNS, orient="row").sort(
        "drifted", "psi", descending=True, maintain_order=True
    )


def _input_drift(before: Profile, snapshot: Snapshot, end: int, window: int) -> Iterator[tuple[Any, ...]]:
    for table, histograms in before.items():
        for cells in _recent(snapshot, table, list(histograms), end, window):
            yield table, cells.name, *histograms[cells.name].compare(cells)


def _score_drift(before: Array, now: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Scores belong to no table."""
    for earlier, cells in zip(before.reshape(len(before), -1).T, now, strict=True):
        yield None, cells.name, *Histogram.fit("number", pl.Series(earlier), cells).compare(cells)


def _recent(snapshot: Snapshot, table: str, columns: list[str], end: int, window: int) -> Iterator[pl.Series]:
    """The columns as they looked at `end`, in the rows of the window before it, or more if those are few."""
    arrivals = visible(snapshot, table)
    known = (snapshot.exists_from(table) < end) & (arrivals.rows < end)
    rows = np.flatnonzero(known & (arrivals.rows >= max(end - window, ALWAYS)))
    if len(rows) < _FEWEST_ROWS and known.any():
        latest_times = np.sort(arrivals.rows[known])[-_FEWEST_ROWS:]
        rows = np.flatnonzero(known & (arrivals.rows >= latest_times[0]))
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    for name in columns:
        later = arrivals.cells[name][rows] >= end if name in arrivals.cells else np.zeros(len(rows), bool)
        yield snapshot.frames[table][name].gather(pl.Series(rows).set(pl.Series(later), None))


def _smoothed_shares(counts: Array) -> Array:
    """Half a row in each bin keeps every share from 0."""
    shares: Array = (counts + 0.5) / (counts + 0.5).sum()
    return shares


def _values(kind: str, cells: pl.Series) -> pl.Series:
    """What stands for each cell among those that can be unseen. All texts and vectors are alike."""
    if kind in ("time", "date"):
        return as_text(cells.cast(pl.Datetime("us")).dt.year())
    if kind in ("text", "vector"):
        return pl.repeat("", cells.count(), dtype=pl.String, eager=True)
    return as_text(as_items(cells)[0] if kind == "list" else cells)


def _commonest(kind: str, cells: pl.Series) -> list[str]:
    return Category.fit(_values(kind, cells)).values
