"""Regression tasks: how much will it be?"""

import math
from typing import Any

import numpy as np
import polars as pl

from reldl.task.kinds.arrays import Array
from reldl.task.kinds.base import Measurer, TaskKind
from reldl.task.kinds.plots import Plot, binned_means
from reldl.utils.errors import Error
from reldl.utils.magnitudes import middle_and_spread

WIDEST_RATIO = 1e12
"""Losses are in float32, where the square of a far greater ratio overflows."""
_LARGEST = 1e100
_LEAST_SPREAD = 1e-100
"""Between the two, sums of squared errors neither overflow nor vanish."""
_SKEWED = 2.0
_LEAST_MEAN = 1e-12
"""As a share of the largest label. Weights can put the mean so low that ratios to it overflow."""


class Regression(TaskKind):
    """The label is a number. The prediction is its mean or, with the metric "mae", its median."""

    name = "regression"
    metrics = ("rmse", "mae", "r2")
    lower_is_better = ("rmse", "mae")
    is_quantity = True

    def accepts(self, labels: pl.Series) -> bool:
        return labels.dtype == pl.Boolean or labels.dtype.is_numeric()

    def cast(self, labels: pl.Series) -> pl.Series:
        if labels.dtype == pl.Boolean:
            return labels.cast(pl.Int64)
        if labels.dtype == pl.Float64:
            _check_size(labels.filter(labels.is_finite()))
        return labels

    def encode(self, labels: pl.Series, classes: list[Any]) -> Array:
        return labels.cast(pl.Float64).to_numpy()

    def strata(self, labels: pl.Series) -> Array:
        """Each label's tenth."""
        tenths: Array = super().strata(labels) * 10 // (len(labels) + 1)
        return tenths

    def summaries(self, labels: pl.Series) -> dict[str, pl.Expr]:
        return {"mean": pl.col("label").mean(), "median": pl.col("label").median()}

    def check_targets(self, targets: Array, training: Array) -> None:
        """Refuse labels whose differences rounding would swallow."""
        middle, spread = middle_and_spread(targets[training])
        if spread < _LEAST_SPREAD:
            raise Error(
                f"The labels differ by only about {spread:.1g}, and the least that can be learnt is "
                f"{_LEAST_SPREAD:g}. Give them in a smaller unit or as logarithms."
            )
        farthest = targets[np.abs(targets - middle).argmax()]
        if abs(farthest - middle) > spread * WIDEST_RATIO:
            raise Error(
                f"A label is {farthest:g}, while most are within {spread:.3g} of {middle:g}, so it would drown them. "
                "Make it NULL if it stands for a missing value, or else cap the labels or give their logarithms."
            )

    def objective(self, metric: str | None, targets: Array, weights: Array) -> str:
        if metric == "mae":
            return "Median"
        return "SkewedMean" if _is_skewed_amount(targets, weights) else "Mean"

    def metrics_of(self, targets: Array, predictions: Array) -> Measurer:
        errors = np.abs(predictions - targets)

        def metrics_at(shares: Array) -> dict[str, float]:
            squared_error = shares @ errors**2
            variance = shares @ (targets - shares @ targets) ** 2
            r2 = 1 - squared_error / variance if np.ptp(targets[shares > 0]) else math.nan
            return {"rmse": squared_error**0.5, "mae": shares @ errors, "r2": r2}

        return metrics_at

    def plots(self, targets: Array, predictions: Array, weights: Array) -> dict[str, Plot]:
        points = binned_means(targets, predictions, weights, bins=20)
        return {"predicted_vs_actual": Plot("Mean label", points, diagonal=True)}


def _check_size(labels: pl.Series) -> None:
    huge = labels.filter(labels.abs() > _LARGEST)
    if len(huge):
        raise Error(
            f"A label is {huge[0]:g}, and labels must be within {_LARGEST:g} of zero. Give them in a larger "
            "unit or as logarithms, or make that one NULL if it stands for a missing value."
        )


def _is_skewed_amount(targets: Array, weights: Array) -> bool:
    """Whether the labels start near zero and have a long tail, as counts and sums of money do."""
    mean = float(np.average(targets, 0, weights))
    spread = float(targets.std())
    # Labels far from zero are all alike as ratios, which is how a log link sees them.
    is_amount = 0 <= float(targets.min()) < spread and mean > float(targets.max()) * _LEAST_MEAN
    return is_amount and bool(np.mean(((targets - mean) / spread) ** 3) > _SKEWED)
