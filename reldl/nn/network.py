"""The whole network, from sampled rows to one output for each seed."""

from dataclasses import dataclass
from itertools import cycle

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame

from reldl.data.schema import Schema
from reldl.features.graph.context import context_width
from reldl.features.graph.sampler import Block, plan_hops, tables_of
from reldl.nn.across import ACROSS
from reldl.nn.config import GNN
from reldl.nn.dropout import Dropout
from reldl.nn.encoders import row_encoder
from reldl.nn.layers import layers_for
from reldl.nn.layers.layer import States, add_product
from reldl.nn.memory import Answers, RetrievalBank, Stamps
from reldl.nn.rows import TableStats
from reldl.nn.structure import Gates
from reldl.nn.transformer import Transformer


@dataclass(frozen=True)
class TableBatch:
    frame: TensorFrame
    places: Tensor | None
    """Each visit's row in `frame`, unless they pair up in order."""
    context: Tensor


@dataclass(frozen=True)
class Batch:
    tables: dict[str, TableBatch]
    blocks: list[Block[Tensor]]
    seeds: Tensor
    summaries: Tensor
    stamps: Stamps | None = None
    """For attention across rows."""
    answers: Answers | None = None
    """In training, which makes the batch's own examples the ones attended to."""
    mixing: Tensor | None = None
    """`[seeds]`, in training: how much of each example's state and label is that of the example before it."""
    hints: Tensor | None = None
    """`[seeds, hints]`, in training: the targets of an auxiliary loss."""


class Network(nn.Module):
    """Encodes rows, adds their context, passes messages inwards, and maps each seed to `[outputs]`."""

    def __init__(
        self,
        schema: Schema,
        entity: str,
        stats: dict[str, TableStats],
        summaries: int,
        config: GNN,
        outputs: int,
    ) -> None:
        super().__init__()
        hops, width = plan_hops(schema, entity, len(config.neighbors)), config.channels
        self.config, self.entity, self.tables = config, entity, tables_of(hops[-1])
        self.rows = nn.ModuleList(row_encoder(table, stats[table], config) for table in self.tables)
        self.contexts = nn.ParameterList(
            nn.Linear(context_width(schema, table), width).weight for table in self.tables
        )
        self.transformer = None
        if config.conv == "transformer":
            self.transformer = Transformer(schema, hops, config)
        else:
            self.layers = nn.ModuleList(layers_for(schema, hops, config))
            self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in hops)
        learned = config.structure == "learned"
        self.gates = nn.ModuleList(Gates(hop, config) for hop in reversed(hops) if learned)
        self.width = width * (1 + bool(summaries))
        self.summaries = None
        if summaries:
            self.summaries = nn.Sequential(Dropout(config.dropout), nn.Linear(summaries, width), nn.ReLU())
        self.head = nn.Sequential(
            Dropout(config.dropout),
            nn.Linear(self.width, width),
            nn.ReLU(),
            nn.Linear(width, outputs),
        )
        self.across = None
        if config.across:
            self.across = ACROSS[config.across](self.width, outputs, config)
            self.memory = RetrievalBank.empty(self.width, outputs)

    def forward(self, batch: Batch) -> Tensor:
        return self.decide(self.represent(batch), batch)

    def decide(self, x: Tensor, batch: Batch) -> Tensor:
        """The outputs, from what `represent` gave."""
        if batch.mixing is not None:
            x = x.lerp(x.roll(1, 0), batch.mixing[:, None].to(x.dtype))
        if self.across:
            assert batch.stamps
            # Half precision would blur which rows are nearest.
            with torch.autocast(x.device.type, enabled=False):
                x = x.float()
                memory = (
                    RetrievalBank(x, batch.stamps.contents, batch.answers) if batch.answers else self.memory
                )
                x = self.across(x, memory, memory.visible(batch.stamps))
        out: Tensor = self.head(x)
        return out

    def represent(self, batch: Batch) -> Tensor:
        """`[seeds, self.width]`: each seed's state, and then its encoded summaries if any."""
        states, contexts = self._encoded(batch), {table: x.context for table, x in batch.tables.items()}
        if self.transformer:
            seeds: Tensor = self.transformer(states, batch.blocks, contexts, batch.seeds)
        else:
            for i, (layer, norm, block) in enumerate(zip(cycle(self.layers), self.norms, batch.blocks[::-1])):
                block = self.gates[i](states, block) if self.gates else block
                states = {table: norm(x).relu_() for table, x in layer(states, block, contexts).items()}
            seeds = states[self.entity].index_select(0, batch.seeds)
        return torch.cat([seeds, self.summaries(batch.summaries)], 1) if self.summaries else seeds

    def _encoded(self, batch: Batch) -> States:
        states = {}
        for table, encoder, weight in zip(self.tables, self.rows, self.contexts, strict=True):
            part = batch.tables[table]
            rows = encoder(part.frame)
            rows = rows if part.places is None else rows.index_select(0, part.places)
            states[table] = add_product(rows, part.context, weight.T).relu_()
        return states


class Headless(nn.Module):
    """A network whose outputs are what its head would read."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.config = network, network.config

    def forward(self, batch: Batch) -> Tensor:
        return self.network.represent(batch)
