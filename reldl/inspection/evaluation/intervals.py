"""How much a metric owes to which entities happened to be labelled."""

import math

import numpy as np

from reldl.inspection.evaluation.holdout import Holdout
from reldl.task.metrics import measurer

_RESAMPLES = 200


def bootstrap(kind: str, holdout: Holdout) -> dict[str, tuple[float, float]]:
    """95% intervals. An entity is drawn with all its labels, since they are not independent."""
    measure = measurer(kind, holdout.labels, holdout.predictions["model"])
    random, count = np.random.default_rng(0), holdout.entities.max() + 1
    found = []
    for _ in range(_RESAMPLES):
        drawn = np.bincount(random.integers(count, size=count), minlength=count)
        found.append(measure(holdout.weights * drawn[holdout.entities]))
    return {name: _middle([x[name] for x in found] if count > 1 else []) for name in found[0]}


def _middle(values: list[float]) -> tuple[float, float]:
    defined = [x for x in values if not math.isnan(x)]
    low, high = np.quantile(defined or [math.nan], [0.025, 0.975])
    return float(low), float(high)
