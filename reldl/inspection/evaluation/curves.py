"""The points of an evaluation's plots."""

import numpy as np
import polars as pl

from reldl.inspection.evaluation.holdout import Holdout
from reldl.task.metrics.ranking import Ranking
from reldl.utils.jit import Array

_MOST_POINTS = 200


def curves(kind: str, holdout: Holdout) -> dict[str, pl.DataFrame]:
    """In each frame the first column is x and the second y. Classes are pooled, each against the rest."""
    truth, predicted, weights = holdout.labels, holdout.predictions["model"], holdout.weights
    if kind == "regression":
        return {"predicted_vs_actual": _binned(truth, predicted, weights, 20)}
    if kind == "ranking":
        rates = weights @ (predicted > 0) / (weights @ (truth > 0) or 1)
        return {"hits": pl.DataFrame({"rank": np.arange(1, len(rates) + 1), "hit_rate": rates})}
    if kind == "multiclass":
        truth = truth[:, None] == np.arange(predicted.shape[1])
    weights = np.repeat(weights, predicted.size // len(weights))
    truth, predicted = truth.ravel(), predicted.ravel()
    found = {"calibration": _binned(truth, predicted, weights, 10)}
    if not weights.any() or not (counts := Ranking(truth, predicted).weighed(weights)).varied:
        return found
    recall, alarms = counts.hits / counts.hits[-1], counts.misses / counts.misses[-1]
    # Evenly along the ROC curve, so that its steep start keeps its detail.
    kept = np.unique(np.searchsorted(recall + alarms, np.linspace(0, 2, _MOST_POINTS)))
    roc = {
        "false_positive_rate": np.append(0, alarms[kept]),
        "true_positive_rate": np.append(0, recall[kept]),
        "threshold": np.append(np.inf, counts.thresholds[kept]),
    }
    precision = {"recall": recall, "precision": counts.hits / counts.chosen, "threshold": counts.thresholds}
    return {"roc": pl.DataFrame(roc), "precision_recall": pl.DataFrame(precision)[kept], **found}


def _binned(truth: Array, predicted: Array, weights: Array, bins: int) -> pl.DataFrame:
    """Mean prediction and mean label, in groups of about equal size."""
    groups = np.searchsorted(np.quantile(predicted, np.arange(1, bins) / bins), predicted)
    totals = np.bincount(groups, weights)
    filled = totals > 0
    means = {
        name: np.bincount(groups, weights * x)[filled] / totals[filled]
        for name, x in (("predicted", predicted), ("actual", truth))
    }
    return pl.DataFrame(means | {"count": np.bincount(groups)[filled]})
