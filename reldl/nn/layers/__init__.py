"""Layers that pass messages along sampled blocks.

PyG's modules own the weights. The forward passes here give PyG's results, but compute only the
block's targets, and reduce neighbours before they transform them where they can.
"""

import atexit

from reldl.nn.layers.gat import GAT
from reldl.nn.layers.gcn import GCN
from reldl.nn.layers.ggnn import GGNN
from reldl.nn.layers.gin import GIN
from reldl.nn.layers.han import HAN
from reldl.nn.layers.hgt import HGT
from reldl.nn.layers.leftovers import remove_generated_files
from reldl.nn.layers.rgcn import RGCN
from reldl.nn.layers.sage import SAGE
from reldl.nn.layers.transformer import Transformer
from reldl.nn.part import Conv

CONVS: dict[str, type[Conv]] = {
    "sage": SAGE,
    "rgcn": RGCN,
    "hgt": HGT,
    "gcn": GCN,
    "gat": GAT,
    "gin": GIN,
    "han": HAN,
    "ggnn": GGNN,
    "transformer": Transformer,
}
"""The choices for `conv`."""

atexit.register(remove_generated_files)
