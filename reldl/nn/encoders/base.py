"""What the deep encoders share."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_frame import TensorFrame, stype

from reldl.nn.config import GNN
from reldl.nn.dropout import Dropout
from reldl.nn.numbers import SPREAD
from reldl.nn.rows import TableStats, column_encoders, reset_columns

WIDE, NARROW = 16, 4
"""The channels of a column: where columns stay apart, and where they are laid end to end."""

_LARGE_ROW, _IN_CACHE, _AT_ONCE = 2**9, 2**18, 2**24
"""In floats of one activation."""


class ChunkedEncoder(nn.Module):
    """Encodes a few rows at a time, which stay in the processor's cache. `floats` is a row's widest activation."""

    def __init__(self, channels: int, floats: int) -> None:
        super().__init__()
        self.channels, self.floats = channels, floats

    def encode(self, frame: TensorFrame) -> Tensor:
        """For one row or more."""
        raise NotImplementedError

    def forward(self, frame: TensorFrame) -> Tensor:
        if not len(frame):
            return torch.zeros(0, self.channels, device=frame.device)
        # For many rows of a wide table, the backward pass computes activations again instead of keeping them.
        again = torch.is_grad_enabled() and self.floats > _LARGE_ROW and len(frame) * self.floats > _AT_ONCE
        encode = partial(checkpoint, self.encode, use_reentrant=False) if again else self.encode
        # Small chunks of those would fragment the heap, and save little memory.
        size = max((_IN_CACHE if frame.device.type == "cpu" and not again else _AT_ONCE) // self.floats, 1)
        return torch.cat([encode(frame[start : start + size]) for start in range(0, len(frame), size)])


class Tokens(nn.Module):
    """`[rows, columns, width]`: each cell's encoding, plus a vector that tells its column from the others."""

    def __init__(self, stats: TableStats, width: int, numbers: str) -> None:
        super().__init__()
        self.columns = column_encoders(stats, width, numbers)
        self.identities = nn.Parameter(SPREAD / 2 * torch.randn(count_columns(stats), width))
        reset_columns(self.columns)

    def forward(self, frame: TensorFrame) -> Tensor:
        cells = [x.encode_forward(frame.feat_dict[stype(kind)]) for kind, x in self.columns.items()]  # type: ignore[operator]
        return torch.cat(cells, 1) + self.identities


def count_columns(stats: TableStats) -> int:
    return sum(map(len, stats.values()))


def hidden_layer(config: GNN) -> list[nn.Module]:
    """What follows a linear layer of `channels` outputs in a perceptron."""
    return [nn.ReLU(), Dropout(config.dropout), nn.Linear(config.channels, config.channels)]
