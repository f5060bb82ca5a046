"""A user's own PyG layer."""

import torch
from torch import Tensor, nn

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.layer import RootedLayer, edge_targets
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names
from reldl.nn.user_conv import instantiate, run


class Custom(RootedLayer):
    """One copy a relation, summed as by `HeteroConv`: `x'_i = W_t x_i + b_t + sum_r conv_r(x_j, x_i)`."""

    stored_names = RootedLayer.stored_names | same_names("convs")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        self.convs = nn.ModuleList(instantiate(config.conv, config.channels) for _ in self.relations)

    def aggregate(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        if not len(own):
            return out
        # Also relations without edges, or a row's state would tell whether any other seed has some.
        for relation in self.hop[table]:
            offsets, sources = block.edges[relation]
            edges = torch.stack([sources, edge_targets(offsets, sources)])
            out = out + run(self.convs[self.relations[relation]], states[relation.source], own, edges)
        return out
