"""How long a table may go without a new row, judged by its own past."""

import numpy as np
from numpy.typing import NDArray

from reldl.utils.times import DAY, SECOND

HOUR = 3600 * SECOND

_YEAR = 365.2425 * DAY
_SEASON, _SEASONS_KEPT = 30 * DAY, 3
_FEWEST_DAYS, _FIRST_DAYS, _DAYS_FOR_DAILY, _RECENT_DAYS = 6, 20, 30, 100


def ordinary_silence(times: NDArray[np.int64]) -> int | None:
    """The longest silence after these sorted times that raises no alarm; None if they are too few to say."""
    active = np.unique(times // DAY)
    days = active[-_RECENT_DAYS:]
    if len(days) < _FEWEST_DAYS:
        return None
    pauses = np.diff(times)
    recent, steps = np.sort(pauses[times[:-1] >= days[0] * DAY]), np.diff(days)
    if len(days) >= _DAYS_FOR_DAILY and np.median(steps) == 1:
        # Weekends recur. A single outage or holiday must not excuse the next stall.
        allowed = 2 * recent[-2]
    elif steps.max() <= 1.25 * np.median(steps):
        allowed = 1.5 * recent[-1]
    else:
        # Rows that come at random have long pauses, and the fewer we have seen, the longer the next may be.
        allowed = (3 + 20 / len(days)) * recent[-1]
    ago = times[-1] - times[:-1]
    same_season = (ago > _SEASON) & (np.abs((ago + _YEAR / 2) % _YEAR - _YEAR / 2) <= _SEASON)
    # A table's first days are sparse, which says nothing of the season.
    same_season &= (ago < _SEASONS_KEPT * _YEAR + _SEASON) & (times[:-1] >= active[:_FIRST_DAYS][-1] * DAY)
    return int(max(allowed, 1.5 * pauses.max(where=same_season, initial=0)))
