"""Layers that pass messages along sampled blocks.

PyG's modules own the weights. The forward passes here give PyG's results, but compute only the
block's targets, and reduce neighbours before they transform them where they can.
"""

import atexit

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Hop
from reldl.nn.config import GNN
from reldl.nn.layers.custom import Custom
from reldl.nn.layers.gat import GAT
from reldl.nn.layers.gcn import GCN
from reldl.nn.layers.ggnn import GGNN
from reldl.nn.layers.gin import GIN
from reldl.nn.layers.han import HAN
from reldl.nn.layers.hgt import HGT
from reldl.nn.layers.layer import Layer
from reldl.nn.layers.leftovers import remove_generated_files
from reldl.nn.layers.rgcn import RGCN
from reldl.nn.layers.sage import SAGE

atexit.register(remove_generated_files)


def layers_for(schema: Schema, hops: list[Hop], config: GNN) -> list[Layer]:
    """One for each hop from the outermost inwards, or one that serves them all."""
    if config.conv == "ggnn":
        return [GGNN(hops[-1], config)]
    if config.conv == "gcn":
        return [GCN(hop, config, schema) for hop in reversed(hops)]
    named = {"sage": SAGE, "rgcn": RGCN, "hgt": HGT, "gat": GAT, "gin": GIN, "han": HAN}
    kind = named[config.conv] if isinstance(config.conv, str) else Custom
    return [kind(hop, config) for hop in reversed(hops)]
