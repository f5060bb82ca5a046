"""A user's own PyG layer."""

import torch
from torch import Tensor, nn

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, RootedLayer, States
from reldl.nn.user_conv import instantiate, run


class Custom(RootedLayer):
    """One copy a relation, summed as by `HeteroConv`: `x'_i = W_t x_i + b_t + sum_r conv_r(x_j, x_i)`."""

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop, config.channels)
        self.convs = nn.ModuleList(instantiate(config.conv, config.channels) for _ in self.relations)

    def hear(
        self, out: Tensor, own: Tensor, table: str, states: States, block: Block[Tensor], contexts: Contexts
    ) -> Tensor:
        # Also relations without edges, or a row's state would tell whether any other seed has some.
        for relation in self.hop[table] if len(own) else ():
            offsets, sources = block.edges[relation]
            edges = torch.stack([sources, torch.repeat_interleave(offsets.diff(), output_size=len(sources))])
            out = out + run(self.convs[self.relations[relation]], states[relation.source], own, edges)
        return out
