"""Aggregates of the other rows in a row's group, in which it never counts itself."""

from typing import NamedTuple

import numpy as np

from reldl.features.aggregates.event_index import EventIndex, SortedQueries
from reldl.features.aggregates.windows import STATISTICS, WINDOWS, ages, summarise
from reldl.features.graph.build import grouped
from reldl.utils.jit import Array
from reldl.utils.times import DAY, NEVER

FOLDS = 10
_WINDOW_NAMES = ("ever", "of last 16 rows", "of last 4 rows", "at last time")
_WINDOWS = [list(WINDOWS).index(name) for name in _WINDOW_NAMES]
_MEANS = np.array([(STATISTICS.index("mean"), window) for window in _WINDOWS])
_NO_CODE = -2


class PeerFeatures(NamedTuple):
    activity: list[Array]
    """How many peers each row has, and then any ages of theirs."""
    means: list[Array]
    """`[windows, rows]` for each measure."""


class Groups:
    """Rows by their `codes`, with -1 for none. Each group keeps the `order`, which is that of time."""

    def __init__(self, codes: Array, order: Array) -> None:
        self._codes = np.unique(codes[codes >= 0])
        self.of_row = self.find(codes)
        self.starts, positions = grouped(self.of_row[order], len(self))
        self.members = order[positions].astype(np.int32)

    def __len__(self) -> int:
        return len(self._codes)

    def find(self, codes: Array) -> Array:
        """The group of each code, or -1."""
        group_ids = np.searchsorted(self._codes, codes)
        return np.where(np.append(self._codes, _NO_CODE)[group_ids] == codes, group_ids, -1)


def earlier_peers(
    groups: Groups, group_ids: Array, cutoffs: Array, times: Array, measures: list[Array]
) -> PeerFeatures:
    """Of the members of each group before its cutoff. `times` and `measures` have a value for each row."""
    index = EventIndex(groups.starts, times[groups.members])
    queries = SortedQueries.of(group_ids, cutoffs)
    bounds = index.windows(queries, DAY)

    ends = bounds[queries.positions, -1]
    starts = [bounds[queries.positions, window] for window in _WINDOWS]
    padded_times = np.append(index.times, NEVER)
    activity = [ends - starts[0]]
    activity += [ages(np.where(ends > start, padded_times[start], NEVER), cutoffs) for start in starts]
    means = [summarise(values, groups.members, bounds, _MEANS)[:, queries.positions] for values in measures]
    return PeerFeatures(activity, means)


def out_of_fold_peers(
    groups: Groups, group_ids: Array, left_out: Array, folds: Array, measures: list[Array]
) -> PeerFeatures:
    """Of the members of each group outside its fold `left_out`. `folds` and `measures` have a value for each row.

    Leaving out only the row itself would not do: its cell is then the difference from its group's mean.
    """
    width = FOLDS + 1
    bins = groups.of_row[groups.members] * width + folds[groups.members]

    def total(values: Array) -> Array:
        # The spare last group, which is empty, answers for the group id -1.
        sums = np.bincount(bins, values[groups.members], (len(groups) + 1) * width)
        is_kept = np.arange(width) != left_out[:, None]
        totals: Array = (sums.reshape(-1, width)[group_ids] * is_kept).sum(1)
        return totals

    with np.errstate(invalid="ignore"):
        means = [(total(np.nan_to_num(values)) / total(~np.isnan(values)))[None] for values in measures]
    return PeerFeatures([total(np.ones(len(folds)))], means)
