"""Simple predictors, which a model must beat to be worth its keep."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from reldl.data.snapshot.cells import as_text
from reldl.features.aggregates.features import Feature, Measure, measure_of_numbers
from reldl.features.blocks.past_labels import past_label
from reldl.models.training.boosters import Booster
from reldl.models.training.objectives import Multiclass, Objective
from reldl.models.training.trees import FittedGBDT, Trees
from reldl.task.kinds import TaskKind
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.utils.jit import Array

FeatureComputer = Callable[[list[Feature]], Array]
"""Computes features for some entities at their cutoffs."""


@dataclass(frozen=True)
class Baselines:
    """The fitted baselines of a task that is no ranking: a constant, the previous label, and trees on the entity.

    Attributes:
        features: Those of the entity's own row.
        gbdt: The trees on them. It has no boosters if the fit could not load LightGBM.
        rates: For each class, how often it held after a label without it, after one with it, and after none.
            None unless the labels are classes.
    """

    features: list[Feature]
    gbdt: FittedGBDT
    rates: list[list[float]] | None

    def predict(
        self, objective: Objective, compute_features: FeatureComputer, previous: Array | None
    ) -> dict[str, Array]:
        """Each baseline's predictions, by name. `previous` is what `previous_labels` gave."""
        table = compute_features(self.features)
        constant = objective.predictions(torch.zeros(len(table), objective.outputs)).numpy()
        predictions = {"constant": constant}
        if previous is not None:
            predictions["previous_label"] = self._after(previous, constant, objective)
        if self.gbdt.boosters:
            predictions["entity_trees"] = objective.predictions(self.gbdt.outputs(table)).numpy()
        return predictions

    def to_dict(self) -> dict[str, Any]:
        return {
            "features": [feature.to_list() for feature in self.features],
            "boosters": [booster.text for booster in self.gbdt.boosters],
            "rates": self.rates,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], entity: str) -> Self:
        gbdt = FittedGBDT(Trees(), [Booster(text) for text in stored["boosters"]])
        features = [Feature.from_list(feature, entity) for feature in stored["features"]]
        return cls(features, gbdt, stored["rates"])

    def _after(self, previous: Array, constant: Array, objective: Objective) -> Array:
        if self.rates is None:
            return np.where(np.isnan(previous[:, 0]), constant, previous[:, 0])
        probabilities: Array = np.take_along_axis(np.array(self.rates), states(previous), 0)
        if isinstance(objective, Multiclass):
            probabilities /= probabilities.sum(1, keepdims=True)
        return probabilities.reshape(constant.shape)


def states(previous: Array) -> Array:
    """The rows of `Baselines.rates` for previous labels: 0 without a class, 1 with it, and 2 for no label."""
    return np.nan_to_num(previous, nan=2).astype(int)


def as_columns(kind: TaskKind, targets: Array, classes: list[Any]) -> Array:
    """`[labels, classes]` in floats; one column where there are no classes."""
    flags = targets[:, None] == np.arange(len(classes)) if kind.has_one_class and classes else targets
    return np.array(flags, float).reshape(len(targets), -1)


def previous_labels(
    task: TaskSpec, classes: list[Any], compute_features: FeatureComputer, known: Labels, indices: Array
) -> Array | None:
    """As `as_columns`, the last closed label of the entities at `indices`, or NaN. A row labelled once has none."""
    kind = known.task_kind
    if task.per_row or not (kind.is_quantity or kind.is_categorical):
        return None
    if task.query and kind.is_quantity:
        measure = measure_of_numbers("label", known.values, indices)
        rescaled = compute_features([past_label(task.entity, measure)])
        return rescaled.astype(np.float64) * measure.scale + measure.offset
    if task.query:
        values = as_text(pl.Series(classes)) if classes else [None]
        return compute_features([past_label(task.entity, Measure("label", value)) for value in values])
    return _previous_given_labels(task, classes, known, indices)


def _previous_given_labels(task: TaskSpec, classes: list[Any], known: Labels, indices: Array) -> Array:
    """Labels that were given cannot be computed again, so take the latest whose window had closed."""
    asked = pl.DataFrame({"row": known.rows[indices], "time": task.inputs_end(known.cutoffs[indices])})
    asked = asked.with_row_index("position").sort("time")
    known = known.whole or known
    cutoffs, cutoff_indices = np.unique(known.cutoffs, return_inverse=True)
    window_ends = np.array([task.horizon.after(cutoff) if task.horizon else cutoff + 1 for cutoff in cutoffs])
    closed = pl.DataFrame({"row": known.rows, "time": window_ends[cutoff_indices]})
    closed = closed.with_row_index("previous").sort("time")

    matched = asked.join_asof(closed, on="time", by="row", check_sortedness=False)
    previous = matched.sort("position")["previous"]
    targets = known.task_kind.encode(known.values.gather(previous.fill_null(0)), classes)
    has_none = previous.is_null().to_numpy()[:, None]
    return np.where(has_none, np.nan, as_columns(known.task_kind, targets, classes))
