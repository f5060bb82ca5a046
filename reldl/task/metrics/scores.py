"""The metrics of each kind of task, as functions of the labels' weights.

The tests hold them to scikit-learn's, which would check and sort the labels again for each resampling.
"""

import math
from collections.abc import Callable

import numpy as np

from reldl.task.metrics.ranking import Array, Ranking

Measurer = Callable[[Array], dict[str, float]]

LOWER_IS_BETTER = {"log_loss", "calibration_error", "rmse", "mae"}


def measure(kind: str, truth: Array, predicted: Array, weights: Array | None = None) -> dict[str, float]:
    """Every metric that suits the kind. One that these labels leave undefined is NaN."""
    return measurer(kind, truth, predicted)(np.ones(len(truth)) if weights is None else weights)


def measurer(kind: str, truth: Array, predicted: Array) -> Measurer:
    """`measure` for any weights."""
    of_shares = _MEASURERS[kind](truth, predicted)

    def of_weights(weights: Array) -> dict[str, float]:
        if not weights.any():
            return dict.fromkeys(of_weights(np.ones(len(weights))), math.nan)
        return {name: float(x) for name, x in of_shares(weights / weights.sum(dtype=float)).items()}

    return of_weights


def _binary(truth: Array, predicted: Array) -> Measurer:
    ranking, losses = Ranking(truth, predicted), _surprise(np.where(truth, predicted, 1 - predicted))
    tenths, errors = np.minimum(predicted * 10, 9).astype(int), predicted - truth

    def of(shares: Array) -> dict[str, float]:
        counts = ranking.weighed(shares)
        top = counts.top(0.1)
        return {
            "auroc": counts.auroc(),
            "average_precision": counts.average_precision(),
            "log_loss": shares @ losses,
            "calibration_error": np.abs(np.bincount(tenths, shares * errors)).sum(),
            "precision_top_10pct": top["precision"],
            "lift_top_10pct": top["lift"],
        }

    return of


def _regression(truth: Array, predicted: Array) -> Measurer:
    errors = np.abs(predicted - truth)

    def of(shares: Array) -> dict[str, float]:
        squared, variance = shares @ errors**2, shares @ (truth - shares @ truth) ** 2
        r2 = 1 - squared / variance if np.ptp(truth[shares > 0]) else math.nan
        return {"rmse": squared**0.5, "mae": shares @ errors, "r2": r2}

    return of


def _multiclass(truth: Array, predicted: Array) -> Measurer:
    chosen, width = predicted.argmax(1), predicted.shape[1] + 1
    losses = _surprise(np.where(truth >= 0, predicted[np.arange(len(truth)), truth], 0))

    def of(shares: Array) -> dict[str, float]:
        # Shifted by one, since a class that training never saw is -1.
        hits = np.bincount(truth + 1, shares * (chosen == truth), width)
        sizes = np.bincount(truth + 1, shares, width) + np.bincount(chosen + 1, shares, width)
        f1 = 2 * hits[sizes > 0] / sizes[sizes > 0]
        return {"accuracy": hits.sum(), "macro_f1": f1.mean(), "log_loss": shares @ losses}

    return of


def _multilabel(truth: Array, predicted: Array) -> Measurer:
    rankings = [Ranking(*pair) for pair in zip(truth.T, predicted.T, strict=True)]
    losses, chosen = _surprise(np.where(truth, predicted, 1 - predicted)).mean(1), predicted >= 0.5

    def of(shares: Array) -> dict[str, float]:
        aurocs = [counts.auroc() for x in rankings if (counts := x.weighed(shares)).varied]
        hits, sizes = shares @ (truth & chosen), shares @ truth + shares @ chosen
        return {
            "auroc": float(np.mean(aurocs)) if aurocs else math.nan,
            "micro_f1": 2 * hits.sum() / max(sizes.sum(), 1e-12),
            "macro_f1": np.mean(2 * hits / sizes.clip(1e-12)),
            "log_loss": shares @ losses,
        }

    return of


def _ranking(lengths: Array, predicted: Array) -> Measurer:
    """From how many items each label lists, and `[labels, k]` numbers that are positive at the hits.

    An empty label has no best ranking, so it does not count.
    """
    hits, ranks = predicted > 0, np.arange(1, predicted.shape[1] + 1)
    possible, gains = lengths.clip(1, len(ranks)), 1 / np.log2(ranks + 1)
    each = {
        "map": (hits * hits.cumsum(1) / ranks).sum(1) / possible,
        "recall": hits.sum(1) / lengths.clip(1),
        "ndcg": hits @ gains / gains.cumsum()[possible - 1],
    }

    def of(shares: Array) -> dict[str, float]:
        total = shares @ (lengths > 0)
        return {name: shares @ x / total if total else math.nan for name, x in each.items()}

    return of


def _surprise(of_truth: Array) -> Array:
    """The log loss, from the probability given to what happened."""
    losses: Array = -np.log(of_truth.clip(1e-15))
    return losses


_MEASURERS = {
    "binary": _binary,
    "regression": _regression,
    "multiclass": _multiclass,
    "multilabel": _multilabel,
    "ranking": _ranking,
}
