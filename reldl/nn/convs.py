"""The layers that `GNN(conv=...)` can name."""

from reldl.errors import Error, unknown

CONVS = ("sage", "rgcn", "hgt")


def check_conv(conv: object, channels: int, heads: int) -> None:
    if conv not in CONVS:
        raise unknown("conv", conv, CONVS)
    if conv == "hgt" and channels % heads:
        raise Error(f"{channels} `channels` do not divide among {heads} `heads`. Give a multiple.")
