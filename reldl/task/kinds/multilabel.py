"""Multilabel tasks: which of these will happen?"""

import math
from typing import Any

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_items
from reldl.task.kinds.arrays import Array
from reldl.task.kinds.base import Measurer
from reldl.task.kinds.classification import (
    Classification,
    class_numbers,
    commonest_classes,
    distinct_classes,
    log_losses,
)
from reldl.task.kinds.thresholds import SortedScores
from reldl.utils.views.wording import stored

_THRESHOLD = 0.5
"""From this probability on, a class is predicted."""


class Multilabel(Classification):
    """The label is a list of texts or whole numbers. Each class has a probability of its own.

    The targets are `[labels, classes]` flags.
    """

    name = "multilabel"
    metrics = ("auroc", "micro_f1", "macro_f1", "log_loss")
    lower_is_better = ("log_loss",)

    def accepts(self, labels: pl.Series) -> bool:
        if not isinstance(labels.dtype, pl.List):
            return False
        inner = labels.dtype.inner
        return inner.is_integer() or inner in (pl.String, pl.Enum, pl.Categorical, pl.Null)

    def classes(self, labels: pl.Series) -> list[Any]:
        items, _ = as_items(labels)
        return distinct_classes(items)

    def encode(self, labels: pl.Series, classes: list[Any]) -> Array:
        items, rows = as_items(labels)
        numbers = class_numbers(items, classes)
        known = numbers >= 0
        flags = np.zeros((len(labels), len(classes)), bool)
        flags[rows[known], numbers[known]] = True
        return flags

    def strata(self, labels: pl.Series) -> Array:
        return super().strata(labels.list.len())

    def summaries(self, labels: pl.Series) -> dict[str, pl.Expr]:
        lists = pl.col("label").list
        commonest = commonest_classes(labels.explode())
        return {f"share of {stored(name)}": lists.contains(name).mean() for name in commonest}

    def objective(self, metric: str | None, targets: Array, weights: Array) -> str:
        return "Multilabel"

    def prediction_columns(self, predictions: Array, classes: list[Any]) -> dict[str, pl.Series]:
        """`prediction` lists the classes that are likelier than not, the likeliest first."""
        order = np.argsort(-predictions, axis=1, kind="stable")
        ranked = pl.Series(classes).gather(order.ravel()).reshape((-1, len(classes))).arr.to_list()
        lengths = pl.Series((predictions >= _THRESHOLD).sum(1))
        return {
            "prediction": ranked.list.head(pl.lit(lengths)),
            **self.probability_columns(predictions, classes),
        }

    def metrics_of(self, targets: Array, predictions: Array) -> Measurer:
        by_class = [SortedScores(*columns) for columns in zip(targets.T, predictions.T, strict=True)]
        losses = log_losses(np.where(targets, predictions, 1 - predictions)).mean(1)
        chosen = predictions >= _THRESHOLD

        def metrics_at(shares: Array) -> dict[str, float]:
            all_counts = (sorted_scores.counts(shares) for sorted_scores in by_class)
            aurocs = [counts.auroc() for counts in all_counts if counts.has_both_labels]
            hits = shares @ (targets & chosen)
            sizes = shares @ targets + shares @ chosen
            return {
                "auroc": float(np.mean(aurocs)) if aurocs else math.nan,
                "micro_f1": 2 * hits.sum() / max(sizes.sum(), 1e-12),
                "macro_f1": np.mean(2 * hits / sizes.clip(1e-12)),
                "log_loss": shares @ losses,
            }

        return metrics_at
