"""What the layers have in common."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from reldl.data.schema import Schema
from reldl.features.graph.graph import Relation
from reldl.features.graph.sampler import Block, Hop, tables_of
from reldl.nn.batch import Batch, Contexts, States
from reldl.nn.part import Conv, Settings
from reldl.nn.stored_names import same_names


@dataclass(frozen=True)
class WeightedBlock(Block[Tensor]):
    weights: dict[Relation, Tensor]
    """`[edges]`, from 0 to 1, for each relation that has any."""


class Incoming(NamedTuple):
    """The edges of one relation into a table's targets."""

    number: int
    """The relation's position in its layer."""
    relation: Relation
    offsets: Tensor
    """Where each target's sources start, and then where the last one's end."""
    sources: Tensor


class Layer(Conv):
    """Maps the states of a block's visits to new states of its targets.

    A target's new state may depend on it and its neighbours alone: other seeds share the block.
    """

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__()
        self.hop = hop
        relations = [relation for incoming in hop.values() for relation in incoming]
        self.relations = {relation: number for number, relation in enumerate(relations)}

    @classmethod
    def for_hops(cls, schema: Schema, hops: list[Hop], config: Settings) -> list[Self]:
        """One layer for each hop from the outermost inwards, or one that serves them all."""
        return [cls(schema, hop, config) for hop in reversed(hops)]

    @classmethod
    def propagation(cls, schema: Schema, hops: list[Hop], config: Settings) -> nn.Module:
        return LayerStack(cls.for_hops(schema, hops, config), hops, config.channels)

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        raise NotImplementedError

    def incoming(self, table: str, block: Block[Tensor]) -> Iterator[Incoming]:
        """Each relation into the table that has edges in this block."""
        for relation in self.hop[table]:
            offsets, sources = block.edges[relation]
            if len(sources):
                yield Incoming(self.relations[relation], relation, offsets, sources)

    def add_messages(
        self,
        out: Tensor,
        table: str,
        states: States,
        block: Block[Tensor],
        weight: Callable[[int], Tensor],
        mode: str = "mean",
    ) -> Tensor:
        """`out + sum over relations r of (the mean or sum of the neighbours along r) @ weight(r)`."""
        for number, relation, _, _ in self.incoming(table, block):
            neighbors = states[relation.source]
            # Transform the sources or the targets' means, whichever are fewer.
            if 2 * len(neighbors) < len(out):
                out = out.add_(reduced(neighbors @ weight(number), block, relation, mode))
            else:
                out = add_product(out, reduced(neighbors, block, relation, mode), weight(number))
        return out

    def pyg_names(self) -> tuple[dict[str, str], list[tuple[str, str, str]]]:
        """Node types by table, and edge types. PyG makes attributes of them, which a table's name may not suit."""
        node_types = {table: f"t{number}" for number, table in enumerate(tables_of(self.hop))}
        edge_types = [
            (node_types[relation.source], f"r{number}", node_types[relation.target])
            for relation, number in self.relations.items()
        ]
        return node_types, edge_types


class RootedLayer(Layer):
    """`x'_i = W_t x_i + b_t + its aggregated messages`. A map for each table stands in for self-loops."""

    stored_names = same_names("roots")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        self.roots = nn.ModuleList(nn.Linear(config.channels, config.channels) for _ in hop)

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        updated = {}
        for table, root in zip(self.hop, self.roots, strict=True):
            own = states[table][: block.targets[table]]
            updated[table] = self.aggregate(root(own), own, table, states, block, contexts)
        return updated

    def aggregate(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        """Add to `out`, in place or not, the messages to the table's targets. `own` are their states."""
        raise NotImplementedError


class LayerStack(nn.Module):
    """Runs layers from the outermost hop inwards, each followed by a layer norm and a ReLU."""

    stored_names = same_names("layers", "norms")

    def __init__(self, layers: Iterable[Layer], hops: list[Hop], channels: int) -> None:
        super().__init__()
        (self.entity,) = hops[0]
        self.layers = nn.ModuleList(layers)
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in hops)

    def forward(self, states: States, batch: Batch, block_hooks: Iterable[nn.Module]) -> Tensor:
        """`[seeds, channels]`."""
        contexts = {table: visits.context for table, visits in batch.tables.items()}
        steps = zip(cycle(self.layers), self.norms, reversed(batch.blocks))
        for depth, (layer, norm, block) in enumerate(steps):
            for hook in block_hooks:
                block = hook(depth, states, block)
            updated = layer(states, block, contexts)
            states = {table: norm(rows).relu_() for table, rows in updated.items()}
        return states[self.entity].index_select(0, batch.seeds)


def edge_targets(offsets: Tensor, sources: Tensor) -> Tensor:
    """The target of each edge."""
    return torch.repeat_interleave(offsets.diff(), output_size=len(sources))


def reduced(states: Tensor, block: Block[Tensor], relation: Relation, mode: str) -> Tensor:
    """The "mean" or "sum" of each target's sources. An edge of weight 0 counts as none."""
    offsets, sources = block.edges[relation]
    if not isinstance(block, WeightedBlock):
        return embedding_bag(sources, states, offsets, mode=mode, include_last_offset=True)
    weights = block.weights[relation]
    sums = embedding_bag(
        sources, states.float(), offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return sums / degrees(block, relation) if mode == "mean" else sums


def degrees(block: Block[Tensor], relation: Relation) -> Tensor:
    """`[targets, 1]`: how many sources each has, or their total weight, but at least 1."""
    offsets, sources = block.edges[relation]
    if not isinstance(block, WeightedBlock):
        return offsets.diff().clamp(min=1)[:, None]
    edges = torch.arange(len(sources), device=sources.device)
    weights = block.weights[relation][:, None]
    return embedding_bag(edges, weights, offsets, mode="sum", include_last_offset=True).clamp(min=1)


def add_product(out: Tensor, inputs: Tensor, weight: Tensor) -> Tensor:
    """`out += inputs @ weight`. Autocast leaves operations in place alone, so the types are matched here."""
    return out.addmm_(inputs.to(out.dtype), weight.to(out.dtype))
