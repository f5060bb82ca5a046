"""What the binary, multiclass and multilabel kinds share."""

from typing import Any

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_text
from reldl.task.kinds.arrays import Array
from reldl.task.kinds.base import TaskKind
from reldl.task.kinds.plots import Plot, probability_plots
from reldl.task.kinds.stored_scores import SCORES
from reldl.utils.errors import Error

CLASSES_SHOWN = 5
"""How many classes a view of the labels sums up."""
_MOST_CLASSES = 1000


class Classification(TaskKind):
    """A kind whose predictions are probabilities."""

    is_categorical = True
    summary_title = "Classes"

    def score_columns(self, classes: list[Any]) -> list[str]:
        return [f"probability_{name}" for name in classes] or ["prediction"]

    def read_scores(self, scores: pl.DataFrame, classes: list[Any]) -> Array:
        probabilities = super().read_scores(scores, classes)
        if not ((probabilities >= 0) & (probabilities <= 1)).all():
            raise Error(
                f"{SCORES} holds values outside 0 to 1. Give the probabilities that this model predicted."
            )
        return probabilities

    def entropy(self, predictions: Array) -> Array:
        """The sum over classes that each hold or fail on their own."""
        each = entropy_terms(predictions) + entropy_terms(1 - predictions)
        total: Array = each if each.ndim == 1 else each.sum(1)
        return total

    def plots(self, targets: Array, predictions: Array, weights: Array) -> dict[str, Plot]:
        return probability_plots(targets, predictions, weights)

    def probability_columns(self, predictions: Array, classes: list[Any]) -> dict[str, pl.Series]:
        """One column for each class."""
        names = self.score_columns(classes)
        return {name: pl.Series(column) for name, column in zip(names, predictions.T, strict=True)}


def distinct_classes(values: pl.Series) -> list[Any]:
    """In order. Too many are an error."""
    distinct = values.drop_nulls().unique()
    if len(distinct) > _MOST_CLASSES:
        raise Error(
            f"The label has {len(distinct):,} classes, and the limit is {_MOST_CLASSES:,}. "
            "Group the rare ones into one."
        )
    return sorted(distinct.to_list())


def commonest_classes(values: pl.Series) -> pl.Series:
    """Those that a view of the labels sums up."""
    counts = values.drop_nulls().alias("class").value_counts()
    return counts.sort("count", "class", descending=[True, False])["class"].head(CLASSES_SHOWN)


def class_numbers(values: pl.Series, classes: list[Any]) -> Array:
    """Each value's index in `classes`, or -1 for one that training never saw."""
    known = pl.Enum(as_text(pl.Series(classes)))
    return as_text(values).cast(known, strict=False).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()


def log_losses(probabilities_of_truth: Array) -> Array:
    """From the probability that was given to what happened."""
    losses: Array = -np.log(probabilities_of_truth.clip(1e-15))
    return losses


def entropy_terms(probabilities: Array) -> Array:
    """`-p log p` for each probability."""
    from scipy.special import entr  # SciPy is slow to load, and making a task does not need it.

    terms: Array = entr(probabilities)
    return terms
