"""Exact numbers about an item, and about an entity's past with it, from the events before a cutoff.

They are logarithms and shares, so a network reads them with no fitted scale. Ages count horizons.
An occasion is all of an entity's events at one instant, such as a basket.
"""

import numpy as np

from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.ranking.metapaths import Interactions
from reldl.utils.jit import Array, kernel

ITEM_WIDTH, PAIR_WIDTH = 16, 24

_SPANS = 1 / 16, 1 / 4, 1, 4
_OLDEST = 1000.0
_WEIGHTS = 6
"""The first sums count occasions: all alike, fading with age at three rates, and with later occasions at two."""
_ROWS, _LAST_AGE, _FIRST_AGE, _LAST_TURN, _FIRST_TURN, _SQUARED_GAPS, _SUMS = range(_WEIGHTS, _WEIGHTS + 7)


def item_features(events: Interactions, items: Array, cutoffs: Array, unit: int) -> Array:
    """`[items, ITEM_WIDTH]`: its events in some windows, their trends, and how many were repeats."""
    ends = events.by_item.ends(items, cutoffs)
    starts = [events.by_item.ends(items, cutoffs - int(span * unit)) for span in _SPANS]
    starts.append(events.by_item.starts[items])
    # Each as a share of all items' events, so that a window which the history does not fill is no trend.
    every = events.sorted_times.searchsorted
    totals = [every(cutoffs) - every(cutoffs - int(span * unit)) for span in _SPANS] + [every(cutoffs)]
    counts = [ends - x for x in starts]
    trends = [
        np.log((counts[short] + 2) / (counts[long] * totals[short] / totals[long].clip(1) + 2))
        for short, long in ((0, 2), (1, 2), (1, 3), (2, 3), (2, 4))
    ]
    repeats = [
        3 * (found[ends] - found[x]) / (ends - x + 2)
        for found in (events.repeats, events.quick_repeats)
        for x in starts[2:]
    ]
    return np.column_stack([*np.log1p(counts) / 3, *trends, *repeats]).astype(np.float32)


def pair_features(events: Interactions, seeds: Array, slates: Array, unit: int) -> Array:
    """`[pairs, PAIR_WIDTH]` for the slates' items, row by row. The first is 0 if the two have never met."""
    owners, cutoffs, timelines = seeds[:, NODE], seeds[:, CUTOFF].copy(), events.by_entity
    ranges = np.column_stack([timelines.starts[owners], timelines.ends(owners, cutoffs)])
    slots = np.zeros(len(events.by_item.starts), np.int32)
    sums = _sums(slates.astype(np.int64), slots, ranges, cutoffs, events.items, timelines.times, unit)
    whose, slot = np.nonzero(slates >= 0)
    pair, whole = sums[whose, slot].T.copy(), sums[:, -1].T
    gaps = (pair[0] - 1).clip(1)
    gap = (pair[_FIRST_AGE] - pair[_LAST_AGE]) / gaps
    spread = np.sqrt((pair[_SQUARED_GAPS] / gaps - gap**2).clip(0))
    columns = [
        *_habits(pair),
        *(x[whose] for x in _habits(whole)),
        *np.sqrt(pair[:_WEIGHTS] / (whole[:_WEIGHTS, whose] + 0.1)),
        pair[0] / (pair[_FIRST_TURN] + 1),
        np.log1p(pair[_LAST_TURN]) / 2,
        spread / (gap + 0.1),
        np.log1p(pair[_LAST_AGE] / (gap + 0.1)) * (gap > 0),
    ]
    return np.column_stack(columns)


def _habits(sums: Array) -> list[Array]:
    """How often, how lately, since when, and how many rows at a time."""
    ages = np.log1p(4 * sums[[_LAST_AGE, _FIRST_AGE]]) / 2
    return [*np.log1p(sums[:4]) / 2, *ages, np.log1p(sums[_ROWS] / sums[0].clip(1)) / 2]


@kernel
def _sums(
    slates: Array, slots: Array, ranges: Array, cutoffs: Array, items: Array, times: Array, unit: int
) -> Array:
    """`[seeds, slate + 1, _SUMS]`: for each item, and last for all items together. `slots` is left zero."""
    sums = np.zeros((len(slates), slates.shape[1] + 1, _SUMS), np.float32)
    for i, slate in enumerate(slates):
        # An empty place, -1, takes the spare last slot.
        for j, item in enumerate(slate):
            slots[item] = j + 1
        turn, age, weights = 0, 0.0, (1.0, 1.0, 1.0, 1.0, 1.0, 1.0)
        for event in range(ranges[i, 1] - 1, ranges[i, 0] - 1, -1):
            if not turn or times[event] != times[event + 1]:
                age = min((float(cutoffs[i]) - float(times[event])) / unit, _OLDEST)
                weights = (1.0, 0.25**age, 0.7**age, 0.9**age, 0.7 ** float(turn), 0.93 ** float(turn))
                turn += 1
            for j in (slots[items[event]] - 1, len(slate)):
                if j < 0:
                    continue
                sums[i, j, _ROWS] += 1
                if sums[i, j, _FIRST_TURN] == turn:
                    continue
                if sums[i, j, 0]:
                    sums[i, j, _SQUARED_GAPS] += (age - sums[i, j, _FIRST_AGE]) ** 2
                else:
                    sums[i, j, _LAST_AGE], sums[i, j, _LAST_TURN] = age, turn
                sums[i, j, _FIRST_AGE], sums[i, j, _FIRST_TURN] = age, turn
                for w in range(_WEIGHTS):
                    sums[i, j, w] += weights[w]
        for item in slate:
            slots[item] = 0
    return sums
