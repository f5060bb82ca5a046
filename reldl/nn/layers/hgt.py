"""The heterogeneous graph transformer (Hu et al., 2020)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear
from torch_geometric.nn import HGTConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.attention import Messages, attended, targets_of
from reldl.nn.layers.layer import Layer
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class _Projection(NamedTuple):
    """The maps from a relation's sources to keys and values."""

    key_weight: Tensor
    key_bias: Tensor
    value_weight: Tensor
    value_bias: Tensor


class HGT(Layer):
    """`HGTConv`: `x'_i = g W_t gelu(sum_j softmax_j(p_r q_i . K_r k_j / sqrt(d)) V_r v_j) + (1 - g) x_i`.

    The softmax runs over all of a row's neighbours, for each head of `d` channels.
    """

    options = ("heads",)
    stored_names = same_names("conv")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        self.node_types, self.edge_types = self.pyg_names()
        metadata = list(self.node_types.values()), self.edge_types or [("t0", "none", "t0")]
        self.conv = HGTConv(config.channels, config.channels, metadata, config.heads)

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        projections = self._projections()
        updated = {}
        for table in self.hop:
            node_type = self.node_types[table]
            own = states[table][: block.targets[table]]
            messages = self._attend(table, own, states, block, projections)
            # Transposed, it avoids oneDNN, which would compile a kernel for each new number of rows.
            activated = gelu(messages.T).T
            proposed = self.conv.out_lin.lins[node_type](activated)
            gate = self.conv.skip[node_type].sigmoid()
            updated[table] = torch.lerp(own, proposed.to(own.dtype), gate.to(own.dtype))
        return updated

    def _attend(
        self, table: str, own: Tensor, states: States, block: Block[Tensor], projections: list[_Projection]
    ) -> Tensor:
        width = own.shape[1]
        # PyG holds the maps to keys, queries and values one above the other.
        stacked = self.conv.kqv_lin.lins[self.node_types[table]]
        queries = linear(own, stacked.weight[width : 2 * width], stacked.bias[width : 2 * width])
        messages = []
        for number, relation, offsets, sources in self.incoming(table, block):
            keys, values = _keys_and_values(states[relation.source], sources, projections[number])
            targets = targets_of(relation, offsets, sources)
            edge_queries = queries if targets is None else queries.index_select(0, targets)
            scores = (edge_queries * keys).unflatten(1, (self.conv.heads, -1)).sum(2)
            messages.append(Messages(targets, scores, values))
        return attended(messages, own)

    def _projections(self) -> list[_Projection]:
        """For each relation, its source table's maps to keys and values times its own."""
        if not self.edge_types:
            return []
        conv = self.conv
        of_tables = {
            node_type: torch.cat([stacked.weight, stacked.bias[:, None]], 1)
            for node_type, stacked in conv.kqv_lin.lins.items()
        }
        of_sources = torch.stack([of_tables[source] for source, _, _ in self.edge_types])
        # Without the queries: `[relations, 2, heads, head width, channels + 1]`.
        of_sources = of_sources.unflatten(1, (3, conv.heads, -1))[:, ::2]
        priors = torch.cat([conv.p_rel["__".join(edge_type)] for edge_type in self.edge_types])
        priors = priors / of_sources.shape[3] ** 0.5
        by_head = (conv.heads, len(self.edge_types))
        to_keys = conv.k_rel.weight.unflatten(0, by_head).transpose(0, 1)
        to_values = conv.v_rel.weight.unflatten(0, by_head).transpose(0, 1)
        of_relations = torch.stack([to_keys * priors[..., None, None], to_values], 1)
        products = (of_relations.mT @ of_sources).flatten(2, 3)
        weights = products[..., :-1].flatten(0, 1).unbind()
        biases = products[..., -1].flatten(0, 1).unbind()
        return list(map(_Projection, weights[::2], biases[::2], weights[1::2], biases[1::2]))


def _keys_and_values(states: Tensor, sources: Tensor, projection: _Projection) -> tuple[Tensor, Tensor]:
    """One of each for every edge. It projects the rows or the edges, whichever are fewer."""
    if len(states) < len(sources):
        keys = linear(states, projection.key_weight, projection.key_bias).index_select(0, sources)
        values = linear(states, projection.value_weight, projection.value_bias).index_select(0, sources)
    else:
        gathered = states.index_select(0, sources)
        keys = linear(gathered, projection.key_weight, projection.key_bias)
        values = linear(gathered, projection.value_weight, projection.value_bias)
    return keys, values
