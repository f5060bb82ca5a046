"""GraphSAGE (Hamilton et al., 2017)."""

from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, RootedLayer, States


class SAGE(RootedLayer):
    """One `SAGEConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r W_r mean_j x_j`."""

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop, width := config.channels)
        self.convs = nn.ModuleList(
            SAGEConv(width, width, root_weight=False, bias=False) for _ in self.relations
        )

    def hear(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        return self.add_heard(out, table, states, block, self._weight)

    def _weight(self, relation: int) -> Tensor:
        return self.convs[relation].get_parameter("lin_l.weight").T
