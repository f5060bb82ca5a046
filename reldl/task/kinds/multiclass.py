"""Multiclass tasks: which one will it be?"""

from typing import Any

import numpy as np
import polars as pl

from reldl.task.kinds.arrays import Array
from reldl.task.kinds.base import Measurer
from reldl.task.kinds.classification import (
    Classification,
    class_numbers,
    commonest_classes,
    distinct_classes,
    entropy_terms,
    log_losses,
)
from reldl.task.kinds.plots import Plot
from reldl.utils.views.wording import stored


class Multiclass(Classification):
    """The label is text or a whole number. The predictions are a probability for each class, and sum to 1.

    A target is the number of its class, or -1 for a class that training never saw.
    """

    name = "multiclass"
    metrics = ("accuracy", "macro_f1", "log_loss")
    lower_is_better = ("log_loss",)
    has_one_class = True

    def accepts(self, labels: pl.Series) -> bool:
        if labels.dtype in (pl.String, pl.Boolean):
            return True
        if not labels.dtype.is_numeric():
            return False
        numbers = labels.cast(pl.Float64)
        return (numbers == numbers.floor()).all()

    def cast(self, labels: pl.Series) -> pl.Series:
        return labels.cast(pl.Int64) if labels.dtype == pl.Boolean else labels

    def classes(self, labels: pl.Series) -> list[Any]:
        return distinct_classes(labels)

    def encode(self, labels: pl.Series, classes: list[Any]) -> Array:
        return class_numbers(labels, classes)

    def summaries(self, labels: pl.Series) -> dict[str, pl.Expr]:
        label = pl.col("label")
        return {f"share of {stored(name)}": (label == name).mean() for name in commonest_classes(labels)}

    def training_weights(self, targets: Array, weights: Array) -> Array:
        """A class that training never saw has no output to learn with."""
        return np.where(targets >= 0, weights, 0.0)

    def objective(self, metric: str | None, targets: Array, weights: Array) -> str:
        return "Multiclass"

    def prediction_columns(self, predictions: Array, classes: list[Any]) -> dict[str, pl.Series]:
        likeliest = pl.Series(classes).gather(predictions.argmax(1))
        return {"prediction": likeliest, **self.probability_columns(predictions, classes)}

    def entropy(self, predictions: Array) -> Array:
        total: Array = entropy_terms(predictions).sum(1)
        return total

    def metrics_of(self, targets: Array, predictions: Array) -> Measurer:
        chosen = predictions.argmax(1)
        losses = log_losses(np.where(targets >= 0, predictions[np.arange(len(targets)), targets], 0))
        # Classes are shifted by one when they are counted, since one that training never saw is -1.
        width = predictions.shape[1] + 1

        def metrics_at(shares: Array) -> dict[str, float]:
            hits = np.bincount(targets + 1, shares * (chosen == targets), width)
            sizes = np.bincount(targets + 1, shares, width) + np.bincount(chosen + 1, shares, width)
            f1 = 2 * hits[sizes > 0] / sizes[sizes > 0]
            return {"accuracy": hits.sum(), "macro_f1": f1.mean(), "log_loss": shares @ losses}

        return metrics_at

    def plots(self, targets: Array, predictions: Array, weights: Array) -> dict[str, Plot]:
        flags = targets[:, None] == np.arange(predictions.shape[1])
        return super().plots(flags, predictions, weights)
