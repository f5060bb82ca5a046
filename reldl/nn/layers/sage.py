"""GraphSAGE (Hamilton et al., 2017)."""

from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.layer import RootedLayer
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class SAGE(RootedLayer):
    """One `SAGEConv` a relation, summed: `x'_i = W_t x_i + b_t + sum_r W_r mean_j x_j`."""

    takes_edge_weights = True
    stored_names = RootedLayer.stored_names | same_names("convs")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        width = config.channels
        self.convs = nn.ModuleList(
            SAGEConv(width, width, root_weight=False, bias=False) for _ in self.relations
        )

    def aggregate(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        return self.add_messages(out, table, states, block, self._weight)

    def _weight(self, relation: int) -> Tensor:
        return self.convs[relation].get_parameter("lin_l.weight").T
