"""Statistics of a column over windows that end at a cutoff."""

from typing import NamedTuple

import numpy as np

from reldl.utils.jit import Array, kernel
from reldl.utils.times import ALWAYS, DAY, NEVER

TIED = -1
"""As a number of rows: all that share the latest time, such as the lines of the last order."""


class Window(NamedTuple):
    """The last so many horizons or rows; with neither, everything visible."""

    horizons: float = 0
    rows: int = 0


WINDOWS = {
    "ever": Window(),
    "in 1/64 horizon": Window(horizons=1 / 64),
    "in 1/16 horizon": Window(horizons=1 / 16),
    "in 1/4 horizon": Window(horizons=0.25),
    "in 1 horizon": Window(horizons=1),
    "in 3 horizons": Window(horizons=3),
    "in 12 horizons": Window(horizons=12),
    "at last time": Window(rows=TIED),
    "of last 4 rows": Window(rows=4),
    "of last 16 rows": Window(rows=16),
}
STATISTICS = ("sum", "mean", "spread", "min", "max", "trend", "missing share")
_SUM, _MEAN, _SPREAD, _MIN, _MAX, _TREND, _MISSING = range(len(STATISTICS))
_COUNT, _TOTAL, _SQUARES, _LOWEST, _HIGHEST = range(5)
"""The columns of the running totals."""


def window_bounds(owners: Array, cutoffs: Array, starts: Array, times: Array, unit: int) -> Array:
    """`[seeds, windows + 1]`: the event at which each window starts, and then that at which all end."""
    lengths = np.array([round(window.horizons * unit) for window in WINDOWS.values()])
    counts = np.array([window.rows for window in WINDOWS.values()])
    return _bounds(owners, cutoffs, starts, times, lengths, counts)


@kernel
def _bounds(
    owners: Array, cutoffs: Array, starts: Array, times: Array, lengths: Array, counts: Array
) -> Array:
    bounds = np.zeros((len(owners), len(lengths) + 1), np.int64)
    for i, owner in enumerate(owners):
        if owner >= 0 and starts[owner] < starts[owner + 1]:
            first = starts[owner]
            end = bounds[i, -1] = first + np.searchsorted(times[first : starts[owner + 1]], cutoffs[i])
            for w in range(len(lengths)):
                if lengths[w]:
                    bounds[i, w] = first + np.searchsorted(times[first:end], cutoffs[i] - lengths[w])
                elif counts[w] == TIED:
                    bounds[i, w] = first + np.searchsorted(times[first:end], times[max(end - 1, first)])
                else:
                    bounds[i, w] = max(first, end - counts[w]) if counts[w] else first
    return bounds


@kernel
def summarise(values: Array, nodes: Array, bounds: Array, wanted: Array) -> Array:
    """`[wanted, seeds]` for the `wanted` (statistic, window) pairs. Seeds of one anchor row are adjacent.

    Running totals restart for each anchor row, so they hold nothing but its own past. Each window
    is then the difference of two of them.
    """
    out = np.full((len(wanted), len(bounds)), np.nan, np.float32)
    longest = (bounds[:, -1] - bounds[:, 0]).max() if len(bounds) else 0
    # Row `n` covers the anchor row's first `n` events.
    running = np.empty((longest + 1, _HIGHEST + 1))
    running[0] = 0
    running[0, _LOWEST] = np.inf
    running[0, _HIGHEST] = -np.inf
    first = -1
    filled = 0
    for i in range(len(bounds)):
        end = bounds[i, -1] - bounds[i, 0]
        if end and bounds[i, 0] != first:
            first = bounds[i, 0]
            filled = 0
        if filled < end:
            _extend(running[filled : end + 1], values, nodes[first + filled : first + end])
            filled = end
        for j in range(len(wanted)):
            statistic = wanted[j, 0]
            start = bounds[i, wanted[j, 1]] - bounds[i, 0]
            count = running[end, _COUNT] - running[start, _COUNT]
            total = running[end, _TOTAL] - running[start, _TOTAL]
            if statistic == _SUM:
                out[j, i] = total
            elif statistic == _MISSING and end > start:
                out[j, i] = 1 - count / (end - start)
            elif not count:
                continue
            elif statistic == _MEAN:
                out[j, i] = total / count
            elif statistic == _TREND:
                out[j, i] = total / count - running[end, _TOTAL] / running[end, _COUNT]
            elif statistic == _SPREAD:
                squares = running[end, _SQUARES] - running[start, _SQUARES]
                out[j, i] = np.sqrt(max(squares / count - (total / count) ** 2, 0))
            elif start == 0:
                out[j, i] = running[end, _LOWEST if statistic == _MIN else _HIGHEST]
            else:
                # An extreme is no difference of running totals. The windows that need one are short.
                extreme = np.nan
                for node in nodes[first + start : first + end]:
                    value = values[node]
                    extreme = np.fmin(extreme, value) if statistic == _MIN else np.fmax(extreme, value)
                out[j, i] = extreme
    return out


@kernel
def _extend(running: Array, values: Array, nodes: Array) -> None:
    """From its first row, carry on the running count, sum, sum of squares, minimum and maximum."""
    count, total, squares, low, high = running[0]
    for i in range(len(nodes)):
        value = np.float64(values[np.uint32(nodes[i])])
        is_known = value == value
        addend = value if is_known else 0.0
        count += is_known
        total += addend
        squares += addend * addend
        # Comparisons with NaN are false, so it changes neither.
        low = value if value < low else low
        high = value if value > high else high
        running[i + 1, _COUNT] = count
        running[i + 1, _TOTAL] = total
        running[i + 1, _SQUARES] = squares
        running[i + 1, _LOWEST] = low
        running[i + 1, _HIGHEST] = high


def ages(times: Array, cutoffs: Array) -> Array:
    """Days from the times to the cutoffs; NaN where there is no time."""
    known = (times != ALWAYS) & (times != NEVER) & (cutoffs != NEVER)
    return np.where(known, (cutoffs - np.where(known, times, cutoffs)) / DAY, np.nan)
