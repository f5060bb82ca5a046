"""The layers that `GNN(conv=...)` can be."""

from reldl.nn.user_conv import check_layer
from reldl.utils.errors import Error, unknown

CONVS = ("sage", "rgcn", "hgt", "gcn", "gat", "gin", "han", "ggnn", "transformer")
_WITH_HEADS = ("hgt", "gat", "han", "transformer")


def check_conv(conv: object, channels: int, heads: int) -> None:
    if callable(conv):
        check_layer(conv, channels)
    elif conv not in CONVS:
        raise unknown("conv", conv, CONVS)
    elif conv in _WITH_HEADS and channels % heads:
        raise Error(f"{channels} `channels` do not divide among {heads} `heads`. Give a multiple.")
