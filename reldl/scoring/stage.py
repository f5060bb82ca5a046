"""A frozen network whose outputs are further summaries."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from safetensors.torch import load, save

from reldl.aggregates.compute import Aggregator
from reldl.aggregates.features import Feature, Measure
from reldl.aggregates.past_labels import PAST
from reldl.aggregates.paths import Anchor, Path
from reldl.graph.kernel import Array
from reldl.nn.network import Headless, Network
from reldl.schema import Schema
from reldl.scoring.neural import Frame, Neural
from reldl.snapshot.snapshot import Snapshot
from reldl.training.loop import outputs_for

PRETRAINED = "(pretrained)"
_GRID = 16
"""Outputs are rounded to a multiple of its inverse."""


@dataclass(frozen=True)
class Stage:
    neural: Neural
    reads: list[Feature]
    foresees: bool
    """Whether its head has learnt the coming links. If not, its outputs are the states before the head."""

    @property
    def features(self) -> list[Feature]:
        """Like past labels, they sum up an entity's past, and cannot be traced to its rows."""
        own = Path(Anchor(self.neural.frame.entity))
        width = self.neural.frame.outputs if self.foresees else self.neural.network.width
        return [Feature(own, Measure(PRETRAINED, str(i)), PAST) for i in range(width)]

    @property
    def tables(self) -> set[str]:
        return set(self.neural.encodings).union(*(feature.path.tables for feature in self.reads))

    def __call__(self, revealed: Snapshot, seeds: Array) -> Array:
        """`[outputs, seeds]`."""
        table = np.empty((len(self.reads), len(seeds)), np.float32)
        Aggregator(revealed).fill(table, dict(enumerate(self.reads)), seeds, self.neural.frame.unit)
        neural = self.neural
        network = neural.network if self.foresees else cast(Network, Headless(neural.network))
        outputs = outputs_for(network, neural.loader(revealed), seeds, neural.scaled(table.T))
        # Trees would tell apart the last bits, which change with the batch.
        return (outputs.T * _GRID).round().div(_GRID).numpy()

    def to_dict(self) -> dict[str, Any]:
        frame, weights = self.neural.frame, self.neural.network.state_dict()
        return {
            "frame": [frame.entity, frame.outputs, frame.unit, frame.seed],
            "reads": [feature.to_list() for feature in self.reads],
            "foresees": self.foresees,
            "network": self.neural.to_dict(),
            "weights": b64encode(save({name: x.cpu().clone() for name, x in weights.items()})).decode(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], schema: Schema) -> Self:
        entity, outputs, unit, seed = stored["frame"]
        frame = Frame(schema, entity, outputs, unit, seed, torch.device("cpu"))
        neural = Neural.from_dict(stored["network"], load(b64decode(stored["weights"])), frame, {})
        return cls(neural, [Feature.from_list(x, entity) for x in stored["reads"]], stored["foresees"])
