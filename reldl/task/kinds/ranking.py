"""Ranking tasks: which rows of another table will it be linked to?"""

import math
from typing import Any

import numpy as np
import polars as pl

from reldl.task.kinds.arrays import Array
from reldl.task.kinds.base import Measurer, TaskKind
from reldl.task.kinds.plots import Plot
from reldl.utils.errors import Error


class Ranking(TaskKind):
    """The label is a list of keys of the task's `target` table.

    Keys mean nothing without that table, so the ranking model itself writes and reads the lists in a frame of
    scores. Here a target is the length of a label, and the predictions are `[labels, k]` numbers that are
    positive where the listed item is in the label.
    """

    name = "ranking"
    metrics = ("map", "recall", "ndcg")
    has_target = True
    label_cost = 12  # Each label comes with its candidate items.
    summary_title = "Items in a list"

    def accepts(self, labels: pl.Series) -> bool:
        return labels.dtype in (pl.List, pl.Array) or labels.is_empty()

    def cast(self, labels: pl.Series) -> pl.Series:
        if not self.accepts(labels):
            raise Error(
                f"The label holds {labels.dtype} values, where a ranking task needs lists of its target's "
                "keys. Gather each entity's with list(...) and GROUP BY."
            )
        return labels

    def encode(self, labels: pl.Series, classes: list[Any]) -> Array:
        return labels.list.len().cast(pl.Float64).to_numpy()

    def summaries(self, labels: pl.Series) -> dict[str, pl.Expr]:
        return {"mean length": pl.col("label").list.len().mean()}

    def can_learn_from(self, targets: Array) -> bool:
        """Lists of one length may still hold different items."""
        return True

    def objective(self, metric: str | None, targets: Array, weights: Array) -> str:
        return "Relevance"

    def read_scores(self, scores: pl.DataFrame, classes: list[Any]) -> Array:
        """The frame's row numbers, by which the model then finds the lists."""
        return np.arange(scores.height)

    def metrics_of(self, targets: Array, predictions: Array) -> Measurer:
        """An empty label has no best ranking, so it does not count."""
        hits = predictions > 0
        ranks = np.arange(1, predictions.shape[1] + 1)
        possible_hits = targets.clip(1, len(ranks)).astype(np.int64)
        gains = 1 / np.log2(ranks + 1)
        by_label = {
            "map": (hits * hits.cumsum(1) / ranks).sum(1) / possible_hits,
            "recall": hits.sum(1) / targets.clip(1),
            "ndcg": hits @ gains / gains.cumsum()[possible_hits - 1],
        }

        def metrics_at(shares: Array) -> dict[str, float]:
            total = shares @ (targets > 0)
            return {name: shares @ values / total if total else math.nan for name, values in by_label.items()}

        return metrics_at

    def plots(self, targets: Array, predictions: Array, weights: Array) -> dict[str, Plot]:
        hit_rates = weights @ (predictions > 0) / (weights @ (targets > 0) or 1)
        points = pl.DataFrame({"rank": np.arange(1, len(hit_rates) + 1), "hit_rate": hit_rates})
        return {"hits": Plot("Hit rate", points, percent=True)}
