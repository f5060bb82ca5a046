"""A frozen network whose outputs are further features."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load, save

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import Feature, Measure, fits_schema
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.blocks.base import FeatureBlock, FeatureRequest, TrainingRows, register_block
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.loop import outputs_for
from reldl.nn.network import Headless
from reldl.utils.jit import Array

_GRID = 16
"""Outputs are rounded to a multiple of its inverse."""


@register_block
@dataclass(frozen=True)
class FrozenEncoder(FeatureBlock):
    """The outputs of a pretrained network. `pretrain` makes one, and `plans.Frozen` adds it to a fit."""

    name = "pretrained"

    gnn: FittedGNN
    reads: list[Feature]
    """The exact aggregates that the network reads."""
    foresees: bool
    """Whether its head has learnt the coming links. If not, its outputs are the states before the head."""

    @classmethod
    def fit(cls, training: TrainingRows) -> None:
        """A fit does not pretrain by itself."""

    @property
    def features(self) -> list[Feature]:
        """One for each output."""
        own_row = Path(Anchor(self.gnn.context.entity))
        width = self.gnn.context.outputs if self.foresees else self.gnn.network.width
        return [
            Feature(own_row, Measure("(pretrained)", str(i)), "past", block=self.name) for i in range(width)
        ]

    def candidates(self, training: TrainingRows) -> Iterator[Feature]:
        return iter(self.features)

    def fill(self, out: Array, features: Mapping[int, Feature], request: FeatureRequest) -> None:
        if len(request.rows):
            wanted = [int(feature.measure.value or 0) for feature in features.values()]
            out[list(features)] = self(request.point_in_time, request.seeds)[wanted]

    def __call__(self, point_in_time: Snapshot, seeds: Array) -> Array:
        """`[outputs, seeds]`."""
        gnn = self.gnn
        aggregates = np.empty((len(self.reads), len(seeds)), np.float32)
        Aggregator(point_in_time).fill(aggregates, dict(enumerate(self.reads)), seeds, gnn.context.unit)
        network = gnn.network if self.foresees else Headless(gnn.network)
        outputs = outputs_for(network, gnn.loader(point_in_time), seeds, gnn.scaled(aggregates.T))
        # Trees would tell apart the last bits, which change with the batch.
        return (outputs.T * _GRID).round().div(_GRID).numpy()

    def can_compute(self, feature: Feature, schema: Schema) -> bool:
        return feature in self.features and all(fits_schema(read, schema) for read in self.reads)

    def tables(self, features: Sequence[Feature] = ()) -> set[str]:
        """Every output depends on all the tables that the network reads."""
        return set(self.gnn.encodings) | super().tables(self.reads)

    def to_dict(self) -> dict[str, Any]:
        context = self.gnn.context
        weights = {name: weight.cpu().clone() for name, weight in self.gnn.network.state_dict().items()}
        return {
            "frame": [context.entity, context.outputs, context.unit, context.seed],
            "reads": [feature.to_list() for feature in self.reads],
            "foresees": self.foresees,
            "network": self.gnn.to_dict(),
            "weights": b64encode(save(weights)).decode(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], schema: Schema) -> Self:
        entity, outputs, unit, seed = stored["frame"]
        context = NetworkContext(schema, entity, outputs, unit, seed, torch.device("cpu"))
        gnn = FittedGNN.from_dict(stored["network"], load(b64decode(stored["weights"])), context, {})
        reads = [Feature.from_list(feature, entity) for feature in stored["reads"]]
        return cls(gnn, reads, stored["foresees"])
