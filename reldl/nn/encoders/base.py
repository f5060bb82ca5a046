"""What the deep encoders share."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_frame import TensorFrame, stype

from reldl.nn.dropout import Dropout
from reldl.nn.numbers import SPREAD
from reldl.nn.part import Part, Settings
from reldl.nn.rows import TableStats, column_encoders, reset_columns
from reldl.nn.stored_names import same_names

WIDE = 16
"""The channels of a column, where columns stay apart."""
NARROW = 4
"""The channels of a column, where columns are laid end to end."""

# These count the floats of one activation.
_LARGE_ROW = 2**9
_IN_CACHE = 2**18
_AT_ONCE = 2**24


class ChunkedEncoder(Part):
    """Encodes a few rows at a time, which stay in the processor's cache. `floats` is a row's widest activation."""

    options = ("numbers",)

    def __init__(self, channels: int, floats: int) -> None:
        super().__init__()
        self.channels = channels
        self.floats = floats

    def encode(self, frame: TensorFrame) -> Tensor:
        """For one row or more."""
        raise NotImplementedError

    def forward(self, frame: TensorFrame) -> Tensor:
        if not len(frame):
            return torch.zeros(0, self.channels, device=frame.device)
        encode: Callable[[TensorFrame], Tensor] = self.encode
        floats_at_once = _IN_CACHE if frame.device.type == "cpu" else _AT_ONCE
        if torch.is_grad_enabled() and self.floats > _LARGE_ROW and len(frame) * self.floats > _AT_ONCE:
            # For many rows of a wide table, the backward pass computes activations again instead of keeping them.
            encode = partial(checkpoint, self.encode, use_reentrant=False)
            # Small chunks of those would fragment the heap, and save little memory.
            floats_at_once = _AT_ONCE
        size = max(floats_at_once // self.floats, 1)
        return torch.cat([encode(frame[start : start + size]) for start in range(0, len(frame), size)])


class Tokens(nn.Module):
    """`[rows, columns, width]`: each cell's encoding, plus a vector that tells its column from the others."""

    stored_names = same_names("columns", "identities")

    def __init__(self, stats: TableStats, width: int, numbers: str) -> None:
        super().__init__()
        self.columns = column_encoders(stats, width, numbers)
        self.identities = nn.Parameter(SPREAD / 2 * torch.randn(count_columns(stats), width))
        reset_columns(self.columns)

    def forward(self, frame: TensorFrame) -> Tensor:
        cells = [
            encoder.encode_forward(frame.feat_dict[stype(kind)])  # type: ignore[operator]
            for kind, encoder in self.columns.items()
        ]
        return torch.cat(cells, 1) + self.identities


def count_columns(stats: TableStats) -> int:
    return sum(map(len, stats.values()))


def hidden_layer(config: Settings) -> list[nn.Module]:
    """What follows a linear layer of `channels` outputs in a perceptron."""
    return [nn.ReLU(), Dropout(config.dropout), nn.Linear(config.channels, config.channels)]
