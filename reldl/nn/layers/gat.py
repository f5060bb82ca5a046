"""The graph attention network (Veličković et al., 2018)."""

from torch import Tensor, nn
from torch_geometric.nn import GATConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.attention import additively_attended
from reldl.nn.layers.layer import RootedLayer, add_product, reduced
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class GAT(RootedLayer):
    """One `GATConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r sum_j a_ij W_r x_j`.

    For each head, `a_ij = softmax_j(leaky_relu(u_r . W_r x_i + v_r . W_r x_j))` over the relation's neighbours.
    The root map replaces the paper's self-loops.
    """

    options = ("heads",)
    stored_names = RootedLayer.stored_names | same_names("convs")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        width = config.channels
        self.convs = nn.ModuleList(
            GATConv(width, width // config.heads, config.heads, add_self_loops=False, bias=False)
            for _ in self.relations
        )

    def aggregate(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        for number, relation, offsets, sources in self.incoming(table, block):
            conv: GATConv = self.convs[number]
            neighbors = states[relation.source]
            if relation.from_children:
                messages = additively_attended(
                    conv.lin(own), conv.lin(neighbors), conv.att_dst, conv.att_src, offsets, sources
                )
                out = out.add_(messages)
            else:
                # A row's only parent gets all of its attention.
                out = add_product(out, reduced(neighbors, block, relation, "sum"), conv.lin.weight.T)
        return out
