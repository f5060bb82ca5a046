"""The metrics of each kind of task."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

_Array = NDArray[Any]


def measure(kind: str, truth: _Array, predicted: _Array, weights: _Array | None = None) -> dict[str, float]:
    """Every metric that suits the kind. One that these labels leave undefined is NaN."""
    values = _MEASURES[kind](truth, predicted, weights)
    return {name: float(value) for name, value in values.items()}


def _binary(truth: _Array, predicted: _Array, weights: _Array | None) -> dict[str, float]:
    varied = np.ptp(truth) > 0
    return {
        "auroc": metrics.roc_auc_score(truth, predicted, sample_weight=weights) if varied else math.nan,
        "average_precision": metrics.average_precision_score(truth, predicted, sample_weight=weights)
        if varied
        else math.nan,
        "log_loss": _log_loss(np.where(truth, predicted, 1 - predicted), weights),
        "calibration_error": _calibration_error(truth, predicted, weights),
    }


def _calibration_error(truth: _Array, predicted: _Array, weights: _Array | None) -> float:
    """The mean gap between predicted and observed rates, over ten bins of equal width."""
    shares = np.full(len(truth), 1 / len(truth)) if weights is None else weights / weights.sum()
    bins = np.minimum(predicted * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, shares * (predicted - truth))).sum())


def _regression(truth: _Array, predicted: _Array, weights: _Array | None) -> dict[str, float]:
    return {
        "rmse": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
        "mae": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
        "r2": metrics.r2_score(truth, predicted, sample_weight=weights) if np.ptp(truth) else math.nan,
    }


def _multiclass(truth: _Array, predicted: _Array, weights: _Array | None) -> dict[str, float]:
    chosen = predicted.argmax(1)
    return {
        "accuracy": metrics.accuracy_score(truth, chosen, sample_weight=weights),
        "macro_f1": metrics.f1_score(truth, chosen, average="macro", sample_weight=weights, zero_division=0),
        "log_loss": _log_loss(np.where(truth >= 0, predicted[np.arange(len(truth)), truth], 0), weights),
    }


def _multilabel(truth: _Array, predicted: _Array, weights: _Array | None) -> dict[str, float]:
    varied = [i for i in range(truth.shape[1]) if 0 < truth[:, i].sum() < len(truth)]
    aurocs = [metrics.roc_auc_score(truth[:, i], predicted[:, i], sample_weight=weights) for i in varied]
    hits, sizes = (
        np.average(x, 0, weights) for x in (truth & (predicted >= 0.5), 1.0 * truth + (predicted >= 0.5))
    )
    return {
        "auroc": float(np.mean(aurocs)) if aurocs else math.nan,
        "micro_f1": 2 * hits.sum() / max(sizes.sum(), 1e-12),
        "macro_f1": np.mean(2 * hits / sizes.clip(1e-12)),
        "log_loss": _log_loss(np.where(truth, predicted, 1 - predicted), weights),
    }


def _log_loss(of_truth: _Array, weights: _Array | None) -> float:
    """From the probability given to what happened."""
    return float(np.average(-np.log(of_truth.clip(1e-15)), 0, weights).mean())


_MEASURES = {
    "binary": _binary,
    "regression": _regression,
    "multiclass": _multiclass,
    "multilabel": _multilabel,
}
