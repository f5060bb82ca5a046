"""Whose labels would teach a model most."""

import numpy as np

from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.evaluation.quantiles import quantiles_given
from reldl.task.kinds import TaskKind
from reldl.utils.jit import Array


def uncertainty(kind: TaskKind, predicted: Array, validation: Holdout) -> Array:
    """The entropy of each prediction or, for a number, the width of its 80% interval."""
    if kind.is_quantity:
        return np.diff(quantiles_given(predicted, [0.1, 0.9], validation))[:, 0]
    return kind.entropy(predicted)


def uncertain_and_diverse(points: Array, doubts: Array, count: int) -> Array:
    """The most doubtful first, and then again and again the greatest doubt times distance from those chosen."""
    chosen: list[int] = []
    distances = np.full(len(points), np.inf)
    gains = doubts.astype(np.float64)
    for _ in range(min(count, len(points))):
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        gains = doubts * distances
    return np.array(chosen, np.int64)
