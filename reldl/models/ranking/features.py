"""Exact numbers about an item, and about an entity's past with it, from the events before a cutoff.

They are logarithms and shares, so a network reads them with no fitted scale. Ages count horizons.
An occasion is all of an entity's events at one instant, such as a basket. Its turn is 1 for the latest.
"""

import numpy as np

from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.ranking.metapaths import Interactions
from reldl.utils.jit import Array, kernel

ITEM_WIDTH = 16
PAIR_WIDTH = 24

_WINDOWS = 1 / 16, 1 / 4, 1, 4
"""In horizons. A fifth window is the whole history."""
_TRENDS = (0, 2), (1, 2), (1, 3), (2, 3), (2, 4)
"""The shorter and the longer window that each trend compares."""
_OLDEST = 1000.0

# The sums that `_sums` keeps for a pair. The first six count occasions: all alike, fading with age at three
# rates, and fading with later occasions at two.
_OCCASIONS = 0
_COUNTS = 6
_ROWS, _LAST_AGE, _FIRST_AGE, _LAST_TURN, _FIRST_TURN, _SQUARED_GAPS, _SUMS = range(_COUNTS, _COUNTS + 7)


def item_features(events: Interactions, items: Array, cutoffs: Array, unit: int) -> Array:
    """`[items, ITEM_WIDTH]`: its events in some windows, their trends, and how many were repeats."""
    window_starts = [cutoffs - int(window * unit) for window in _WINDOWS]
    ends = events.by_item.ends(items, cutoffs)
    starts = [events.by_item.ends(items, time) for time in window_starts]
    starts.append(events.by_item.starts[items])
    counts = [ends - start for start in starts]

    # Each is compared with all items' events, so that a window which the history does not fill is no trend.
    total = events.sorted_times.searchsorted(cutoffs)
    totals = [total - events.sorted_times.searchsorted(time) for time in window_starts]
    totals.append(total)
    trends = []
    for short, long in _TRENDS:
        expected = counts[long] * totals[short] / totals[long].clip(1)
        trends.append(np.log((counts[short] + 2) / (expected + 2)))

    repeat_shares = []
    for running_total in (events.repeats, events.quick_repeats):
        for start in starts[2:]:
            repeat_shares.append(3 * (running_total[ends] - running_total[start]) / (ends - start + 2))
    return np.column_stack([*np.log1p(counts) / 3, *trends, *repeat_shares]).astype(np.float32)


def pair_features(events: Interactions, seeds: Array, candidates: Array, unit: int) -> Array:
    """`[pairs, PAIR_WIDTH]` for the candidates, seed by seed. The first is 0 if the two have never met."""
    entities = seeds[:, NODE]
    cutoffs = seeds[:, CUTOFF].copy()
    timelines = events.by_entity
    ranges = np.column_stack([timelines.starts[entities], timelines.ends(entities, cutoffs)])
    slot_of = np.zeros(len(events.by_item.starts), np.int32)
    sums = _sums(candidates.astype(np.int64), slot_of, ranges, cutoffs, events.items, timelines.times, unit)

    owners, slots = np.nonzero(candidates >= 0)
    pair = sums[owners, slots].T.copy()
    all_items = sums[:, -1].T
    gaps = (pair[_OCCASIONS] - 1).clip(1)
    mean_gap = (pair[_FIRST_AGE] - pair[_LAST_AGE]) / gaps
    gap_spread = np.sqrt((pair[_SQUARED_GAPS] / gaps - mean_gap**2).clip(0))
    shares_of_occasions = np.sqrt(pair[:_COUNTS] / (all_items[:_COUNTS, owners] + 0.1))
    share_since_first = pair[_OCCASIONS] / (pair[_FIRST_TURN] + 1)
    turns_since_last = np.log1p(pair[_LAST_TURN]) / 2
    irregularity = gap_spread / (mean_gap + 0.1)
    overdue = np.log1p(pair[_LAST_AGE] / (mean_gap + 0.1)) * (mean_gap > 0)
    columns = [
        *_habits(pair),
        *(habit[owners] for habit in _habits(all_items)),
        *shares_of_occasions,
        share_since_first,
        turns_since_last,
        irregularity,
        overdue,
    ]
    return np.column_stack(columns)


def _habits(sums: Array) -> list[Array]:
    """How often, how lately, since when, and how many rows at a time."""
    counts = np.log1p(sums[:4]) / 2
    ages = np.log1p(4 * sums[[_LAST_AGE, _FIRST_AGE]]) / 2
    rows_an_occasion = np.log1p(sums[_ROWS] / sums[_OCCASIONS].clip(1)) / 2
    return [*counts, *ages, rows_an_occasion]


@kernel
def _sums(
    candidates: Array, slot_of: Array, ranges: Array, cutoffs: Array, items: Array, times: Array, unit: int
) -> Array:
    """`[seeds, candidates + 1, _SUMS]`: for each item, and last for all items together.

    `slot_of` is scratch space by item, and is left zero. Each seed's events are read from the latest back.
    """
    all_items = candidates.shape[1]
    sums = np.zeros((len(candidates), all_items + 1, _SUMS), np.float32)
    for seed, own_candidates in enumerate(candidates):
        # An empty place, -1, takes the spare last entry.
        for slot, item in enumerate(own_candidates):
            slot_of[item] = slot + 1
        turn = 0
        age = 0.0
        weights = (1.0, 1.0, 1.0, 1.0, 1.0, 1.0)
        for event in range(ranges[seed, 1] - 1, ranges[seed, 0] - 1, -1):
            if not turn or times[event] != times[event + 1]:
                age = min((float(cutoffs[seed]) - float(times[event])) / unit, _OLDEST)
                weights = (1.0, 0.25**age, 0.7**age, 0.9**age, 0.7 ** float(turn), 0.93 ** float(turn))
                turn += 1
            for slot in (slot_of[items[event]] - 1, all_items):
                if slot < 0:
                    continue
                sums[seed, slot, _ROWS] += 1
                if sums[seed, slot, _FIRST_TURN] == turn:
                    continue
                if sums[seed, slot, _OCCASIONS]:
                    sums[seed, slot, _SQUARED_GAPS] += (age - sums[seed, slot, _FIRST_AGE]) ** 2
                else:
                    sums[seed, slot, _LAST_AGE] = age
                    sums[seed, slot, _LAST_TURN] = turn
                sums[seed, slot, _FIRST_AGE] = age
                sums[seed, slot, _FIRST_TURN] = turn
                for count in range(_COUNTS):
                    sums[seed, slot, count] += weights[count]
        for item in own_candidates:
            slot_of[item] = 0
    return sums
