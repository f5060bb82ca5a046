"""The whole network, from sampled rows to one output for each seed."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame

from reldl.graph.context import context_width
from reldl.graph.sampler import Block, plan_hops, tables_of
from reldl.nn.config import GNN
from reldl.nn.dropout import Dropout
from reldl.nn.encoders import row_encoder
from reldl.nn.layers import LAYERS
from reldl.nn.rows import TableStats
from reldl.schema import Schema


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
        self.layers = nn.ModuleList(LAYERS[config.conv](hop, config) for hop in reversed(hops))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in hops)
        self.summaries = None
        if summaries:
            self.summaries = nn.Sequential(Dropout(config.dropout), nn.Linear(summaries, width), nn.ReLU())
        self.head = nn.Sequential(
            Dropout(config.dropout),
            nn.Linear(width * (1 + bool(summaries)), width),
            nn.ReLU(),
            nn.Linear(width, outputs),
        )

    def forward(self, batch: Batch) -> Tensor:
        states = {}
        for table, encoder, weight in zip(self.tables, self.rows, self.contexts, strict=True):
            part = batch.tables[table]
            rows = encoder(part.frame)
            rows = rows if part.places is None else rows.index_select(0, part.places)
            states[table] = rows.addmm_(part.context, weight.T).relu_()
        for layer, norm, block in zip(self.layers, self.norms, reversed(batch.blocks), strict=True):
            states = {table: norm(x).relu_() for table, x in layer(states, block).items()}
        seeds = states[self.entity].index_select(0, batch.seeds)
        if self.summaries:
            seeds = torch.cat([seeds, self.summaries(batch.summaries)], 1)
        out: Tensor = self.head(seeds)
        return out
