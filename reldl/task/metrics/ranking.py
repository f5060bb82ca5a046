"""Yes-or-no labels in order of their scores."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Ranking:
    """Sorted once, so that a bootstrap can weigh the labels hundreds of times. Equal scores stay together."""

    def __init__(self, truth: Array, predicted: Array) -> None:
        negated, self._places = np.unique(-predicted, return_inverse=True)
        self.thresholds, self._truth = -negated, truth

    def weighed(self, weights: Array) -> "Counts":
        hits, misses = (np.bincount(self._places, weights * x) for x in (self._truth, 1 - self._truth))
        present = hits + misses > 0
        return Counts(self.thresholds[present], hits[present].cumsum(), misses[present].cumsum())


class Counts:
    """The weight of the positive and of the negative labels at or above each threshold, highest first."""

    def __init__(self, thresholds: Array, hits: Array, misses: Array) -> None:
        self.thresholds, self.hits, self.misses = thresholds, hits, misses
        self.chosen = hits + misses
        self.varied = bool(hits[-1] and misses[-1])

    def auroc(self) -> float:
        if not self.varied:
            return math.nan
        area = np.trapezoid(np.append(0, self.hits), np.append(0, self.misses))
        return float(area / (self.hits[-1] * self.misses[-1]))

    def average_precision(self) -> float:
        if not self.varied:
            return math.nan
        return float(np.average(self.hits / self.chosen, weights=np.diff(self.hits, prepend=0)))

    def top(self, share: float) -> dict[str, float]:
        """Precision, recall and lift in the highest share of the scores. A tie at the edge counts pro rata."""
        size = share * self.chosen[-1]
        found = float(np.interp(size, np.append(0, self.chosen), np.append(0, self.hits)))
        recall = found / float(self.hits[-1]) if self.hits[-1] else math.nan
        return {"precision": float(found / size), "recall": recall, "lift": recall / share}
