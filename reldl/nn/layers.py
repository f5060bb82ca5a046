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
from reldl.nn.config import GNN

States = dict[str, Tensor]
"""`[visits, channels]` for each table."""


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
        conv, out = self.conv, {}
        for table in self.hop:
            name, own = self.names[table], states[table][: block.targets[table]]
            heard = conv.out_lin.lins[name](gelu(self._attend(table, own, states, block)))
            out[table] = torch.lerp(own, heard, conv.skip[name].sigmoid())
        return out

    def _attend(self, table: str, own: Tensor, states: States, block: Block[Tensor]) -> Tensor:
        conv, heads = self.conv, self.conv.heads
        width = own.shape[1]
        root = conv.kqv_lin.lins[self.names[table]]
        queries = linear(own, root.weight[width : 2 * width], root.bias[width : 2 * width])
        targets, scores, values = [], [], []
        for number, relation, offsets, sources in self.heard(table, block):
            weight, bias = self._keys_and_values(number, relation)
            x = states[relation.source]
            # Project the sources or the edges, whichever are fewer.
            if len(x) < len(sources):
                pairs = [linear(x, w, b).index_select(0, sources) for w, b in zip(weight, bias, strict=True)]
            else:
                x = x.index_select(0, sources)
                pairs = [linear(x, w, b) for w, b in zip(weight, bias, strict=True)]
            targets.append(torch.repeat_interleave(offsets.diff(), output_size=len(sources)))
            scores.append((queries.index_select(0, targets[-1]) * pairs[0]).unflatten(1, (heads, -1)).sum(2))
            values.append(pairs[1].unflatten(1, (heads, -1)))
        if not targets:
            return torch.zeros_like(own)
        index, score = torch.cat(targets), torch.cat(scores)
        zeros = score.new_zeros(len(own), heads)
        peak = zeros.scatter_reduce(
            0, index[:, None].expand(-1, heads), score.detach(), "amax", include_self=False
        )
        raised = (score - peak.index_select(0, index)).exp()
        shares = raised / zeros.index_add(0, index, raised).index_select(0, index)
        total = torch.zeros_like(own)
        for to, share, value in zip(targets, shares.split([len(x) for x in targets]), values, strict=True):
            total.index_add_(0, to, (value * share[:, :, None]).flatten(1))
        return total

    def _keys_and_values(self, number: int, relation: Relation) -> tuple[Tensor, Tensor]:
        """The source table's projections times the relation's: weights `[2, C, C]` and biases `[2, C]`."""
        conv, heads = self.conv, self.conv.heads
        source = conv.kqv_lin.lins[self.names[relation.source]]
        affine = torch.cat([source.weight, source.bias[:, None]], 1).unflatten(0, (3, heads, -1))[::2]
        prior = conv.p_rel["__".join(self.edge_types[number])].view(heads, 1, 1) / affine.shape[2] ** 0.5
        per_head = slice(number, None, len(self.edge_types))
        maps = torch.stack([conv.k_rel.weight[per_head] * prior, conv.v_rel.weight[per_head]])
        folded = (maps.mT @ affine).flatten(1, 2)
        return folded[..., :-1], folded[..., -1]


LAYERS: dict[str, Callable[[Hop, GNN], Layer]] = {"sage": SAGE, "rgcn": RGCN, "hgt": HGT}
