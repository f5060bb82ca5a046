"""Labels that a model did not learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.utils.jit import Array

_COLUMNS = ("entities", "cutoffs", "labels", "weights")


@dataclass(frozen=True)
class Holdout:
    """Labels, and what the model and any others predicted for them."""

    entities: Array
    """Numbers from 0 that tell only which labels share an entity."""
    cutoffs: Array
    labels: Array
    weights: Array
    predictions: dict[str, Array]

    @classmethod
    def of(
        cls, rows: Array, cutoffs: Array, labels: Array, weights: Array, predictions: dict[str, Array]
    ) -> Self:
        """Entities are numbered as they first appear, which hides their rows."""
        _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
        return cls(firsts.argsort().argsort()[places], cutoffs, labels, weights, predictions)

    def __getitem__(self, places: Array) -> Self:
        predictions = {name: x[places] for name, x in self.predictions.items()}
        entities, cutoffs, labels, weights = (getattr(self, name)[places] for name in _COLUMNS)
        return self.of(entities, cutoffs, labels, weights, predictions)

    def to_arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _COLUMNS} | self.predictions

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        predictions = {name: x for name, x in arrays.items() if name not in _COLUMNS}
        return cls(**{name: arrays[name] for name in _COLUMNS}, predictions=predictions)
