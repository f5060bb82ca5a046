"""What a kind of task must say about its labels, its predictions and how good they are."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import polars as pl

from reldl.task.kinds.arrays import Array
from reldl.task.kinds.plots import Plot
from reldl.task.kinds.stored_scores import predictions_in
from reldl.utils.errors import Error

Measurer = Callable[[Array], dict[str, float]]
"""Gives every metric of some predictions, for any weights of their labels."""


class TaskKind(ABC):
    """One kind of task, such as binary or regression. It holds no state, and loads no torch.

    Data passes through a kind in three forms. *Labels* are a Polars series, as SQL returned them.
    *Targets* are the labels as numbers, from `encode`. *Predictions* are the numbers that the kind's objective
    gives, with one row for each example.

    To add a kind, subclass this, write the four abstract methods, and pass the class to `register_kind`.
    If no loss suits it, also register an `Objective` in `models/training/objectives.py`.
    The flags are promises that let other code do more with a kind; one that sets none still fits and scores.

    Attributes:
        name: What `Task(kind=...)` takes, `model.kind` gives, and files hold.
        metrics: Those that `Task(metric=...)` may name. The first is the default.
        lower_is_better: Those of all its metrics that are errors.
        is_quantity: The label is one number, and so is the prediction. It gets quantiles, and past labels
            as inputs.
        is_categorical: The label says which classes hold, and the predictions are their probabilities.
            It gets past labels as inputs.
        has_one_class: Exactly one class holds, and the target is its number. Classes can be balanced.
        is_yes_or_no: The label is true or false. A column with any two values can serve.
        has_target: The label lists rows of the task's `target` table, and the model ranks those rows.
        label_cost: How much memory a label takes in a fit, as a multiple of the usual.
        summary_title: The title of the chart of `summaries` over time.
    """

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    is_quantity: ClassVar[bool] = False
    is_categorical: ClassVar[bool] = False
    has_one_class: ClassVar[bool] = False
    is_yes_or_no: ClassVar[bool] = False
    has_target: ClassVar[bool] = False
    label_cost: ClassVar[int] = 1
    summary_title: ClassVar[str] = "Label"

    # Labels

    @abstractmethod
    def accepts(self, labels: pl.Series) -> bool:
        """Whether the labels can be of this kind."""

    def cast(self, labels: pl.Series) -> pl.Series:
        """Accepted labels in the type that users see them in."""
        return labels

    def classes(self, labels: pl.Series) -> list[Any]:
        """The classes of the training labels, in order, if each has a column of predictions."""
        return []

    @abstractmethod
    def encode(self, labels: pl.Series, classes: list[Any]) -> Array:
        """The targets: the labels as numbers, with one row for each."""

    def strata(self, labels: pl.Series) -> Array:
        """A whole number for each label. A random split shares out those with one number alike."""
        return labels.rank("min").to_numpy().astype(np.int64)

    def summaries(self, labels: pl.Series) -> dict[str, pl.Expr]:
        """By name, what sums up a group of these labels in a view, as expressions of the column "label"."""
        return {}

    # Training

    def can_learn_from(self, targets: Array) -> bool:
        """Whether the training targets differ, so that there is something to learn."""
        return bool(np.ptp(targets.astype(float), axis=0).any())

    def check_targets(self, targets: Array, training: Array) -> None:  # noqa: B027
        """Refuse targets that training could not cope with. `training` are the indices of that split."""

    def training_weights(self, targets: Array, weights: Array) -> Array:
        """What each example weighs in the loss."""
        return weights

    @abstractmethod
    def objective(self, metric: str | None, targets: Array, weights: Array) -> str:
        """The name of the objective that trains on these targets, among `models.training.objectives`."""

    # Predictions

    def prediction_columns(self, predictions: Array, classes: list[Any]) -> dict[str, pl.Series]:
        """The columns that `predict` returns after the key and the cutoff."""
        return {"prediction": pl.Series(predictions)}

    def score_columns(self, classes: list[Any]) -> list[str]:
        """Which of `prediction_columns` hold the predictions, in their order."""
        return ["prediction"]

    def read_scores(self, scores: pl.DataFrame, classes: list[Any]) -> Array:
        """The predictions in a frame that `predict` returned earlier."""
        names = self.score_columns(classes)
        predictions = predictions_in(scores, names).to_numpy()
        return predictions[:, 0] if names == ["prediction"] else predictions

    def entropy(self, predictions: Array) -> Array:
        """How unsure each prediction is."""
        raise Error(
            f"A {self.name} model has no one label to be unsure of. `clusters` gives diverse entities."
        )

    # Evaluation

    @abstractmethod
    def metrics_of(self, targets: Array, predictions: Array) -> Measurer:
        """A function from weights that sum to 1 to every metric, with NaN for one that is undefined.

        A bootstrap calls that function hundreds of times, so work that needs no weights belongs outside it.
        """

    def plots(self, targets: Array, predictions: Array, weights: Array) -> dict[str, Plot]:
        """The curves of an evaluation, by name."""
        return {}

    def measurer(self, targets: Array, predictions: Array) -> Measurer:
        """`measure` for any weights."""
        metrics_at = self.metrics_of(targets, predictions)

        def weighed(weights: Array) -> dict[str, float]:
            if not weights.any():
                return dict.fromkeys(weighed(np.ones(len(weights))), math.nan)
            shares = weights / weights.sum(dtype=float)
            return {name: float(value) for name, value in metrics_at(shares).items()}

        return weighed

    def measure(self, targets: Array, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        """Every metric of this kind. One that these labels leave undefined is NaN."""
        return self.measurer(targets, predictions)(np.ones(len(targets)) if weights is None else weights)
