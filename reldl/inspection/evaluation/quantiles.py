"""Quantiles of a regression label, read off the validation labels that had similar predictions."""

from collections.abc import Sequence

import numpy as np

from reldl.inspection.evaluation.holdout import Holdout
from reldl.utils.jit import Array

_LABELS_IN_A_GROUP = 150
_MOST_GROUPS = 40


def quantiles_given(predictions: Array, levels: Sequence[float], validation: Holdout) -> Array:
    """`[predictions, levels]`. No distribution is assumed, so skewed and mostly-zero labels work."""
    validation_predictions = validation.predictions["model"]
    order = np.argsort(validation_predictions, kind="stable")
    groups = np.array_split(order, int(np.clip(len(order) // _LABELS_IN_A_GROUP, 1, _MOST_GROUPS)))
    centres = np.array([validation_predictions[group].mean() for group in groups])
    if len(groups) == 1:
        by_group = (centres + np.quantile(validation.labels - validation_predictions, levels))[None]
    else:
        # Sorting keeps a quantile from falling as the prediction rises.
        by_group = np.sort([np.quantile(validation.labels[group], levels) for group in groups], axis=0)
    # Beyond the outermost groups, quantiles move with the prediction.
    beyond = predictions - predictions.clip(centres[0], centres[-1])
    quantiles = np.column_stack([np.interp(predictions, centres, column) + beyond for column in by_group.T])
    return quantiles.clip(min=np.minimum(validation.labels.min(), predictions)[:, None])
