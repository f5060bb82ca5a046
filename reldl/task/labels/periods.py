"""Tables that get their rows once a week, a month, a quarter or a year."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import Times, ends, starts
from reldl.task.labels.strays import distinct
from reldl.utils.times import DAY, SECOND, Duration

_WEEK = 7 * DAY
_FEWEST_PERIODS = 4
_LIGHT = 0.05
"""A day with under this share of the usual day's rows is no period."""
_MOST_OFF_PERIOD = 0.05
"""The share of the rows that may fall on such days."""
_REGULAR = 0.8
"""The share of the periods that must follow the one before without a gap."""
_SLACK = 4 * DAY
"""The first and the last working day of a month are within this of its edge."""
_RECENT_PERIODS = 12


@dataclass(frozen=True)
class Periods:
    """The periods for which a table has rows, in order.

    Attributes:
        length: Of one period.
        stamps: The midnight that each one's rows are dated by, as SQL reads it.
        closes: The cutoff that follows each. It sees that period, and its window starts with the next.
        is_followed: Whether the table has the next period too.
        lasts_a_day: Whether a row's time names a day, rather than a whole month or year.
    """

    length: Duration
    stamps: Times
    closes: Times
    is_followed: np.ndarray
    lasts_a_day: bool

    @classmethod
    def of(cls, snapshot: Snapshot, table: str, stream: Times) -> Self | None:
        """Those of a table whose rows end at the times in `stream`, or None if they come at any time."""
        if not len(stream) or len(distinct(stream // DAY)) > 3 * (np.ptp(stream) // _WEEK + 1):
            return None
        row_ends = ends(snapshot, table)
        in_stream = (row_ends >= stream[0]) & (row_ends <= stream[-1])
        row_starts = starts(snapshot, table, "UTC")[in_stream]
        days, counts = np.unique(row_starts // DAY * DAY, return_counts=True)
        grid = _grid(days, counts) or _grid(*_busy(days, counts))
        if grid is None:
            return None
        length, stamps, steps = grid
        closes = _closes_of_months(stamps, length) if length.months else stamps + length.longest
        lasts_a_day = bool(np.median(row_ends[in_stream] - row_starts) < 2 * DAY)
        return cls(length, stamps, closes, np.append(steps == 1, False), lasts_a_day)

    def suit(self, horizon: Duration) -> bool:
        """Whether a window of this length is meant to hold a period, as 30 days are to hold a month."""
        return horizon.longest >= 0.9 * self.length.longest

    def cutoffs(self, horizon: Duration, includes_until: bool) -> tuple[list[int], int]:
        """The cutoffs whose windows hold periods and lack none, and the cutoff that follows the last period.

        SQL that `includes_until` would read one period further, unless cutoffs keep clear of the stamps.
        """
        closes = self.closes
        if includes_until and self.lasts_a_day:
            closes = self.stamps + DAY
        overreach = int(includes_until and not self.lasts_a_day)
        last_of_runs = np.flatnonzero(~self.is_followed)
        usable = []
        for index in np.flatnonzero(self.is_followed):
            until = horizon.after(closes[index]) + overreach
            end_of_run = closes[last_of_runs[np.searchsorted(last_of_runs, index)]]
            if self.stamps[index + 1] < until <= end_of_run:
                usable.append(int(closes[index]))
        return usable, int(closes[-1])


def is_partial(counts: np.ndarray) -> bool:
    """Whether the last of some periods has far fewer rows than any that came shortly before, as if half loaded."""
    earlier = counts[-1 - _RECENT_PERIODS : -1]
    return bool(len(earlier) and 2 * counts[-1] < earlier.min())


def _grid(days: Times, counts: np.ndarray) -> tuple[Duration, Times, np.ndarray] | None:
    """If days with these counts of rows are regular: the period, the days, and the periods from each to the next."""
    stamps = days[:-1] if is_partial(counts) else days
    if len(stamps) < _FEWEST_PERIODS:
        return None
    gap = np.median(np.diff(stamps))
    in_months = gap > 4 * _WEEK
    length, steps = _in_months(stamps) if in_months else _in_weeks(stamps)
    is_regular = length and (steps == 1).mean() >= _REGULAR and (steps >= 1).all() and not (steps % 1).any()
    return (length, stamps, steps) if is_regular else None


def _busy(days: Times, counts: np.ndarray) -> tuple[Times, np.ndarray]:
    """Without the days that hold only a few corrections. Nothing, if those days hold many rows in all."""
    ordered = np.sort(counts)
    usual = ordered[np.searchsorted(ordered.cumsum(), counts.sum() / 2)]
    is_busy = counts >= _LIGHT * usual
    is_busy &= counts[~is_busy].sum() <= _MOST_OFF_PERIOD * counts.sum()
    # Light days that keep the busy ones' weekday are a quiet season, and no corrections.
    is_busy &= len(np.unique(days // DAY % 7)) > 1
    return days[is_busy], counts[is_busy]


def _in_weeks(stamps: Times) -> tuple[Duration, np.ndarray]:
    """The usual gap as whole weeks, and each gap in that unit."""
    gaps = np.diff(stamps)
    length = int(np.median(gaps)) // _WEEK * _WEEK
    return Duration(seconds=length // SECOND), gaps / max(length, 1)


def _in_months(stamps: Times) -> tuple[Duration, np.ndarray]:
    """The usual gap as whole months, and each gap in that unit."""
    gaps = np.diff(_months(stamps)).astype(np.int64)
    length = int(np.median(gaps))
    return Duration(months=length), gaps / max(length, 1)


def _closes_of_months(stamps: Times, length: Duration) -> Times:
    """A period that is dated by its start closes as the next starts, and any other just after its date."""
    months = _months(stamps)
    if (stamps - _instants(months) < _SLACK).all():
        return _instants(months + length.months)
    if (_instants(months + 1) - stamps <= _SLACK).all():
        return _instants(months + 1)
    return stamps + DAY


def _months(instants: Times) -> np.ndarray:
    return instants.astype("datetime64[us]").astype("datetime64[M]")


def _instants(months: np.ndarray) -> Times:
    return months.astype("datetime64[us]").astype(np.int64)
