"""The graph isomorphism network (Xu et al., 2019)."""

from torch import Tensor, nn
from torch_geometric.nn import GINConv

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, RootedLayer, States, reduced


class GIN(RootedLayer):
    """One `GINConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r MLP_r((1 + e_r) x_i + sum_j x_j)`.

    The MLPs lack the paper's batch norm, and the root map is an addition.
    """

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop, width := config.channels)
        self.convs = nn.ModuleList(
            GINConv(
                nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)), train_eps=True
            )
            for _ in self.relations
        )

    def hear(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        # Also relations without edges, or a row's state would tell whether any other seed has some.
        for relation in self.hop[table]:
            conv: GINConv = self.convs[self.relations[relation]]
            (_, sources), x = block.edges[relation], (1 + conv.eps) * own
            if len(sources):
                x = x.add_(reduced(states[relation.source], block, relation, "sum"))
            out = out.add_(conv.nn(x))
        return out
