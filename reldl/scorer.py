"""A network with all that it needs to read a snapshot."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from reldl.encoding.tables import TableEncoding
from reldl.graph.build import graph_of
from reldl.graph.kernel import Array
from reldl.graph.sampler import Sampler, plan_hops, tables_of
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.schema import Schema
from reldl.snapshot.snapshot import Snapshot
from reldl.training.loader import Loader
from reldl.training.loop import outputs_for
from reldl.training.objectives import Objective


@dataclass
class Scorer:
    schema: Schema
    """Of the inputs, as the audit left them."""
    entity: str
    config: GNN
    encodings: dict[str, TableEncoding]
    objective: Objective
    unit: int
    """The scale of ages."""
    seed: int
    device: torch.device
    network: Network = field(init=False)

    def __post_init__(self) -> None:
        stats = {table: encoding.stats for table, encoding in self.encodings.items()}
        self.network = Network(self.schema, self.entity, stats, self.config, self.objective.outputs).to(
            self.device
        )
        self._loaders: WeakKeyDictionary[Snapshot, Loader] = WeakKeyDictionary()

    @staticmethod
    def fit_encodings(inputs: Snapshot, entity: str, config: GNN, until: int) -> dict[str, TableEncoding]:
        """Statistics of the tables within the network's reach, from their rows before `until`."""
        tables = tables_of(plan_hops(inputs.schema, entity, len(config.neighbors))[-1])
        return {table: TableEncoding.fit(inputs, table, until) for table in tables}

    def loader(self, inputs: Snapshot) -> Loader:
        """The loader over a snapshot, which is encoded once."""
        if inputs not in self._loaders:
            graph, frames = graph_of(inputs), {}
            for table, encoding in self.encodings.items():
                nodes = graph.nodes[table]
                frames[table] = encoding.encode(inputs.frames[table], np.append(nodes.rows, len(nodes)))
            sampler = Sampler(graph, self.entity, self.config.neighbors, self.config.sampling, self.seed)
            self._loaders[inputs] = Loader(sampler, frames, self.unit, self.device)
        return self._loaders[inputs]

    def predict(self, inputs: Snapshot, seeds: Array) -> Array:
        outputs = torch.empty(0, self.objective.outputs)
        if len(seeds):
            outputs = outputs_for(self.network, self.loader(inputs), seeds)
        return self.objective.predictions(outputs).numpy()

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Settings and statistics as JSON values, and the weights."""
        settings = {
            "config": asdict(self.config),
            "encodings": {table: encoding.to_dict() for table, encoding in self.encodings.items()},
            "objective": vars(self.objective),
            "unit": self.unit,
            "seed": self.seed,
        }
        return settings, dict(self.network.state_dict())

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        weights: Mapping[str, Tensor],
        schema: Schema,
        entity: str,
        objective: type[Objective],
        device: torch.device,
    ) -> Self:
        encodings = {
            x: TableEncoding.from_dict(stats, schema.inputs(x)) for x, stats in settings["encodings"].items()
        }
        config, fitted = GNN(**settings["config"]), objective(**settings["objective"])
        with torch.random.fork_rng([]):
            scorer = cls(
                schema, entity, config, encodings, fitted, settings["unit"], settings["seed"], device
            )
        scorer.network.load_state_dict(weights)
        return scorer
