"""The gated graph neural network (Li et al., 2016)."""

from typing import Self

import torch
from torch import Tensor
from torch_geometric.nn import GatedGraphConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.layer import Layer
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class GGNN(Layer):
    """`GatedGraphConv`: `x'_i = GRU(sum_r W_r sum_j x_j, x_i)`. One layer takes every step.

    As in the paper, `W` differs by relation and the steps share all weights; PyG's differs by step instead.
    The network's layer norm and ReLU between steps are an addition.
    """

    takes_edge_weights = True
    stored_names = same_names("conv")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        self.conv = GatedGraphConv(config.channels, num_layers=len(self.relations))

    @classmethod
    def for_hops(cls, schema: Schema, hops: list[Hop], config: Settings) -> list[Self]:
        return [cls(schema, hops[-1], config)]

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        weights = self.conv.weight.unbind()
        updated = {}
        for table, count in block.targets.items():
            own = states[table][:count]
            messages = self.add_messages(
                torch.zeros_like(own), table, states, block, weights.__getitem__, "sum"
            )
            updated[table] = self.conv.rnn(messages, own)
        return updated
