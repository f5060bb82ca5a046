"""PyG's layers, run on sampled blocks.

PyG's modules own the weights. The forward passes here give PyG's results, but compute only the
block's targets, and reduce neighbours before they transform them.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, gelu, linear
from torch_geometric.nn import HGTConv, RGCNConv, SAGEConv

from reldl.graph.graph import Relation
from reldl.graph.sampler import Block, Hop, tables_of
from reldl.nn.attention import Messages, attended, targets_of
from reldl.nn.config import GNN

States = dict[str, Tensor]
"""`[visits, channels]` for each table."""
Projection = tuple[Tensor, Tensor, Tensor, Tensor]


class Layer(nn.Module):
    """Maps the states of a block's visits to new states of its targets."""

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

    def add_means(
        self, out: Tensor, table: str, states: States, block: Block[Tensor], weight: Callable[[int], Tensor]
    ) -> Tensor:
        """`out + sum over relations r of mean(neighbours along r) @ weight(r)`."""
        for number, relation, offsets, sources in self.heard(table, block):
            x, means = (
                states[relation.source],
                partial(embedding_bag, sources, offsets=offsets, include_last_offset=True),
            )
            # Transform the sources or the targets' means, whichever are fewer.
            out = (
                out.add_(means(x @ weight(number)))
                if 2 * len(x) < len(out)
                else out.addmm_(means(x), weight(number))
            )
        return out


class SAGE(Layer):
    """GraphSAGE with one `SAGEConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r W_r mean_j x_j`."""

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop)
        width = config.channels
        self.roots = nn.ModuleList(nn.Linear(width, width) for _ in hop)
        self.convs = nn.ModuleList(
            SAGEConv(width, width, root_weight=False, bias=False) for _ in self.relations
        )

    def forward(self, states: States, block: Block[Tensor]) -> States:
        return {
            table: self.add_means(
                root(states[table][: block.targets[table]]), table, states, block, self._weight
            )
            for table, root in zip(self.hop, self.roots, strict=True)
        }

    def _weight(self, relation: int) -> Tensor:
        return self.convs[relation].get_parameter("lin_l.weight").T


class RGCN(Layer):
    """`RGCNConv` with basis decomposition: `x'_i = W x_i + b + sum_r (sum_k a_rk V_k) mean_j x_j`."""

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop)
        self.conv = RGCNConv(config.channels, config.channels, len(self.relations), num_bases=config.bases)

    def forward(self, states: States, block: Block[Tensor]) -> States:
        conv, out = self.conv, {}
        weights = torch.tensordot(conv.comp, conv.weight, 1).unbind()
        for table in self.hop:
            own = torch.addmm(conv.bias, states[table][: block.targets[table]], conv.root)
            out[table] = self.add_means(own, table, states, block, weights.__getitem__)
        return out


class HGT(Layer):
    """`HGTConv`: `x'_i = g W_t gelu(sum_j softmax_j(p_r q_i . K_r k_j / sqrt(d)) V_r v_j) + (1 - g) x_i`.

    The softmax runs over all of a row's neighbours, for each head of `d` channels.
    """

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop)
        # PyG makes attributes of type names, which a table's own name need not be fit for.
        self.names = {table: f"t{i}" for i, table in enumerate(tables_of(hop))}
        self.edge_types = [
            (self.names[r.source], f"r{i}", self.names[r.target]) for r, i in self.relations.items()
        ]
        metadata = list(self.names.values()), self.edge_types or [("t0", "none", "t0")]
        self.conv = HGTConv(config.channels, config.channels, metadata, config.heads)

    def forward(self, states: States, block: Block[Tensor]) -> States:
        conv, out, projections = self.conv, {}, self._projections()
        for table in self.hop:
            name, own = self.names[table], states[table][: block.targets[table]]
            # Transposed, it avoids oneDNN, which would compile a kernel for each new number of rows.
            heard = gelu(self._attend(table, own, states, block, projections).T).T
            out[table] = torch.lerp(own, conv.out_lin.lins[name](heard), conv.skip[name].sigmoid())
        return out

    def _attend(
        self, table: str, own: Tensor, states: States, block: Block[Tensor], projections: list[Projection]
    ) -> Tensor:
        heads, width = self.conv.heads, own.shape[1]
        root = self.conv.kqv_lin.lins[self.names[table]]
        queries = linear(own, root.weight[width : 2 * width], root.bias[width : 2 * width])
        messages = []
        for number, relation, offsets, sources in self.heard(table, block):
            x, (key, key_bias, value, value_bias) = states[relation.source], projections[number]
            # Project the sources or the edges, whichever are fewer.
            if len(x) < len(sources):
                keys = linear(x, key, key_bias).index_select(0, sources)
                values = linear(x, value, value_bias).index_select(0, sources)
            else:
                x = x.index_select(0, sources)
                keys, values = linear(x, key, key_bias), linear(x, value, value_bias)
            targets = targets_of(relation, offsets, sources)
            products = (queries if targets is None else queries.index_select(0, targets)) * keys
            messages.append(Messages(targets, products.unflatten(1, (heads, -1)).sum(2), values))
        return attended(messages, own)

    def _projections(self) -> list[Projection]:
        """For each relation, its source table's maps to keys and values times its own."""
        if not self.edge_types:
            return []
        conv, count, heads = self.conv, len(self.edge_types), self.conv.heads
        tables = {x: torch.cat([y.weight, y.bias[:, None]], 1) for x, y in conv.kqv_lin.lins.items()}
        affine = torch.stack([tables[source] for source, _, _ in self.edge_types])
        affine = affine.unflatten(1, (3, heads, -1))[:, ::2]
        priors = torch.cat([conv.p_rel["__".join(x)] for x in self.edge_types]) / affine.shape[3] ** 0.5
        keys, values = (
            x.weight.unflatten(0, (heads, count)).transpose(0, 1) for x in (conv.k_rel, conv.v_rel)
        )
        folded = (torch.stack([keys * priors[..., None, None], values], 1).mT @ affine).flatten(2, 3)
        weights, biases = (x.flatten(0, 1).unbind() for x in (folded[..., :-1], folded[..., -1]))
        return list(zip(weights[::2], biases[::2], weights[1::2], biases[1::2], strict=True))


LAYERS: dict[str, Callable[[Hop, GNN], Layer]] = {"sage": SAGE, "rgcn": RGCN, "hgt": HGT}
