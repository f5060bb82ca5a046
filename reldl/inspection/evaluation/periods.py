"""How much of a metric comes from telling periods apart, which is of no use to someone who acts within one."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reldl.inspection.evaluation.holdout import Holdout
from reldl.task.kinds import TaskKind
from reldl.utils.jit import Array

_MOST_CUTOFFS = 100
_MOST_PERIODS = 12
_FEWEST_LABELS_IN_A_PERIOD = 10
_SHUFFLES = 8
_BEYOND_CHANCE = 3
"""Standard deviations of the metric of shuffled scores."""


class PeriodEffect(NamedTuple):
    """What a metric owes to the periods."""

    shuffled: float
    """The metric if the scores of each period were dealt out at random among its labels."""
    is_all: bool
    """Whether the scores do no better than that, beyond chance."""


def periods_of(cutoffs: Array) -> Array:
    """Each label's cutoff; or, where cutoffs are many or thin, the first of a group of them."""
    starts = np.unique(cutoffs)
    if len(starts) > _MOST_CUTOFFS or 2 * len(starts) > len(cutoffs):
        period_count = np.clip(len(cutoffs) // _FEWEST_LABELS_IN_A_PERIOD, 1, _MOST_PERIODS)
        starts = np.unique(np.sort(cutoffs)[np.arange(period_count) * len(cutoffs) // period_count])
    firsts: Array = starts[np.searchsorted(starts, cutoffs, "right") - 1]
    return firsts


def within_periods(kind: TaskKind, holdout: Holdout) -> dict[str, float]:
    """The mean of each metric over the periods that define it, by their weight."""
    periods = periods_of(holdout.cutoffs)
    groups = [holdout[np.flatnonzero(periods == period)] for period in np.unique(periods)]
    measured = [kind.measure(group.labels, group.predictions["model"], group.weights) for group in groups]
    weights = np.array([group.weights.sum() for group in groups])
    return {name: _mean(np.array([metrics[name] for metrics in measured]), weights) for name in measured[0]}


def period_effect(kind: TaskKind, holdout: Holdout, metric: str) -> PeriodEffect | None:
    """None unless most of the metric's gain over chance survives shuffling the scores within each period."""
    periods = periods_of(holdout.cutoffs)
    # A ranking's metrics compare items within one label.
    if kind.has_target or len(np.unique(periods)) < 2:
        return None
    sign = -1 if metric in kind.lower_is_better else 1

    def merit(order: Array) -> float:
        predictions = holdout.predictions["model"][order]
        return sign * kind.measure(holdout.labels, predictions, holdout.weights)[metric]

    actual = merit(np.arange(len(periods)))
    chance, chance_spread = _when_shuffled(merit, np.zeros(len(periods)))
    by_periods, spread = _when_shuffled(merit, periods)
    from_periods = by_periods - chance
    from_entities = actual - by_periods
    if not from_periods > max(_BEYOND_CHANCE * chance_spread, from_entities):
        return None
    return PeriodEffect(sign * by_periods, is_all=from_entities <= _BEYOND_CHANCE * spread)


def _when_shuffled(merit: Callable[[Array], float], groups: Array) -> tuple[float, float]:
    """The mean and the standard deviation of the merit, with scores dealt out at random within each group."""
    random = np.random.default_rng(0)
    places = np.argsort(groups, kind="stable")
    merits = []
    for _ in range(_SHUFFLES):
        order = np.empty_like(places)
        order[places] = np.lexsort([random.random(len(groups)), groups])
        merits.append(merit(order))
    return float(np.mean(merits)), float(np.std(merits, ddof=1))


def _mean(values: Array, weights: Array) -> float:
    counts = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[counts], weights=weights[counts])) if counts.any() else math.nan
