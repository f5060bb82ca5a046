"""Binary tasks: will it happen?"""

from typing import Any

import numpy as np
import polars as pl

from reldl.task.kinds.arrays import Array
from reldl.task.kinds.base import Measurer
from reldl.task.kinds.classification import Classification, log_losses
from reldl.task.kinds.thresholds import SortedScores


class Binary(Classification):
    """The label is a boolean, or 0 and 1. The prediction is the probability that it is true."""

    name = "binary"
    metrics = ("auroc", "average_precision", "log_loss")
    lower_is_better = ("log_loss", "calibration_error")
    has_one_class = True
    is_yes_or_no = True
    summary_title = "Positive share"

    def accepts(self, labels: pl.Series) -> bool:
        if labels.dtype != pl.Boolean and not labels.dtype.is_numeric():
            return False
        return labels.cast(pl.Float64).is_in([0.0, 1.0]).all()

    def cast(self, labels: pl.Series) -> pl.Series:
        return labels.cast(pl.Boolean)

    def encode(self, labels: pl.Series, classes: list[Any]) -> Array:
        return labels.cast(pl.Float64).to_numpy()

    def summaries(self, labels: pl.Series) -> dict[str, pl.Expr]:
        return {"positive share": pl.col("label").mean()}

    def objective(self, metric: str | None, targets: Array, weights: Array) -> str:
        return "Binary"

    def metrics_of(self, targets: Array, predictions: Array) -> Measurer:
        sorted_scores = SortedScores(targets, predictions)
        losses = log_losses(np.where(targets, predictions, 1 - predictions))
        tenths = np.minimum(predictions * 10, 9).astype(int)
        errors = predictions - targets

        def metrics_at(shares: Array) -> dict[str, float]:
            counts = sorted_scores.counts(shares)
            top = counts.top(0.1)
            return {
                "auroc": counts.auroc(),
                "average_precision": counts.average_precision(),
                "log_loss": shares @ losses,
                "calibration_error": np.abs(np.bincount(tenths, shares * errors)).sum(),
                "precision_top_10pct": top["precision"],
                "lift_top_10pct": top["lift"],
            }

        return metrics_at
