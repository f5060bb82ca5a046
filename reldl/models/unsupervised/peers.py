"""Summaries of the other rows in a row's group, in which it never counts itself."""

from typing import NamedTuple

import numpy as np

from reldl.features.aggregates.windows import STATISTICS, WINDOWS, ages, summarise, window_bounds
from reldl.features.graph.build import grouped
from reldl.utils.jit import Array
from reldl.utils.times import DAY, NEVER

FOLDS = 10
_WINDOWS = [list(WINDOWS).index(x) for x in ("ever", "of last 16 rows", "of last 4 rows", "at last time")]
_MEANS = np.array([(STATISTICS.index("mean"), window) for window in _WINDOWS])


class Found(NamedTuple):
    activity: list[Array]
    """How many peers each row has, and then any ages of theirs."""
    means: list[Array]
    """`[windows, rows]` for each measure."""


class Groups:
    """Rows by their `codes`, with -1 for none. Each group keeps the `order`, which is that of time."""

    def __init__(self, codes: Array, order: Array) -> None:
        self._codes = np.unique(codes[codes >= 0])
        self.of_row = self.find(codes)
        self.starts, places = grouped(self.of_row[order], len(self))
        self.members = order[places].astype(np.int32)

    def __len__(self) -> int:
        return len(self._codes)

    def find(self, codes: Array) -> Array:
        places = np.searchsorted(self._codes, codes)
        return np.where(np.append(self._codes, -2)[places] == codes, places, -1)


def earlier(groups: Groups, asked: Array, cutoffs: Array, times: Array, measures: list[Array]) -> Found:
    """The members before each cutoff."""
    order = np.argsort(asked, kind="stable")
    back, dates = np.argsort(order), times[groups.members]
    bounds = window_bounds(asked[order], cutoffs[order], groups.starts, dates, DAY)
    ends, dates = bounds[back, -1], np.append(dates, NEVER)
    starts = [bounds[back, window] for window in _WINDOWS]
    return Found(
        [ends - starts[0], *(ages(np.where(ends > x, dates[x], NEVER), cutoffs) for x in starts)],
        [summarise(x, groups.members, bounds, _MEANS)[:, back] for x in measures],
    )


def others(groups: Groups, asked: Array, left_out: Array, folds: Array, measures: list[Array]) -> Found:
    """The members outside each fold `left_out`.

    Leaving out only the row itself would not do: its cell is then the difference from its group's mean.
    """
    places = groups.of_row[groups.members] * (FOLDS + 1) + folds[groups.members]

    def total(values: Array) -> Array:
        sums = np.bincount(places, values[groups.members], (len(groups) + 1) * (FOLDS + 1))
        kept = np.arange(FOLDS + 1) != left_out[:, None]
        found: Array = (sums.reshape(-1, FOLDS + 1)[asked] * kept).sum(1)
        return found

    with np.errstate(invalid="ignore"):
        means = [(total(np.nan_to_num(x)) / total(~np.isnan(x)))[None] for x in measures]
    return Found([total(np.ones(len(folds)))], means)
