"""Row encoders: from a table's TensorFrame to `[rows, channels]`."""

from torch import nn

from reldl.nn.config import GNN
from reldl.nn.resnet import ResNetEncoder
from reldl.nn.rows import RowEncoder, TableStats


def row_encoder(table: str, stats: TableStats, config: GNN) -> nn.Module:
    if config.encoder == "resnet":
        return ResNetEncoder(stats, config.channels, config.dropout)
    return RowEncoder(stats, config.channels)
