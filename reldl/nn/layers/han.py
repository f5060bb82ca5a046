"""The heterogeneous graph attention network (Wang et al., 2019)."""

import torch
from torch import Tensor
from torch_geometric.nn import HANConv

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.attention import additively_attended
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, RootedLayer, States, reduced


class HAN(RootedLayer):
    """`HANConv`: `x'_i = W_t x_i + b_t + sum_r softmax_r(q . tanh(K z_ir + k)) z_ir`.

    `z_ir = relu(sum_j a_ij h_j)`, where `h` is a table's projection of `x` and `a` is attention as in GAT.
    The metapaths are single relations. The paper averages a metapath's score over all nodes, which would
    let seeds affect each other; here each row has its own. The root map replaces self-loops.
    """

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop, width := config.channels)
        self.names, self.edge_types = self.pyg_names()
        self.conv = HANConv(width, width, (list(self.names.values()), self.edge_types), config.heads)

    def hear(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        if not self.hop[table]:
            return out
        conv, own = self.conv, self.conv.proj[self.names[table]](own)
        heard = dict.fromkeys(self.hop[table], torch.zeros_like(own))
        for number, relation, offsets, sources in self.heard(table, block):
            x = conv.proj[self.names[relation.source]](states[relation.source])
            if relation.from_children:
                name = "__".join(self.edge_types[number])
                x = additively_attended(own, x, conv.lin_dst[name], conv.lin_src[name], offsets, sources)
            else:
                # A row's only parent gets all of its attention.
                x = reduced(x, block, relation, "sum")
            heard[relation] = x
        paths = torch.stack(list(heard.values())).relu_()
        shares = (conv.k_lin(paths).tanh() @ conv.q.T).softmax(0)
        return out.add_((shares * paths).sum(0))
