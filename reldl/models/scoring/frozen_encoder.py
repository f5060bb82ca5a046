"""A frozen network whose outputs are further summaries."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from safetensors.torch import load, save

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import Feature, Measure
from reldl.features.aggregates.past_labels import PAST
from reldl.features.aggregates.paths import Anchor, Path
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.loop import outputs_for
from reldl.nn.network import Headless, Network
from reldl.utils.jit import Array

PRETRAINED = "(pretrained)"
_GRID = 16
"""Outputs are rounded to a multiple of its inverse."""


@dataclass(frozen=True)
class FrozenEncoder:
    gnn: FittedGNN
    reads: list[Feature]
    foresees: bool
    """Whether its head has learnt the coming links. If not, its outputs are the states before the head."""

    @property
    def features(self) -> list[Feature]:
        """Like past labels, they sum up an entity's past, and cannot be traced to its rows."""
        own = Path(Anchor(self.gnn.frame.entity))
        width = self.gnn.frame.outputs if self.foresees else self.gnn.network.width
        return [Feature(own, Measure(PRETRAINED, str(i)), PAST) for i in range(width)]

    @property
    def tables(self) -> set[str]:
        return set(self.gnn.encodings).union(*(feature.path.tables for feature in self.reads))

    def __call__(self, point_in_time: Snapshot, seeds: Array) -> Array:
        """`[outputs, seeds]`."""
        table = np.empty((len(self.reads), len(seeds)), np.float32)
        Aggregator(point_in_time).fill(table, dict(enumerate(self.reads)), seeds, self.gnn.frame.unit)
        gnn = self.gnn
        network = gnn.network if self.foresees else cast(Network, Headless(gnn.network))
        outputs = outputs_for(network, gnn.loader(point_in_time), seeds, gnn.scaled(table.T))
        # Trees would tell apart the last bits, which change with the batch.
        return (outputs.T * _GRID).round().div(_GRID).numpy()

    def to_dict(self) -> dict[str, Any]:
        frame, weights = self.gnn.frame, self.gnn.network.state_dict()
        return {
            "frame": [frame.entity, frame.outputs, frame.unit, frame.seed],
            "reads": [feature.to_list() for feature in self.reads],
            "foresees": self.foresees,
            "network": self.gnn.to_dict(),
            "weights": b64encode(save({name: x.cpu().clone() for name, x in weights.items()})).decode(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], schema: Schema) -> Self:
        entity, outputs, unit, seed = stored["frame"]
        frame = NetworkContext(schema, entity, outputs, unit, seed, torch.device("cpu"))
        gnn = FittedGNN.from_dict(stored["network"], load(b64decode(stored["weights"])), frame, {})
        return cls(gnn, [Feature.from_list(x, entity) for x in stored["reads"]], stored["foresees"])
