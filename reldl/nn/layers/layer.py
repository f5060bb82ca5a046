"""What the layers have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from reldl.features.graph.graph import Relation
from reldl.features.graph.sampler import Block, Hop, tables_of

States = dict[str, Tensor]
"""`[visits, channels]` for each table."""
Contexts = dict[str, Tensor]
"""`[visits, context width]` for each table."""


@dataclass(frozen=True)
class WeightedBlock(Block[Tensor]):
    weights: dict[Relation, Tensor]
    """`[edges]`, from 0 to 1, for each relation that has any."""


class Layer(nn.Module):
    """Maps the states of a block's visits to new states of its targets.

    A target's new state may depend on it and its neighbours alone: other seeds share the block.
    """

    def __init__(self, hop: Hop) -> None:
        super().__init__()
        self.hop = hop
        self.relations = {r: i for i, r in enumerate(r for into in hop.values() for r in into)}

    def heard(self, table: str, block: Block[Tensor]) -> Iterator[tuple[int, Relation, Tensor, Tensor]]:
        """Each relation into the table that has edges here: its number, itself, offsets and sources."""
        for relation in self.hop[table]:
            offsets, sources = block.edges[relation]
            if len(sources):
                yield self.relations[relation], relation, offsets, sources

    def add_heard(
        self,
        out: Tensor,
        table: str,
        states: States,
        block: Block[Tensor],
        weight: Callable[[int], Tensor],
        mode: str = "mean",
    ) -> Tensor:
        """`out + sum over relations r of (the mean or sum of the neighbours along r) @ weight(r)`."""
        for number, relation, _, _ in self.heard(table, block):
            x = states[relation.source]
            # Transform the sources or the targets' means, whichever are fewer.
            if 2 * len(x) < len(out):
                out = out.add_(reduced(x @ weight(number), block, relation, mode))
            else:
                out = add_product(out, reduced(x, block, relation, mode), weight(number))
        return out

    def pyg_names(self) -> tuple[dict[str, str], list[tuple[str, str, str]]]:
        """Node types by table, and edge types. PyG makes attributes of them, which a table's name may not suit."""
        names = {table: f"t{i}" for i, table in enumerate(tables_of(self.hop))}
        return names, [(names[r.source], f"r{i}", names[r.target]) for r, i in self.relations.items()]


class RootedLayer(Layer):
    """`x'_i = W_t x_i + b_t + what it hears`. A map for each table stands in for self-loops."""

    def __init__(self, hop: Hop, width: int) -> None:
        super().__init__(hop)
        self.roots = nn.ModuleList(nn.Linear(width, width) for _ in hop)

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        out = {}
        for table, root in zip(self.hop, self.roots, strict=True):
            own = states[table][: block.targets[table]]
            out[table] = self.hear(root(own), own, table, states, block, contexts)
        return out

    def hear(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        """Add to `out`, in place or not, what the table's targets hear. `own` are their states."""
        raise NotImplementedError


def reduced(x: Tensor, block: Block[Tensor], relation: Relation, mode: str) -> Tensor:
    """The "mean" or "sum" of each target's sources. An edge of weight 0 counts as none."""
    offsets, sources = block.edges[relation]
    if not isinstance(block, WeightedBlock):
        return embedding_bag(sources, x, offsets, mode=mode, include_last_offset=True)
    weights = block.weights[relation]
    sums = embedding_bag(
        sources, x.float(), offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return sums / degrees(block, relation) if mode == "mean" else sums


def degrees(block: Block[Tensor], relation: Relation) -> Tensor:
    """`[targets, 1]`: how many sources each hears, or their total weight, but at least 1."""
    offsets, sources = block.edges[relation]
    if not isinstance(block, WeightedBlock):
        return offsets.diff().clamp(min=1)[:, None]
    edges, weights = torch.arange(len(sources), device=sources.device), block.weights[relation][:, None]
    return embedding_bag(edges, weights, offsets, mode="sum", include_last_offset=True).clamp(min=1)


def add_product(out: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """`out += x @ weight`. Autocast leaves operations in place alone, so the types are matched here."""
    return out.addmm_(x.to(out.dtype), weight.to(out.dtype))
