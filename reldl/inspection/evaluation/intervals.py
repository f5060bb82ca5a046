"""How much a metric owes to which entities happened to be labelled."""

import math
from collections import defaultdict

import numpy as np

from reldl.inspection.evaluation.holdout import Holdout
from reldl.task.kinds import TaskKind

_RESAMPLES = 200


def bootstrap(kind: TaskKind, holdout: Holdout) -> dict[str, tuple[float, float]]:
    """95% intervals. An entity is drawn with all its labels, since they are not independent."""
    measure = kind.measurer(holdout.labels, holdout.predictions["model"])
    entity_count = holdout.entities.max() + 1
    if entity_count == 1:
        return dict.fromkeys(measure(holdout.weights), (math.nan, math.nan))
    random = np.random.default_rng(0)
    resampled = defaultdict(list)
    for _ in range(_RESAMPLES):
        times_drawn = np.bincount(random.integers(entity_count, size=entity_count), minlength=entity_count)
        for metric, value in measure(holdout.weights * times_drawn[holdout.entities]).items():
            resampled[metric].append(value)
    return {metric: _middle_95_percent(values) for metric, values in resampled.items()}


def _middle_95_percent(values: list[float]) -> tuple[float, float]:
    defined = [value for value in values if not math.isnan(value)]
    low, high = np.quantile(defined or [math.nan], [0.025, 0.975])
    return float(low), float(high)
