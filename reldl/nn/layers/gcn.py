"""The graph convolution (Kipf and Welling, 2017)."""

from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.contexts import count_column, counts_in
from reldl.nn.layers.layer import RootedLayer, add_product, degrees, reduced
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class GCN(RootedLayer):
    """One `GCNConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r W_r sum_j x_j / sqrt(d_i d_j)`.

    Degrees count along the relation's link. `d_i` is the number of the target's neighbours. `d_j` is 1
    for a child, and for a parent all the children that it has at the cutoff: a count within the block would
    depend on the other seeds. The root map replaces the paper's self-loops.
    """

    takes_edge_weights = True
    stored_names = RootedLayer.stored_names | same_names("convs")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        width = config.channels
        self.convs = nn.ModuleList(
            GCNConv(width, width, add_self_loops=False, bias=False) for _ in self.relations
        )
        self._count_columns = {
            relation: count_column(schema, relation.link)
            for relation in self.relations
            if not relation.from_children
        }

    def aggregate(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        for number, relation, _, _ in self.incoming(table, block):
            neighbors = states[relation.source]
            if relation.from_children:
                sums = reduced(neighbors, block, relation, "sum") * degrees(block, relation).rsqrt()
            else:
                # A row that is scored as of its own time is not yet among its parent's children.
                context = contexts[relation.source][: len(neighbors)]
                counts = counts_in(context, self._count_columns[relation]).clamp(min=1)
                sums = reduced(neighbors * counts.rsqrt()[:, None], block, relation, "sum")
            out = add_product(out, sums, self.convs[number].get_parameter("lin.weight").T)
        return out
