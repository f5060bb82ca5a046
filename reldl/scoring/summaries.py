"""The numbers that describe an entity at a cutoff: exact aggregates and past labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reldl.aggregates.compute import Aggregator
from reldl.aggregates.features import Feature
from reldl.aggregates.past_labels import PAST, PastLabels
from reldl.graph.kernel import Array
from reldl.graph.walk import CUTOFF
from reldl.inputs import Inputs
from reldl.snapshot.snapshot import Snapshot

_CHUNK = 2**17


@dataclass
class Summaries:
    inputs: Inputs
    unit: int
    """The length of a horizon."""
    features: list[Feature]
    """The most useful first."""

    @property
    def names(self) -> list[str]:
        return list(map(str, self.features))

    @property
    def tables(self) -> set[str]:
        return set().union(*(feature.path.tables for feature in self.features))

    def __call__(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
        """`[rows, features]` in float32, with NaN where there is nothing to summarise."""
        task, revealed = self.inputs.task, self.inputs.revealed(snapshot)
        past_labels = snapshot.remember(
            ("past labels", task.sql, task.entity, task.horizon), lambda: PastLabels(task)
        )
        seeds = self.inputs.seeds(snapshot, rows, cutoffs)
        past = {i: feature for i, feature in enumerate(self.features) if feature.statistic == PAST}
        table = np.empty((len(self.features), len(rows)), np.float32)
        exact = {i: feature for i, feature in enumerate(self.features) if i not in past}
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            Aggregator(revealed).fill(table[:, part], exact, seeds[part], self.unit)
        if past:
            table[list(past)] = past_labels(snapshot, list(past.values()), rows, seeds[:, CUTOFF])
        return table.T

    def to_dict(self) -> dict[str, Any]:
        return {"unit": self.unit, "features": [feature.to_list() for feature in self.features]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], inputs: Inputs) -> Self:
        return cls(
            inputs, stored["unit"], [Feature.from_list(x, inputs.task.entity) for x in stored["features"]]
        )
