"""Statistics of a column over windows that end at a cutoff."""

from typing import NamedTuple

import numpy as np

from reldl.utils.jit import Array, kernel
from reldl.utils.times import ALWAYS, NEVER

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


def window_bounds(owners: Array, cutoffs: Array, starts: Array, times: Array, unit: int) -> Array:
    """`[seeds, windows + 1]`: the event at which each window starts, and then that at which all end."""
    lengths = np.array([round(x.horizons * unit) for x in WINDOWS.values()])
    return _bounds(owners, cutoffs, starts, times, lengths, np.array([x.rows for x in WINDOWS.values()]))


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
    running = np.empty((longest + 1, 5))
    running[0, :3], running[0, 3], running[0, 4] = 0, np.inf, -np.inf
    first, filled = -1, 0
    for i in range(len(bounds)):
        end = bounds[i, -1] - bounds[i, 0]
        if end and bounds[i, 0] != first:
            first, filled = bounds[i, 0], 0
        if filled < end:
            _extend(running[filled : end + 1], values, nodes[first + filled : first + end])
            filled = end
        for j in range(len(wanted)):
            statistic, start = wanted[j, 0], bounds[i, wanted[j, 1]] - bounds[i, 0]
            count, total = running[end, 0] - running[start, 0], running[end, 1] - running[start, 1]
            if statistic == _SUM:
                out[j, i] = total
            elif statistic == _MISSING and end > start:
                out[j, i] = 1 - count / (end - start)
            elif not count:
                continue
            elif statistic == _MEAN:
                out[j, i] = total / count
            elif statistic == _TREND:
                out[j, i] = total / count - running[end, 1] / running[end, 0]
            elif statistic == _SPREAD:
                out[j, i] = np.sqrt(
                    max((running[end, 2] - running[start, 2]) / count - (total / count) ** 2, 0)
                )
            elif start == 0:
                out[j, i] = running[end, 3 if statistic == _MIN else 4]
            else:
                extreme = np.nan
                for node in nodes[first + start : first + end]:
                    extreme = (
                        np.fmin(extreme, values[node])
                        if statistic == _MIN
                        else np.fmax(extreme, values[node])
                    )
                out[j, i] = extreme
    return out


@kernel
def _extend(running: Array, values: Array, nodes: Array) -> None:
    """From its first row, carry on the running count, sum, sum of squares, minimum and maximum."""
    count, total, squares, low, high = running[0]
    for i in range(len(nodes)):
        value = np.float64(values[np.uint32(nodes[i])])
        addend = value if value == value else 0.0
        count, total, squares = count + (value == value), total + addend, squares + addend * addend
        low, high = value if value < low else low, value if value > high else high
        running[i + 1, 0], running[i + 1, 1], running[i + 1, 2] = count, total, squares
        running[i + 1, 3], running[i + 1, 4] = low, high


def ages(times: Array, cutoffs: Array) -> Array:
    """Days from the times to the cutoffs; NaN where there is no time."""
    known = (times != ALWAYS) & (times != NEVER) & (cutoffs != NEVER)
    return np.where(known, (cutoffs - np.where(known, times, cutoffs)) / 86_400e6, np.nan)
