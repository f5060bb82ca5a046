"""A perceptron, and DCN-V2, which adds products of features to one."""

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame

from reldl.nn.encoders.base import NARROW, ChunkedEncoder, Tokens, count_columns, hidden_layer
from reldl.nn.part import Settings
from reldl.nn.rows import RowEncoder, TableStats
from reldl.nn.stored_names import same_names

_CROSSES = 2
_RANK = 32


class MlpEncoder(ChunkedEncoder):
    """Two hidden layers over the columns laid end to end. pytorch-frame's averages the columns first."""

    stored_names = same_names("columns", "layers")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        super().__init__(config.channels, config.channels)
        self.columns = RowEncoder(stats, config.channels, config.numbers)
        self.layers = nn.Sequential(*hidden_layer(config), *hidden_layer(config))

    def encode(self, frame: TensorFrame) -> Tensor:
        out: Tensor = self.layers(self.columns(frame))
        return out


class DcnEncoder(ChunkedEncoder):
    """Low-rank cross layers, `x' = x0 * (U V x + b) + x`, in parallel with a perceptron (Wang et al.)."""

    stored_names = same_names("tokens", "crosses", "deep", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        features = NARROW * count_columns(stats)
        channels = config.channels
        super().__init__(channels, max(features, channels))
        rank = min(_RANK, features)
        self.tokens = Tokens(stats, NARROW, config.numbers)
        self.crosses = nn.ModuleList(
            nn.Sequential(nn.Linear(features, rank, bias=False), nn.Linear(rank, features))
            for _ in range(_CROSSES)
        )
        self.deep = nn.Sequential(nn.Linear(features, channels), *hidden_layer(config))
        self.decoder = nn.Linear(features, channels)

    def encode(self, frame: TensorFrame) -> Tensor:
        first = self.tokens(frame).flatten(1)
        crossed = first
        for cross in self.crosses:
            crossed = torch.addcmul(crossed, first, cross(crossed))
        out: Tensor = self.decoder(crossed) + self.deep(first)
        return out
