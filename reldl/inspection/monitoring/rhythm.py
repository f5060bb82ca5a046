"""How long a table may go without a new row, judged by its own past."""

import numpy as np
from numpy.typing import NDArray

from reldl.utils.times import DAY, SECOND

HOUR = 3600 * SECOND

_YEAR = 365.2425 * DAY
_SEASON = 30 * DAY
_SEASONS_KEPT = 3
# These count the days that have rows.
_FEWEST_DAYS = 6
_FIRST_DAYS = 20
_DAYS_FOR_DAILY = 30
_RECENT_DAYS = 100


def ordinary_silence(times: NDArray[np.int64]) -> int | None:
    """The longest silence after these sorted times that raises no alarm; None if they are too few to say."""
    active_days = np.unique(times // DAY)
    if len(active_days) < _FEWEST_DAYS:
        return None
    lately = _silence_allowed_lately(times, active_days[-_RECENT_DAYS:])
    seasonal = 1.5 * _longest_pause_in_this_season(times, active_days)
    return int(max(lately, seasonal))


def _silence_allowed_lately(times: NDArray[np.int64], days: NDArray[np.int64]) -> float:
    pauses = np.sort(np.diff(times)[times[:-1] >= days[0] * DAY])
    steps = np.diff(days)
    if len(days) >= _DAYS_FOR_DAILY and np.median(steps) == 1:
        # Weekends recur. A single outage or holiday must not excuse the next stall.
        return 2 * int(pauses[-2])
    is_regular = steps.max() <= 1.25 * np.median(steps)
    if is_regular:
        return 1.5 * int(pauses[-1])
    # Rows that come at random have long pauses, and the fewer we have seen, the longer the next may be.
    return (3 + 20 / len(days)) * int(pauses[-1])


def _longest_pause_in_this_season(times: NDArray[np.int64], active_days: NDArray[np.int64]) -> int:
    """At this time of earlier years."""
    pause_starts = times[:-1]
    ago = times[-1] - pause_starts
    from_anniversary = np.abs((ago + _YEAR / 2) % _YEAR - _YEAR / 2)
    in_season = (ago > _SEASON) & (ago < _SEASONS_KEPT * _YEAR + _SEASON) & (from_anniversary <= _SEASON)
    # A table's first days are sparse, which says nothing of the season.
    in_season &= pause_starts >= active_days[:_FIRST_DAYS][-1] * DAY
    return int(np.diff(times).max(where=in_season, initial=0))
