"""The graph attention network (Veličković et al., 2018)."""

from torch import Tensor, nn
from torch_geometric.nn import GATConv

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.attention import additively_attended
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, RootedLayer, States, add_product, reduced


class GAT(RootedLayer):
    """One `GATConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r sum_j a_ij W_r x_j`.

    For each head, `a_ij = softmax_j(leaky_relu(u_r . W_r x_i + v_r . W_r x_j))` over the relation's neighbours.
    The root map replaces the paper's self-loops.
    """

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop, width := config.channels)
        self.convs = nn.ModuleList(
            GATConv(width, width // config.heads, config.heads, add_self_loops=False, bias=False)
            for _ in self.relations
        )

    def hear(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        for number, relation, offsets, sources in self.heard(table, block):
            conv: GATConv = self.convs[number]
            x = states[relation.source]
            if relation.from_children:
                heard = additively_attended(
                    conv.lin(own), conv.lin(x), conv.att_dst, conv.att_src, offsets, sources
                )
                out = out.add_(heard)
            else:
                # A row's only parent gets all of its attention.
                out = add_product(out, reduced(x, block, relation, "sum"), conv.lin.weight.T)
        return out
