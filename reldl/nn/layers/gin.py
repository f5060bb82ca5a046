"""The graph isomorphism network (Xu et al., 2019)."""

from torch import Tensor, nn
from torch_geometric.nn import GINConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.layer import RootedLayer, reduced
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class GIN(RootedLayer):
    """One `GINConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r MLP_r((1 + e_r) x_i + sum_j x_j)`.

    The MLPs lack the paper's batch norm, and the root map is an addition.
    """

    takes_edge_weights = True
    stored_names = RootedLayer.stored_names | same_names("convs")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        width = config.channels
        self.convs = nn.ModuleList(
            GINConv(
                nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)), train_eps=True
            )
            for _ in self.relations
        )

    def aggregate(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        # Also relations without edges, or a row's state would tell whether any other seed has some.
        for relation in self.hop[table]:
            conv: GINConv = self.convs[self.relations[relation]]
            _, sources = block.edges[relation]
            total = (1 + conv.eps) * own
            if len(sources):
                total = total.add_(reduced(states[relation.source], block, relation, "sum"))
            out = out.add_(conv.nn(total))
        return out
