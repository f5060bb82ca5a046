"""How far the latest rows, and the scores, have moved from those of the fit."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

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
_FEWEST_ROWS, _MOST_ROWS = 500, 20_000


@dataclass(frozen=True)
class Histogram:
    """One column as the fit saw it. The last bin counts missing values."""

    kind: str
    marks: list[Any]
    """The edges between bins of numbers; or the values that training saw, the commonest of late first."""
    counts: list[int]

    @classmethod
    def fit(cls, kind: str, recent: pl.Series, everything: pl.Series) -> Self:
        if kind == "number":
            numbers = as_numbers(recent)
            known = np.sort(numbers[~np.isnan(numbers)])
            marks = np.unique(known[np.arange(1, _BINS) * len(known) // _BINS]).tolist() if len(known) else []
        else:
            marks = list(dict.fromkeys(_commonest(kind, recent)[:_BINS] + _commonest(kind, everything)))
        return cls(kind, marks, cls(kind, marks, [])._count(recent)[0].tolist())

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "marks": self.marks, "counts": self.counts}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["kind"], stored["marks"], stored["counts"])

    def compare(self, cells: pl.Series) -> tuple[int, float, float, float, int, bool]:
        """The entries of `_COLUMNS` from `rows` on."""
        (now, unseen), before = self._count(cells), np.array(self.counts)
        used = now + before > 0
        ours, theirs = ((x[used] + 0.5) / (x[used] + 0.5).sum() for x in (now, before))
        sizes = np.array([before.sum(), now.sum()])
        psi = float((ours - theirs) @ np.log(ours / theirs)) if sizes.all() else 0.0
        # Samples of one distribution differ by about their bins over their size.
        noise = 3 * used.sum() * (1 / sizes.clip(1)).sum()
        missing_before, missing = np.array([before[-1], now[-1]]) / sizes.clip(1)
        return len(cells), psi, missing_before, missing, unseen, bool(psi > _LARGE_SHIFT + noise)

    def _count(self, cells: pl.Series) -> tuple[Array, int]:
        """The size of each bin, and how many values training never saw."""
        if self.kind == "number":
            numbers = as_numbers(cells)
            # A value on an edge has a bin of its own, since counts and flags are mostly ties.
            bins = np.searchsorted(self.marks, numbers, "left") + np.searchsorted(
                self.marks, numbers, "right"
            )
            last = 2 * len(self.marks) + 1
            return np.bincount(np.where(np.isnan(numbers), last, bins), minlength=last + 1), 0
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
    found: dict[str, dict[str, Histogram]] = {}
    for table in filter(tables.__contains__, snapshot.schema.tables):
        types = snapshot.schema.inputs(table)
        past = snapshot.past_rows(table, until)
        found[table] = {
            x.name: Histogram.fit(types[x.name].kind, x, snapshot.frames[table][x.name].gather(past))
            for x in _recent(snapshot, table, list(types), until, window)
        }
    return found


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
    if len(rows) < _FEWEST_ROWS and len(times := np.sort(arrivals.rows[known])):
        rows = np.flatnonzero(known & (arrivals.rows >= times[-_FEWEST_ROWS:][0]))
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    for name in columns:
        later = arrivals.cells[name][rows] >= end if name in arrivals.cells else np.zeros(len(rows), bool)
        yield snapshot.frames[table][name].gather(pl.Series(rows).set(pl.Series(later), None))


def _values(kind: str, cells: pl.Series) -> pl.Series:
    """What stands for each cell among those that can be unseen. All texts and vectors are alike."""
    if kind in ("time", "date"):
        return as_text(cells.cast(pl.Datetime("us")).dt.year())
    if kind in ("text", "vector"):
        return pl.repeat("", cells.count(), dtype=pl.String, eager=True)
    return as_text(as_items(cells)[0] if kind == "list" else cells)


def _commonest(kind: str, cells: pl.Series) -> list[str]:
    return Category.fit(_values(kind, cells)).values
