"""Comparing the youngest rows with older ones.

The youngest rows show an input before anything has been added to it or changed in it. Cohorts also differ for honest
reasons, such as seasons and trends, so the same comparison is made at earlier points, as if the data had ended there.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from reldl.task.audit.aftermath import Outcome
from reldl.task.audit.association import FEWEST_ROWS, explained, explained_each, group_means
from reldl.task.audit.excerpt import Excerpt
from reldl.task.audit.undated import Undated
from reldl.utils.jit import Array

_SMALLEST_COHORT = 6
_OLDER = 4
"""A cohort is compared with so many times as many rows that came just before it."""
_SLOWEST_ARRIVALS = 2.5
"""A last cohort that took so many times as long to arrive is the tail of an extract, and is not typical."""
_CLEAR = 3.0
"""In standard errors."""
_CUT_SHORT = 4.0
_CHANCE = 4.5
"""The most that any of a table's cohorts stands out by, if they are all alike."""
_STEP = 0.9
"""Where earlier cohorts take steps, the last must take one of about the largest size."""
_FAINTEST_SHARE = 0.02
_ONE_PARENT = 0.15
"""The largest share of a cohort that may take its time from one row."""
_FEW_STATES = 3
_TIED_TO_TIME = 0.3
"""The share of the rows' order that an input's values explain."""
_TREND = 0.8
"""A rank correlation with time."""


class Lack(NamedTuple):
    """How clearly the youngest rows lack values that older rows have, in standard errors."""

    at_end: float
    earlier: float
    """How far an honest cohort might do so, by the most that any earlier one stands out."""


class Following(NamedTuple):
    """How an input relates to an outcome for which the youngest rows have had no time."""

    outcome: Outcome
    share: float
    """Of the outcome's variance, how much the input explains."""
    log_odds: float
    """That the input is written with the outcome and so falls short with it, against its being there from the start."""


class Cohorts:
    """An excerpt's rows, which come youngest first, and what has happened to them."""

    def __init__(self, excerpt: Excerpt, outcomes: list[Outcome], has_ages: bool) -> None:
        self.sizes = _typical_sizes(excerpt) if has_ages else np.empty(0, np.int64)
        self.outcomes = [outcome for outcome in outcomes if 0 < outcome.happened.mean() < 1]
        happened = np.array([outcome.happened for outcome in self.outcomes], np.float32)
        happened = happened.reshape(-1, len(excerpt)).T
        self._surprises = _within_cohorts(happened)
        self._shortfalls = _shortfall(_running_totals(happened), 0, self.sizes)

    @property
    def are_cut_short(self) -> bool:
        """Whether the copy was taken while the youngest rows were still waiting for something."""
        is_own = [outcome.shows_the_cut for outcome in self.outcomes]
        return bool((self._shortfalls[:, np.array(is_own, bool)] >= _CUT_SHORT).any())

    def lack(self, undated: Undated, any_value: bool, largest_ratio: float) -> Lack:
        """Whether the youngest rows still hold one first value, or with `any_value`, merely lack a common one."""
        flags = undated.flags
        is_two_sided = any_value or undated.numbers is not None
        is_missing = (undated.groups == 0)[:, None].astype(np.float32)
        totals = _running_totals(np.hstack([flags if is_two_sided else is_missing, 1 - flags]))
        # Earlier cohorts to compare with must fit in.
        sizes = self.sizes[self.sizes * (3 * _OLDER + 2) <= len(flags)]
        young, older = _shares(totals, 0, sizes)
        shortfalls = np.where(young <= largest_ratio * older, _shortfall(totals, 0, sizes), 0)
        best = Lack(0.0, 0.0)
        for size, at_end in zip(sizes, shortfalls.max(1, initial=0), strict=True):
            if at_end >= _CLEAR:
                earlier = np.abs(_shortfall(totals, _earlier_starts(size, len(flags)), size)).max()
                # Where cohorts differ by more than chance, they may differ by much more.
                earlier += max(earlier - _CHANCE, 0)
                if at_end - earlier > best.at_end - best.earlier:
                    best = Lack(at_end, earlier)
        return best

    def is_settling(self, undated: Undated) -> bool:
        """Whether the youngest rows stand out in it at all."""
        lack = self.lack(undated, any_value=True, largest_ratio=1)
        return lack.at_end >= max(_CHANCE, lack.earlier)

    def followings(self, undated: Undated) -> Iterator[Following]:
        """One for each outcome that goes with the input."""
        rows = len(undated.groups)
        if rows < FEWEST_ROWS or not undated.flags.size:
            return
        correlations = _within_cohorts(undated.flags).T @ self._surprises
        shares = np.square(correlations).max(0)
        is_many_valued = undated.numbers is None and undated.items is None and undated.flags.shape[1] > 2
        # Values that each belong to one time would explain the shortfall of the youngest by being theirs.
        is_many_valued = is_many_valued and explained(np.arange(rows), undated.groups) < _TIED_TO_TIME
        if is_many_valued:
            shares = np.maximum(shares, explained_each(self._surprises, undated.groups))
        for index in np.flatnonzero(shares >= max(_FAINTEST_SHARE, 16 / rows)):
            outcome = self.outcomes[index]
            if outcome.source == undated.key or shares[index] < outcome.least_share:
                continue
            # A log's last state tells that no row follows, and was true at its time.
            if outcome.least_share and undated.numbers is None and undated.group_count > _FEW_STATES:
                continue
            if is_many_valued:
                levels = group_means(self._surprises[:, index], undated.groups)
                flag = (levels > (levels.max() + levels.min()) / 4).astype(np.float32)
            else:
                question = np.abs(correlations[:, index]).argmax()
                is_positive = correlations[question, index] > 0
                flag = undated.flags[:, question] if is_positive else 1 - undated.flags[:, question]
            log_odds = self._log_odds(undated, flag, int(index), np.sqrt(shares[index]))
            yield Following(outcome, float(shares[index]), log_odds)

    def _log_odds(self, undated: Undated, flag: Array, outcome: int, correlation: float) -> float:
        """What is written with an outcome falls short by the outcome's own shortfall times their correlation."""
        if self._shortfalls[:, outcome].max(initial=0) < _CLEAR:
            return 0.0
        size = self.sizes[self._shortfalls[:, outcome].argmax()]
        totals = _running_totals(flag[:, None])
        observed = _shortfall(totals, 0, size).item()
        expected = correlation * self._shortfalls[:, outcome].max()
        starts = _earlier_starts(size, len(flag))
        earlier = _shortfall(totals, starts, size)
        # Rows that arrive together are often alike, and a trend makes every cohort fall short.
        noise = max(float(np.sqrt(np.square(earlier).mean())), 1.0) if earlier.size else 2.0
        log_odds = float((expected * observed - expected**2 / 2) / noise**2)
        if log_odds > 0 and starts.size:
            # Years and versions succeed one another all the time, each in its turn.
            largest_step = np.abs(_shortfall(_running_totals(undated.flags), starts, size)).max()
            return log_odds if observed >= _STEP * largest_step or largest_step < _CHANCE else 0.0
        return log_odds


def follows_the_calendar(undated: Undated) -> bool:
    """Whether its numbers or its parents move on with their rows' times, so that every cohort differs from the last."""
    if undated.role == "link":
        return explained(np.arange(len(undated.groups)), undated.groups) >= _TREND
    if undated.numbers is None or np.count_nonzero(undated.groups) < FEWEST_ROWS:
        return False
    known = undated.groups[undated.groups > 0]
    return bool(np.ptp(known) and abs(np.corrcoef(known, np.arange(len(known)))[0, 1]) >= _TREND)


def grows_from_nothing(undated: Undated) -> bool:
    """Of an input that follows the calendar: whether it counts up from each row's birth, as a tenure does."""
    if undated.numbers is None:
        return False
    numbers = np.nan_to_num(undated.numbers)
    youngest = numbers[: max(len(numbers) // 100, _SMALLEST_COHORT)]
    return bool(numbers.min() >= 0 and youngest.mean() < 0.1 * numbers.mean())


def _typical_sizes(excerpt: Excerpt) -> Array:
    """The sizes of the last cohorts to try: those that arrived at about the usual pace."""
    sizes = (_SMALLEST_COHORT * np.sqrt(2) ** np.arange(32)).astype(np.int64)
    sizes = sizes[sizes * (_OLDER + 1) < len(excerpt)]
    born = excerpt.born.astype(float)
    took = born[0] - born[sizes - 1]
    usual = (born[sizes - 1] - born[sizes * (_OLDER + 1)]) / _OLDER
    # A long wind-down is steady from one cohort to the next, but slow beside the table's busy middle.
    busy = np.subtract(*np.quantile(born, [0.75, 0.25])) * 2 * sizes / len(born)
    is_typical = (took <= _SLOWEST_ARRIVALS * np.minimum(usual, 2 * busy)) & (usual > 0)
    for link in excerpt.snapshot.schema[excerpt.table].time_from:
        # The lines of one large order are alike, and count as one.
        parents = excerpt.snapshot.parents(link)[excerpt.rows]
        largest = np.array([np.unique(parents[:size], return_counts=True)[1].max() for size in sizes])
        is_typical &= largest <= np.maximum(_ONE_PARENT * sizes, 1)
    typical: Array = sizes[is_typical]
    return typical


def _earlier_starts(size: int, rows: int) -> Array:
    return np.arange(_OLDER * size, rows - (_OLDER + 1) * size + 1, max(size // 2, 1))


def _running_totals(flags: Array) -> Array:
    return np.vstack([np.zeros(flags.shape[1], np.float32), flags.cumsum(0, np.float32)])


def _shares(totals: Array, starts: Array | int, sizes: Array | int) -> tuple[Array, Array]:
    """`[cohorts, flags]`: the share of each flag in each cohort, and in the rows that came just before."""
    size = np.asarray(sizes)[..., None]
    middles = np.add(starts, sizes)
    young = totals[middles] - totals[starts]
    older = totals[middles + np.multiply(sizes, _OLDER)] - totals[middles]
    return young / size, older / (size * _OLDER)


def _shortfall(totals: Array, starts: Array | int, sizes: Array | int) -> Array:
    """In standard errors. The root of the deviance stays true to that scale even for rare flags."""
    young, older = _shares(totals, starts, sizes)
    pooled = (young + _OLDER * older) / (_OLDER + 1)
    gain = _log_likelihood(young) + _OLDER * _log_likelihood(older) - (_OLDER + 1) * _log_likelihood(pooled)
    deviance = 2 * np.asarray(sizes)[..., None] * gain.clip(0)
    shortfall: Array = np.sign(older - young) * np.sqrt(deviance)
    return shortfall


def _log_likelihood(share: Array) -> Array:
    share = share.clip(0, 1)
    likelihood: Array = xlogy(share, share) + xlogy(1 - share, 1 - share)
    return likelihood


def _within_cohorts(flags: Array) -> Array:
    """Each flag less its mean among rows of about the same age, at unit length. Age then correlates nothing."""
    count = min(max(len(flags) // FEWEST_ROWS, 1), 16)
    centred = np.vstack([cohort - cohort.mean(0) for cohort in np.array_split(flags, count)])
    scaled: Array = centred / np.linalg.norm(centred, axis=0).clip(1e-6)
    return scaled
