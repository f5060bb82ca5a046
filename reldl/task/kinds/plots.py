"""The points of an evaluation's plots."""

from typing import NamedTuple

import numpy as np
import polars as pl

from reldl.task.kinds.arrays import Array
from reldl.task.kinds.thresholds import SortedScores

_MOST_POINTS = 200


class Plot(NamedTuple):
    """A curve, and how to draw it. The first column of `points` is x, and the second is y."""

    title: str
    points: pl.DataFrame
    percent: bool = False
    diagonal: bool = False


def probability_plots(truth: Array, probabilities: Array, weights: Array) -> dict[str, Plot]:
    """ROC, precision and calibration. With `[labels, classes]`, classes are pooled, each against the rest."""
    weights = np.repeat(weights, probabilities.size // len(weights))
    truth = truth.ravel()
    probabilities = probabilities.ravel()
    binned = binned_means(truth, probabilities, weights, bins=10)
    calibration = Plot("Calibration: actual rate", binned, percent=True, diagonal=True)
    counts = SortedScores(truth, probabilities).counts(weights) if weights.any() else None
    if counts is None or not counts.has_both_labels:
        return {"calibration": calibration}

    recall = counts.true_positives / counts.true_positives[-1]
    false_positive_rate = counts.false_positives / counts.false_positives[-1]
    # Points are kept evenly along the ROC curve, so that its steep start keeps its detail.
    kept = np.unique(np.searchsorted(recall + false_positive_rate, np.linspace(0, 2, _MOST_POINTS)))
    roc = {
        "false_positive_rate": np.append(0, false_positive_rate[kept]),
        "true_positive_rate": np.append(0, recall[kept]),
        "threshold": np.append(np.inf, counts.thresholds[kept]),
    }
    precision_recall = {
        "recall": recall[kept],
        "precision": counts.precision[kept],
        "threshold": counts.thresholds[kept],
    }
    return {
        "roc": Plot("ROC: true positive rate", pl.DataFrame(roc), percent=True, diagonal=True),
        "precision_recall": Plot("Precision", pl.DataFrame(precision_recall), percent=True),
        "calibration": calibration,
    }


def binned_means(truth: Array, predictions: Array, weights: Array, bins: int) -> pl.DataFrame:
    """The mean prediction and the mean label, in groups of about equal size."""
    edges = np.quantile(predictions, np.arange(1, bins) / bins)
    groups = np.searchsorted(edges, predictions)
    totals = np.bincount(groups, weights)
    filled = totals > 0
    return pl.DataFrame(
        {
            "predicted": np.bincount(groups, weights * predictions)[filled] / totals[filled],
            "actual": np.bincount(groups, weights * truth)[filled] / totals[filled],
            "count": np.bincount(groups)[filled],
        }
    )
