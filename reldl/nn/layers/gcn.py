"""The graph convolution (Kipf and Welling, 2017)."""

from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.config import GNN
from reldl.nn.contexts import count_column, counts_in
from reldl.nn.layers.layer import Contexts, RootedLayer, States, add_product, degrees, reduced


class GCN(RootedLayer):
    """One `GCNConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r W_r sum_j x_j / sqrt(d_i d_j)`.

    Degrees count along the relation's link. `d_i` is how many rows the target hears. `d_j` is 1 for a child,
    and for a parent all the children that it has at the cutoff: a count within the block would depend on
    the other seeds. The root map replaces the paper's self-loops.
    """

    def __init__(self, hop: Hop, config: GNN, schema: Schema) -> None:
        super().__init__(hop, width := config.channels)
        self.convs = nn.ModuleList(
            GCNConv(width, width, add_self_loops=False, bias=False) for _ in self.relations
        )
        self._columns = {r: count_column(schema, r.link) for r in self.relations if not r.from_children}

    def hear(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        for number, relation, _, _ in self.heard(table, block):
            x = states[relation.source]
            if relation.from_children:
                sums = reduced(x, block, relation, "sum") * degrees(block, relation).rsqrt()
            else:
                # A row that is scored as of its own time is not yet among its parent's children.
                counts = counts_in(contexts[relation.source][: len(x)], self._columns[relation]).clamp(min=1)
                sums = reduced(x * counts.rsqrt()[:, None], block, relation, "sum")
            out = add_product(out, sums, self.convs[number].get_parameter("lin.weight").T)
        return out
