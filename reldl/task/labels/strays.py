"""Telling a table's stream of rows from the strays around it, such as mistyped years and rows planned for later."""

from datetime import UTC, datetime

import numpy as np

from reldl.task.labels.clocks import Times
from reldl.utils.times import ALWAYS, DAY, NEVER, to_instant

FEWEST_FOR_A_RHYTHM = 20
"""Distinct times."""
_MOST_STRAYS = 0.02
"""The share of the rows, at either end."""
_THIN = 0.1
"""A tail is thin if rows come at under this share of the rate before it."""
_UNUSUAL = 3
"""A lull is unusual if it is so many times as long as any other."""
_SHORTEST_LULL = 3 * DAY
_LONG_SILENCE = 90 * DAY
_FEWEST_MISSING = 100
"""Rows that a lull shorter than `_LONG_SILENCE` must lack, so that chance does not explain it."""


def stream(times: Times) -> Times:
    """The times in order, without those that are still to come, a thin tail, and strays long before the start."""
    return _until_now(_without_strays(np.sort(times[(times != NEVER) & (times != ALWAYS)])))


def distinct(times: Times) -> Times:
    """Each of the sorted times once."""
    return times[np.diff(times, prepend=times[:1] - 1) > 0]


def is_unusual(length: int, times: Times, rows: int = 0) -> bool:
    """Whether a lull of this length, in which only `rows` came, is unlike any among the sorted times."""
    if len(times) <= max(rows + 1, FEWEST_FOR_A_RHYTHM):
        return False
    longest = int((times[rows + 1 :] - times[: -rows - 1]).max())
    history = int(times[-1] - times[0])
    telling = max(_FEWEST_MISSING * history // len(times), _SHORTEST_LULL)
    return length > max(_UNUSUAL * longest, min(telling, _LONG_SILENCE, 10 * history))


def _until_now(times: Times) -> Times:
    """Nothing has happened later than now, unless the whole database was shifted into the future."""
    past = int(np.searchsorted(times, to_instant(datetime.now(UTC)), "right"))
    return times[:past] if 2 * past > len(times) else times


def _without_strays(times: Times) -> Times:
    if len(distinct(times)) < FEWEST_FOR_A_RHYTHM:
        return times
    # The rows from `low` to `high` are trusted.
    low = max(int(_MOST_STRAYS * len(times)), 3)
    high = len(times) - 1 - low
    if times[low] == times[high]:
        return times
    return times[_first(times, low, high) : _last(times, low, high) + 1]


def _first(times: Times, low: int, high: int) -> int:
    """Most histories start slowly, so only a long silence sets the first rows apart."""
    trusted = times[low : high + 1]
    ordinary = max(_UNUSUAL * np.diff(trusted).max(), min(_LONG_SILENCE, 10 * np.ptp(trusted)))
    return int(np.flatnonzero(np.diff(times[: low + 1]) > ordinary).max(initial=-1)) + 1


def _last(times: Times, low: int, high: int) -> int:
    """The row after which most rows are missing from a thin stream, if no earlier lull was like it."""
    # The slow start would excuse any lull.
    settled = times[max(low, len(times) // 4) : high + 1]
    rate = len(settled) / max(int(np.ptp(settled)), 1)
    candidates = times[high:]
    rows_after = len(candidates) - np.searchsorted(candidates, candidates, "right")
    lulls = candidates[-1] - candidates
    best = int(np.argmax(_THIN * rate * lulls - rows_after))
    rows = int(rows_after[best])
    return len(times) - 1 - (rows if is_unusual(int(lulls[best]), settled, rows) else 0)
