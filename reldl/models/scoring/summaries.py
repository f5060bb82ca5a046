"""The numbers that describe an entity at a cutoff: exact aggregates and past labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import Feature
from reldl.features.aggregates.past_labels import PAST, PastLabels
from reldl.features.graph.walk import CUTOFF
from reldl.features.inputs import Inputs
from reldl.models.scoring.frozen_encoder import PRETRAINED, FrozenEncoder
from reldl.utils.jit import Array

_CHUNK = 2**17


@dataclass
class Summaries:
    inputs: Inputs
    unit: int
    """The length of a horizon."""
    features: list[Feature]
    """The most useful first."""
    stage: FrozenEncoder | None = None
    """What computes the features that are a pretrained encoder's outputs."""

    @property
    def names(self) -> list[str]:
        return list(map(str, self.features))

    @property
    def tables(self) -> set[str]:
        encoded = self.stage.tables if self.stage else set()
        return encoded.union(*(feature.path.tables for feature in self.features))

    def __call__(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
        """`[rows, features]` in float32, with NaN where there is nothing to summarise."""
        if len(rows) <= _CHUNK or not self.features:
            return self._by_feature(snapshot, rows, cutoffs).T
        # Row by row, so that LightGBM can read a split without copying it.
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK))
        parts = (self._by_feature(snapshot, rows[x], cutoffs[x]).T for x in chunks)
        return snapshot.array_cache.spill(parts, (len(rows), len(self.features)))

    def _by_feature(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
        task, seeds = self.inputs.task, self.inputs.seeds(snapshot, rows, cutoffs)
        past = {i: feature for i, feature in enumerate(self.features) if feature.statistic == PAST}
        exact = {i: feature for i, feature in enumerate(self.features) if i not in past}
        table = np.empty((len(self.features), len(rows)), np.float32)
        Aggregator(self.inputs.point_in_time(snapshot)).fill(table, exact, seeds, self.unit)
        encoded = {i: int(x.measure.value or 0) for i, x in past.items() if x.measure.column == PRETRAINED}
        if self.stage and encoded and len(rows):
            table[list(encoded)] = self.stage(self.inputs.point_in_time(snapshot), seeds)[
                list(encoded.values())
            ]
        if past := {i: feature for i, feature in past.items() if i not in encoded}:
            key = "past labels", task.sql, task.entity, task.horizon
            past_labels = snapshot.memoize(key, lambda: PastLabels(task))
            table[list(past)] = past_labels(snapshot, list(past.values()), rows, seeds[:, CUTOFF])
        return table

    def to_dict(self) -> dict[str, Any]:
        stage = {"stage": self.stage.to_dict()} if self.stage else {}
        return {"unit": self.unit, "features": [feature.to_list() for feature in self.features], **stage}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], inputs: Inputs) -> Self:
        features = [Feature.from_list(x, inputs.task.entity) for x in stored["features"]]
        stage = (
            FrozenEncoder.from_dict(stored["stage"], inputs.point_in_time_schema)
            if "stage" in stored
            else None
        )
        return cls(inputs, stored["unit"], features, stage)
