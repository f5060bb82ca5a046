"""The relational graph convolution (Schlichtkrull et al., 2018)."""

import torch
from torch import Tensor
from torch_geometric.nn import RGCNConv

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Contexts, States
from reldl.nn.layers.layer import Layer
from reldl.nn.part import Settings
from reldl.nn.stored_names import same_names


class RGCN(Layer):
    """`RGCNConv` with basis decomposition: `x'_i = W x_i + b + sum_r (sum_k a_rk V_k) mean_j x_j`."""

    options = ("bases",)
    takes_edge_weights = True
    stored_names = same_names("conv")

    def __init__(self, schema: Schema, hop: Hop, config: Settings) -> None:
        super().__init__(schema, hop, config)
        self.conv = RGCNConv(config.channels, config.channels, len(self.relations), num_bases=config.bases)

    def forward(self, states: States, block: Block[Tensor], contexts: Contexts) -> States:
        conv = self.conv
        weights = torch.tensordot(conv.comp, conv.weight, 1).unbind()
        updated = {}
        for table in self.hop:
            own = torch.addmm(conv.bias, states[table][: block.targets[table]], conv.root)
            updated[table] = self.add_messages(own, table, states, block, weights.__getitem__)
        return updated
