"""Quantiles of a regression label, read off the validation labels that had similar predictions."""

from collections.abc import Sequence

import numpy as np

from reldl.inspection.evaluation.holdout import Holdout
from reldl.utils.jit import Array

_GROUP = 150


def quantiles_given(predicted: Array, levels: Sequence[float], validation: Holdout) -> Array:
    """`[predictions, levels]`. No distribution is assumed, so skewed and mostly-zero labels work."""
    known = validation.predictions["model"]
    order = np.argsort(known, kind="stable")
    groups = np.array_split(order, int(np.clip(len(order) // _GROUP, 1, 40)))
    centres = np.array([known[x].mean() for x in groups])
    if len(groups) == 1:
        table = (centres + np.quantile(validation.labels - known, levels))[None]
    else:
        table = np.sort([np.quantile(validation.labels[x], levels) for x in groups], axis=0)
    # Beyond the outermost groups, quantiles move with the prediction.
    beyond = predicted - predicted.clip(centres[0], centres[-1])
    found = np.column_stack([np.interp(predicted, centres, column) + beyond for column in table.T])
    return found.clip(min=np.minimum(validation.labels.min(), predicted)[:, None])
