"""The heterogeneous graph transformer (Hu et al., 2020)."""

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear
from torch_geometric.nn import HGTConv

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.attention import Messages, attended, targets_of
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, Layer, States

Projection = tuple[Tensor, Tensor, Tensor, Tensor]


class HGT(Layer):
    """`HGTConv`: `x'_i = g W_t gelu(sum_j softmax_j(p_r q_i . K_r k_j / sqrt(d)) V_r v_j) + (1 - g) x_i`.

    The softmax runs over all of a row's neighbours, for each head of `d` channels.
    """

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop)
        self.names, self.edge_types = self.pyg_names()
        metadata = list(self.names.values()), self.edge_types or [("t0", "none", "t0")]
        self.conv = HGTConv(config.channels, config.channels, metadata, config.heads)

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        conv, out, projections = self.conv, {}, self._projections()
        for table in self.hop:
            name, own = self.names[table], states[table][: block.targets[table]]
            # Transposed, it avoids oneDNN, which would compile a kernel for each new number of rows.
            heard = gelu(self._attend(table, own, states, block, projections).T).T
            new, gate = conv.out_lin.lins[name](heard), conv.skip[name].sigmoid()
            out[table] = torch.lerp(own, new.to(own.dtype), gate.to(own.dtype))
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
