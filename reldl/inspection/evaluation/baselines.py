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

Summarise = Callable[[list[Feature]], Array]
"""Computes features for some entities at their cutoffs."""


@dataclass(frozen=True)
class Baselines:
    features: list[Feature]
    """Of the entity's own row."""
    gbdt: FittedGBDT
    """It has no boosters if the fit could not load LightGBM."""
    rates: list[list[float]] | None
    """For each class, how often it held after a label without it, with it, and after none. Not for regression."""

    def predict(self, objective: Objective, summarise: Summarise, previous: Array | None) -> dict[str, Array]:
        table = summarise(self.features)
        found = {"constant": objective.predictions(torch.zeros(len(table), objective.outputs)).numpy()}
        if previous is not None:
            found["previous_label"] = self._after(previous, found["constant"], objective)
        if self.gbdt.boosters:
            found["entity_trees"] = objective.predictions(self.gbdt.outputs(table)).numpy()
        return found

    def to_dict(self) -> dict[str, Any]:
        return {
            "features": [feature.to_list() for feature in self.features],
            "boosters": [booster.text for booster in self.gbdt.boosters],
            "rates": self.rates,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], entity: str) -> Self:
        gbdt = FittedGBDT(Trees(), [Booster(text) for text in stored["boosters"]])
        return cls([Feature.from_list(x, entity) for x in stored["features"]], gbdt, stored["rates"])

    def _after(self, previous: Array, constant: Array, objective: Objective) -> Array:
        if self.rates is None:
            return np.where(np.isnan(previous[:, 0]), constant, previous[:, 0])
        chances: Array = np.take_along_axis(np.array(self.rates), states(previous), 0)
        if isinstance(objective, Multiclass):
            chances /= chances.sum(1, keepdims=True)
        return chances.reshape(constant.shape)


def states(previous: Array) -> Array:
    """Places in `Baselines.rates`."""
    return np.nan_to_num(previous, nan=2).astype(int)


def as_columns(kind: TaskKind, targets: Array, classes: list[Any]) -> Array:
    """`[labels, classes]` in floats; one column where there are no classes."""
    flags = targets[:, None] == np.arange(len(classes)) if kind.has_one_class and classes else targets
    return np.array(flags, float).reshape(len(targets), -1)


def previous_labels(
    task: TaskSpec, classes: list[Any], summarise: Summarise, known: Labels, places: Array
) -> Array | None:
    """As `as_columns`, the last closed label of the entities at `places`, or NaN. A row labelled once has none."""
    kind = known.task_kind
    if task.per_row or not (kind.is_quantity or kind.is_categorical):
        return None
    if task.query and kind.is_quantity:
        measure = measure_of_numbers("label", known.values, places)
        rescaled = summarise([past_label(task.entity, measure)])
        return rescaled.astype(np.float64) * measure.scale + measure.offset
    if task.query:
        values = as_text(pl.Series(classes)) if classes else [None]
        return summarise([past_label(task.entity, Measure("label", value)) for value in values])
    # Labels that were given cannot be computed again, so take the latest whose window had closed.
    asked = pl.DataFrame({"row": known.rows[places], "time": task.inputs_end(known.cutoffs[places])})
    known = known.whole or known
    distinct, among = np.unique(known.cutoffs, return_inverse=True)
    closed = np.array([task.horizon.after(x) if task.horizon else x + 1 for x in distinct])[among]
    earlier = pl.DataFrame({"row": known.rows, "time": closed}).with_row_index("earlier").sort("time")
    found = (
        asked.with_row_index().sort("time").join_asof(earlier, on="time", by="row", check_sortedness=False)
    )
    index = found.sort("index")["earlier"]
    targets = kind.encode(known.values.gather(index.fill_null(0)), classes)
    return np.where(index.is_null().to_numpy()[:, None], np.nan, as_columns(kind, targets, classes))
