"""The whole network, from sampled rows to one output for each seed."""

import torch
from torch import Tensor, nn

from reldl.data.schema import Schema
from reldl.features.graph.context import context_width
from reldl.features.graph.sampler import plan_hops, tables_of
from reldl.nn.batch import Batch, States, TableBatch
from reldl.nn.config import GNN
from reldl.nn.dropout import Dropout
from reldl.nn.encoders import row_encoder
from reldl.nn.layers.layer import add_product
from reldl.nn.part import Hooks
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import StoredModule, same_names


class Learner(StoredModule):
    """What the training loop takes: a `Network`, or a module that holds one. It maps a `Batch` to outputs."""

    def __init__(self, config: GNN) -> None:
        super().__init__()
        self.config = config


class Network(Learner):
    """A graph neural network over the tables within reach of an entity.

    It works in four steps:

    1. Each table's encoder turns the cells of its rows into states, to which their contexts are added.
    2. The propagation passes messages inwards, hop by hop, until the seeds have their states.
    3. The seeds' tabular features are encoded, and set beside those states.
    4. The head maps the result to `[seeds, outputs]`.

    `represent` takes the first three steps, and `decide` the last. The settings may add hooks, which change
    the edges before each layer or the states before the head.
    """

    stored_names = same_names("rows", "contexts", "head") | {
        "feature_encoder": "summaries",
        "propagation": "",
        "block_hooks": "",
        "head_hooks": "",
    }

    def __init__(
        self,
        schema: Schema,
        entity: str,
        stats: dict[str, TableStats],
        feature_count: int,
        config: GNN,
        outputs: int,
    ) -> None:
        super().__init__(config)
        hops = plan_hops(schema, entity, len(config.neighbors))
        channels = config.channels
        self.entity = entity
        self.tables = tables_of(hops[-1])
        self.width = 2 * channels if feature_count else channels

        # The order of these decides which weights a seed draws, and what older checkpoints' numbers mean.
        self.rows = nn.ModuleList(row_encoder(table, stats[table], config) for table in self.tables)
        self.contexts = nn.ParameterList(
            nn.Linear(context_width(schema, table), channels).weight for table in self.tables
        )
        self.propagation = config.conv_type.propagation(schema, hops, config)
        self.block_hooks = Hooks(hook(hops, config) for hook in config.block_hooks)
        self.feature_encoder = None
        if feature_count:
            self.feature_encoder = nn.Sequential(
                Dropout(config.dropout), nn.Linear(feature_count, channels), nn.ReLU()
            )
        self.head = nn.Sequential(
            Dropout(config.dropout),
            nn.Linear(self.width, channels),
            nn.ReLU(),
            nn.Linear(channels, outputs),
        )
        self.head_hooks = Hooks(hook(self.width, outputs, config) for hook in config.head_hooks)

    def forward(self, batch: Batch) -> Tensor:
        return self.decide(self.represent(batch), batch)

    def represent(self, batch: Batch) -> Tensor:
        """`[seeds, self.width]`: each seed's state, and then its encoded features if any."""
        states: Tensor = self.propagation(self._encode_tables(batch), batch, self.block_hooks)
        if self.feature_encoder is None:
            return states
        return torch.cat([states, self.feature_encoder(batch.features)], 1)

    def decide(self, states: Tensor, batch: Batch) -> Tensor:
        """The outputs, from what `represent` gave."""
        for extra in batch.extras:
            states = extra.before_head(states)
        for hook in self.head_hooks:
            states = hook(states, batch)
        outputs: Tensor = self.head(states)
        return outputs

    def _encode_tables(self, batch: Batch) -> States:
        return {
            table: _encode_visits(batch.tables[table], encoder, context_weight)
            for table, encoder, context_weight in zip(self.tables, self.rows, self.contexts, strict=True)
        }


def _encode_visits(visits: TableBatch, encoder: nn.Module, context_weight: Tensor) -> Tensor:
    states = encoder(visits.frame)
    if visits.places is not None:
        states = states.index_select(0, visits.places)
    return add_product(states, visits.context, context_weight.T).relu_()


class Headless(Learner):
    """A network whose outputs are what its head would read."""

    def __init__(self, network: Network) -> None:
        super().__init__(network.config)
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        return self.network.represent(batch)
