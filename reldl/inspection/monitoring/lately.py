"""Whether a table's latest days fall short of its own past, in rows or in the share of them that is sound.

Days without rows are left to `rhythm`. So a stretch of three days may be three seasons of a yearly table.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from reldl.inspection.monitoring.tallies import UNDATED, Tally, running
from reldl.utils.jit import Array

_STRETCHES = (1, 2, 3, 5, 7, 10, 14, 21, 28, 42, 56, 84, 112, 168, 252, 364)
"""Their lengths in days. One of them nearly fits a fault of any age, and so has a past without that fault."""
_YEAR = 365
_REMEMBERED = 3 * _YEAR + 30
_FEWEST_PRECEDENTS = 5
_BASELINE_STRETCHES = 2
_BASELINE_DAYS = 14
_WEEK = 7
_MOST_LOST = 0.5
_NEARLY_ALL_LOST = 0.25
_BELOW_PRECEDENT = 0.6
_USUALLY_SOUND = 0.9
_SOME_LOST = 0.75
_DEVIATIONS = 4
_FEWEST_EXPECTED = 20


class Shortfall(NamedTuple):
    """From one day on, so many rows were `found` where so many were `expected`, out of so many `rows`."""

    first_day: int
    found: int
    expected: float
    rows: int


def too_few_rows(tally: Tally, fewest_days: int, earliest: int = UNDATED) -> Shortfall | None:
    """The latest stretch, if it lost most rows beside the days before it, and by more than any earlier one did.

    In a table with rows on most days, a stretch of under `fewest_days` is a holiday or a load's lag.
    None counts that starts before the day `earliest`.
    """
    if len(tally.days) <= _FEWEST_PRECEDENTS:
        return None
    is_daily = np.median(np.diff(tally.days[-_YEAR:])) == 1
    knows_the_seasons = tally.days[-1] - tally.days[0] > _YEAR
    totals = running(tally.rows)
    shortfalls = []
    for length, ends in _stretches(tally):
        if (is_daily and length < fewest_days) or tally.days[-length] < earliest:
            continue
        starts = ends - length
        baseline = max(_BASELINE_STRETCHES * length, _BASELINE_DAYS if is_daily else 0)
        baseline_starts = (starts - baseline).clip(0)
        found = totals[ends] - totals[starts]
        expected = (totals[starts] - totals[baseline_starts]) * length / (starts - baseline_starts)
        # The end of a peak is no loss, so a typical day's rows count too.
        typical = np.median(tally.rows[max(starts[-1] - 4 * baseline, 0) : starts[-1]])
        expected[-1] = min(expected[-1], typical * length)
        may_be_a_holiday = not knows_the_seasons or (is_daily and length < _WEEK)
        limit = _NEARLY_ALL_LOST if may_be_a_holiday else _MOST_LOST
        precedent = _lowest(found, expected)
        if precedent is None or not _is_short(
            found[-1], expected[-1], min(limit, _BELOW_PRECEDENT * precedent)
        ):
            continue
        if _drops_at_once(totals, length, expected[-1] / length):
            shortfalls.append(Shortfall(tally.days[starts[-1]], found[-1], expected[-1], found[-1]))
    return _clearest(shortfalls)


def is_loss(sound: int, rows: int, usual_share: float) -> bool:
    """Whether too few rows are sound. A link that many rows never had may come and go, so it must nearly vanish."""
    limit = _SOME_LOST if usual_share >= _USUALLY_SOUND else _NEARLY_ALL_LOST
    return bool(_is_short(sound, rows * usual_share, limit))


def is_total_loss(sound: int, rows: int, usual_share: float) -> bool:
    """Whether no row is sound, which chance does not explain."""
    return not sound and is_loss(sound, rows, usual_share)


def too_few_sound(tally: Tally, is_fault: Callable[[int, int, float], bool] = is_loss) -> Shortfall | None:
    """The latest stretch, if a far smaller share of its rows is sound than in any earlier one."""
    totals = running(tally.rows)
    sound_totals = running(tally.sound)
    shortfalls = []
    for length, ends in _stretches(tally):
        rows = totals[ends] - totals[ends - length]
        found = sound_totals[ends] - sound_totals[ends - length]
        usual = np.median(found[:-1] / rows[:-1])
        precedent = _lowest(found, rows * usual)
        # If earlier stretches were all too small to say, the usual share stands for them.
        lowest = usual * min(1 if precedent is None else precedent, 1)
        if is_fault(found[-1], rows[-1], lowest):
            shortfalls.append(Shortfall(tally.days[-length], found[-1], rows[-1] * usual, rows[-1]))
    return _clearest(shortfalls)


def _stretches(tally: Tally) -> Iterator[tuple[int, Array]]:
    """For each length, where the stretches end that are over before the latest starts, and then where that ends."""
    count = len(tally.days)
    for length in _STRETCHES:
        ends = np.arange(max(length + 1, count - length - _REMEMBERED), count - length + 1)
        if len(ends) >= _FEWEST_PRECEDENTS:
            yield length, np.append(ends, count)


def _drops_at_once(totals: Array, length: int, usual: float) -> bool:
    """Whether the `usual` rows a day fell from one week to the next, near the stretch's start. A decline is slower."""
    if length < _WEEK:
        return True
    start = len(totals) - 1 - length
    turns = np.arange(max(start - length // 2, _WEEK), start + length // 2 + 1)
    before = totals[turns] - totals[turns - _WEEK]
    after = totals[(turns + _WEEK).clip(max=len(totals) - 1)] - totals[turns]
    is_whole = turns + _WEEK < len(totals)
    was_usual = before >= _MOST_LOST * usual * _WEEK
    return bool((is_whole & was_usual & _is_short(after, before, _MOST_LOST)).any())


def _lowest(found: Array, expected: Array) -> float | None:
    """The least that an earlier stretch had of what was expected, if any was large enough to say."""
    telling = expected[:-1] >= _FEWEST_EXPECTED
    if telling.sum() < _FEWEST_PRECEDENTS:
        return None
    return float((found[:-1][telling] / expected[:-1][telling]).min())


def _is_short(found: Array | float, expected: Array | float, limit: float) -> Array:
    beyond_chance = (expected >= _FEWEST_EXPECTED) & (expected - found > _DEVIATIONS * np.sqrt(expected))
    return np.asarray(beyond_chance & (found < limit * expected))


def _clearest(shortfalls: list[Shortfall]) -> Shortfall | None:
    """The one that is least likely by chance, which best fits the fault."""
    return max(shortfalls, key=lambda it: (it.expected - it.found) ** 2 / it.expected, default=None)
