"""Labels that a model did not learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reldl.utils.jit import Array


@dataclass(frozen=True)
class Holdout:
    """Labels, and what the model and any others predicted for them.

    Attributes:
        entities: Numbers from 0 that tell only which labels share an entity.
        cutoffs: Each label's.
        labels: As their kind encodes them.
        weights: Each label's.
        predictions: By who made them: "model", its members and the baselines.
        is_scored: Whether `predict` would score each label's entity at its cutoff. None if it would score all.
    """

    entities: Array
    cutoffs: Array
    labels: Array
    weights: Array
    predictions: dict[str, Array]
    is_scored: Array | None = None

    @classmethod
    def of(
        cls, rows: Array, cutoffs: Array, labels: Array, weights: Array, predictions: dict[str, Array]
    ) -> Self:
        """Entities are numbered as they first appear, which hides their rows."""
        _, firsts, groups = np.unique(rows, return_index=True, return_inverse=True)
        order_of_appearance = firsts.argsort().argsort()
        return cls(order_of_appearance[groups], cutoffs, labels, weights, predictions)

    def __getitem__(self, indices: Array) -> Self:
        return self.of(
            self.entities[indices],
            self.cutoffs[indices],
            self.labels[indices],
            self.weights[indices],
            {name: predictions[indices] for name, predictions in self.predictions.items()},
        )

    def marked(self, is_scored: Array) -> Self:
        """The same labels, knowing which of them `predict` would score."""
        return self if is_scored.all() else replace(self, is_scored=is_scored)

    @property
    def scored(self) -> Self:
        """The labels that `predict` would score; or all, if it would score none."""
        if self.is_scored is None or not self.is_scored.any():
            return self
        return self[self.is_scored]

    def to_arrays(self) -> dict[str, Array]:
        """By the names that a model file gives them."""
        marks = {} if self.is_scored is None else {"is_scored": self.is_scored}
        return {
            "entities": self.entities,
            "cutoffs": self.cutoffs,
            "labels": self.labels,
            "weights": self.weights,
            **marks,
            **self.predictions,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Read what `to_arrays` wrote."""
        remaining = dict(arrays)
        return cls(
            entities=remaining.pop("entities"),
            cutoffs=remaining.pop("cutoffs"),
            labels=remaining.pop("labels"),
            weights=remaining.pop("weights"),
            is_scored=remaining.pop("is_scored", None),
            predictions=remaining,
        )
