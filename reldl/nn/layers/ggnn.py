"""The gated graph neural network (Li et al., 2016)."""

import torch
from torch import Tensor
from torch_geometric.nn import GatedGraphConv

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, Layer, States


class GGNN(Layer):
    """`GatedGraphConv`: `x'_i = GRU(sum_r W_r sum_j x_j, x_i)`. One layer takes every step.

    As in the paper, `W` differs by relation and the steps share all weights; PyG's differs by step instead.
    The network's layer norm and ReLU between steps are an addition.
    """

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop)
        self.conv = GatedGraphConv(config.channels, num_layers=len(self.relations))

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        weights, out = self.conv.weight.unbind(), {}
        for table, count in block.targets.items():
            own = states[table][:count]
            heard = self.add_heard(torch.zeros_like(own), table, states, block, weights.__getitem__, "sum")
            out[table] = self.conv.rnn(heard, own)
        return out
