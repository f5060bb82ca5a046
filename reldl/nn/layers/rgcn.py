"""The relational graph convolution (Schlichtkrull et al., 2018)."""

import torch
from torch import Tensor
from torch_geometric.nn import RGCNConv

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.config import GNN
from reldl.nn.layers.layer import Contexts, Layer, States


class RGCN(Layer):
    """`RGCNConv` with basis decomposition: `x'_i = W x_i + b + sum_r (sum_k a_rk V_k) mean_j x_j`."""

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__(hop)
        self.conv = RGCNConv(config.channels, config.channels, len(self.relations), num_bases=config.bases)

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        conv, out = self.conv, {}
        weights = torch.tensordot(conv.comp, conv.weight, 1).unbind()
        for table in self.hop:
            own = torch.addmm(conv.bias, states[table][: block.targets[table]], conv.root)
            out[table] = self.add_heard(own, table, states, block, weights.__getitem__)
        return out
