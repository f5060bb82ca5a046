"""The heterogeneous graph attention network (Wang et al., 2019)."""

import torch
from torch import Tensor
from torch_geometric.nn import HANConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.attention import additively_attended
from reldl.nn.layers.layer import RootedLayer, reduced
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class HAN(RootedLayer):
    """`HANConv`: `x'_i = W_t x_i + b_t + sum_r softmax_r(q . tanh(K z_ir + k)) z_ir`.

    `z_ir = relu(sum_j a_ij h_j)`, where `h` is a table's projection of `x` and `a` is attention as in GAT.
    The metapaths are single relations. The paper averages a metapath's score over all nodes, which would
    let seeds affect each other; here each row has its own. The root map replaces self-loops.
    """

    options = ("heads",)
    stored_names = RootedLayer.stored_names | same_names("conv")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        width = config.channels
        self.node_types, self.edge_types = self.pyg_names()
        self.conv = HANConv(width, width, (list(self.node_types.values()), self.edge_types), config.heads)

    def aggregate(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        if not self.hop[table]:
            return out
        conv = self.conv
        own = conv.proj[self.node_types[table]](own)
        messages = dict.fromkeys(self.hop[table], torch.zeros_like(own))
        for number, relation, offsets, sources in self.incoming(table, block):
            neighbors = conv.proj[self.node_types[relation.source]](states[relation.source])
            if relation.from_children:
                name = "__".join(self.edge_types[number])
                messages[relation] = additively_attended(
                    own, neighbors, conv.lin_dst[name], conv.lin_src[name], offsets, sources
                )
            else:
                # A row's only parent gets all of its attention.
                messages[relation] = reduced(neighbors, block, relation, "sum")
        by_metapath = torch.stack(list(messages.values())).relu_()
        shares = (conv.k_lin(by_metapath).tanh() @ conv.q.T).softmax(0)
        return out.add_((shares * by_metapath).sum(0))
