"""Yes-or-no labels in order of their scores, from which AUROC and its relatives follow.

The tests hold these metrics to scikit-learn's, which would check and sort the labels again for each resampling.
"""

import math

import numpy as np

from reldl.task.kinds.arrays import Array


class SortedScores:
    """Sorted once, so that a bootstrap can weigh the labels hundreds of times. Equal scores stay together."""

    def __init__(self, truth: Array, scores: Array) -> None:
        negated, self._threshold_indices = np.unique(-scores, return_inverse=True)
        self._thresholds = -negated
        self._truth = truth

    def counts(self, weights: Array) -> "ThresholdCounts":
        positives = np.bincount(self._threshold_indices, weights * self._truth)
        negatives = np.bincount(self._threshold_indices, weights * (1 - self._truth))
        present = positives + negatives > 0
        return ThresholdCounts(
            self._thresholds[present], positives[present].cumsum(), negatives[present].cumsum()
        )


class ThresholdCounts:
    """The weight of the positive and of the negative labels at or above each threshold, highest first."""

    def __init__(self, thresholds: Array, true_positives: Array, false_positives: Array) -> None:
        self.thresholds = thresholds
        self.true_positives = true_positives
        self.false_positives = false_positives
        self.chosen = true_positives + false_positives
        self.has_both_labels = bool(true_positives[-1] and false_positives[-1])

    @property
    def precision(self) -> Array:
        precision: Array = self.true_positives / self.chosen
        return precision

    def auroc(self) -> float:
        if not self.has_both_labels:
            return math.nan
        area = np.trapezoid(np.append(0, self.true_positives), np.append(0, self.false_positives))
        return float(area / (self.true_positives[-1] * self.false_positives[-1]))

    def average_precision(self) -> float:
        if not self.has_both_labels:
            return math.nan
        return float(np.average(self.precision, weights=np.diff(self.true_positives, prepend=0)))

    def top(self, share: float) -> dict[str, float]:
        """Precision, recall and lift in the highest share of the scores. A tie at the edge counts pro rata."""
        size = share * self.chosen[-1]
        hits = float(np.interp(size, np.append(0, self.chosen), np.append(0, self.true_positives)))
        positives = float(self.true_positives[-1])
        recall = hits / positives if positives else math.nan
        return {"precision": float(hits / size), "recall": recall, "lift": recall / share}
