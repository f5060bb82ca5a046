"""Comparing the last period with earlier ones.

Among rows with the same past, a trait predicts the next period's activity alike in every period. A value that was
written at the end of the data knows the last period, and says little about earlier ones.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reldl.task.audit.aftermath import Stream
from reldl.task.audit.association import FEWEST_ROWS, group_means
from reldl.task.audit.excerpt import Excerpt
from reldl.task.audit.undated import Undated
from reldl.utils.jit import Array

_LENGTHS = (0.03, 0.08, 0.2)
"""Of a period, as shares of the stream's span."""
_EARLIER_ENDS = np.linspace(0.25, 0.7, 6)
_RATIO = 1.5
"""A trait's effect may drift by this factor."""
_CLEAR = 3.0
_PAUSES = (0.125, 0.25, 0.5, 1, 2, 4)
"""Rows have the same past if their time since the last event, in periods, and their count fall in the same bins."""
_COUNTS = (1, 2, 4, 8, 16, 64)
_FEWEST_UNUSUAL = 8
_MOST_COMPARISONS = 6


class Foresight(NamedTuple):
    stream: Stream
    excess: float
    """By how many standard errors the input tells the last period better than a trait could."""
    share: float
    """Of the variance of the last period's activity, how much it explains."""
    goes_with_activity: bool
    """Whether larger numbers go with more activity."""


class _Effect(NamedTuple):
    """A flag's effect on activity, as a difference and as a log odds ratio. Each is steady where the other is not."""

    size: Array
    variance: Array


class _Period:
    """How long into a period each row stayed active, against the rows with the same past."""

    def __init__(self, excerpt: Excerpt, stream: Stream, start: float, length: float) -> None:
        family = stream.family
        low, high = np.searchsorted(family.times, [int(start), int(start + length)], "right")
        self._ages = start - excerpt.born.astype(float)
        is_present = self._ages > 0
        past_count = np.bincount(family.owners[:low], minlength=len(excerpt))
        latest = excerpt.born.copy()
        latest[family.owners[:low]] = family.times[:low]
        pause = np.searchsorted(_PAUSES, (start - latest) / length)
        past = 1 + pause + (len(_PAUSES) + 1) * np.searchsorted(_COUNTS, past_count, "right")
        self._strata = np.where(is_present, past, 0)

        active = np.zeros(len(excerpt))
        active[family.owners[low:high]] = 0.5 + 0.5 * (family.times[low:high] - start) / length
        active *= is_present
        self.surprises = active - group_means(active, self._strata)
        self.variances = group_means(self.surprises**2, self._strata)
        total = self.variances.sum()
        self.rows = total**2 / np.square(self.variances).sum() if total else 0.0
        """How many rows have a say. Those that are long gone have none."""
        self.is_telling = self.rows >= FEWEST_ROWS and np.count_nonzero(active) >= _FEWEST_UNUSUAL
        self._has_say = self.variances >= 0.1 * total / max(self.rows, 1)

    def effect(self, flag: Array, age: int) -> _Effect:
        """Among the rows that have reached an age by the period's start."""
        strata = self._strata * (self._ages > age)
        centred = (flag - group_means(flag, strata)) * (strata > 0)
        squares = centred**2
        excess = centred @ self.surprises
        # The larger of two estimates: a flag's few rows may vary more than their strata do.
        variance = max(squares @ self.variances, squares @ self.surprises**2)
        scales = np.array([squares @ self._has_say, squares @ self.variances]).clip(1e-9)
        return _Effect(excess / scales, max(variance, 1e-9) / scales**2)


class _Comparison:
    """The last period of one length, and earlier ones."""

    def __init__(self, excerpt: Excerpt, stream: Stream, length: float) -> None:
        self.excerpt = excerpt
        self.stream = stream
        self.start, self.end = np.quantile(stream.family.times, [0.001, 0.999])
        self.length = max(length * (self.end - self.start), 1)
        self.last = self._period(1)

    @cached_property
    def earlier(self) -> list[_Period]:
        return [period for period in map(self._period, _EARLIER_ENDS) if period.is_telling]

    def _period(self, end: float) -> _Period:
        """The one that ends at a share of the span."""
        start = self.start + end * (self.end - self.start) - self.length
        return _Period(self.excerpt, self.stream, start, self.length)

    def foresight(self, undated: Undated, flag: Array) -> Foresight | None:
        at_end = self.last.effect(flag, undated.start)
        clarity = abs(at_end.size[1]) / np.sqrt(at_end.variance[1])
        if clarity < _CLEAR or not self.earlier:
            return None
        effects = [period.effect(flag, undated.start) for period in self.earlier]
        direction = np.sign(at_end.size)
        sizes = np.array([effect.size for effect in effects])
        weights = 1 / np.array([effect.variance for effect in effects])
        usual = (weights * sizes).sum(0) / weights.sum(0)
        # Long periods overlap, and an honest effect varies from one to the next.
        overlap = max(self.length / max(self.end - self.start, 1) / np.diff(_EARLIER_ENDS)[0], 1)
        spread = (weights * (sizes - usual) ** 2).sum(0) - (len(effects) - 1)
        doubt = (_RATIO**2 * overlap + spread.clip(0)) / weights.sum(0)
        excess = (np.abs(at_end.size) - _RATIO * np.abs(usual)) / np.sqrt(at_end.variance + doubt)
        # Less two standard errors, since this is the best of many flags and periods.
        share = (clarity - 2) ** 2 / self.last.rows
        return Foresight(self.stream, float(excess.min()), float(share), bool(direction[0] > 0))


class Periods:
    """The periods of every stream of an excerpt's later rows."""

    def __init__(self, excerpt: Excerpt, streams: list[Stream]) -> None:
        self._excerpt = excerpt
        self._streams = streams

    def foresights(self, undated: Undated) -> Iterator[Foresight]:
        """Wherever the input says something about the last period."""
        if not self._comparisons or not undated.flags.size:
            return
        surprises, variances = self._last_periods
        shares = undated.flags.T @ variances / variances.sum(0)
        noise = np.sqrt((shares * (1 - shares)).clip(1e-9) * variances.sum(0))
        clarity = np.abs(undated.flags.T @ surprises) / noise
        if undated.role == "dated children":
            # Rows that are early in a stream foretell the stream, and do so best where it is short.
            clarity[:, [each.stream.family.table == undated.table for each in self._comparisons]] = 0
        for index in np.argsort(-clarity.max(0))[:_MOST_COMPARISONS]:
            for question in np.argsort(-clarity[:, index])[:2]:
                if clarity[question, index] >= _CLEAR:
                    flag = undated.flags[:, question]
                    if foresight := self._comparisons[index].foresight(undated, flag):
                        yield foresight

    @cached_property
    def _comparisons(self) -> list[_Comparison]:
        streams = [stream for stream in self._streams if len(stream.family.rows) >= FEWEST_ROWS]
        comparisons = [
            _Comparison(self._excerpt, stream, length) for stream in streams for length in _LENGTHS
        ]
        return [each for each in comparisons if each.last.is_telling]

    @cached_property
    def _last_periods(self) -> tuple[Array, Array]:
        """`[rows, comparisons]`, so that one product screens an input against all."""
        periods = [comparison.last for comparison in self._comparisons]
        surprises = np.column_stack([period.surprises for period in periods])
        variances = np.column_stack([period.variances for period in periods])
        return surprises.astype(np.float32), variances.astype(np.float32)
