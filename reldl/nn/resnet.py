"""pytorch-frame's ResNet as a row encoder."""

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame
from torch_frame.nn.models.resnet import FCResidualBlock

from reldl.nn.dropout import Dropout
from reldl.nn.rows import RowEncoder, TableStats

_BLOCKS = 4
_ROWS_IN_CACHE = 1024


class ResNetEncoder(nn.Module):
    """`channels` for each column, four residual blocks and a linear decoder: `[rows, channels]`.

    The first block's two maps from the columns stand side by side in one `RowEncoder`.
    """

    def __init__(self, stats: TableStats, channels: int, dropout: float) -> None:
        super().__init__()
        self.columns = RowEncoder(stats, 2 * channels, column_channels=channels)
        self.blocks = nn.ModuleList(FCResidualBlock(channels, channels) for _ in range(_BLOCKS))
        for block in self.blocks:
            block.dropout = Dropout(dropout)
        self.blocks[0].lin1 = nn.Identity()
        self.decoder = nn.Sequential(nn.LayerNorm(channels), nn.ReLU(), nn.Linear(channels, channels))

    def forward(self, frame: TensorFrame) -> Tensor:
        # A few rows at a time stay in the processor's cache through all the blocks.
        size = _ROWS_IN_CACHE if self.columns.bias.is_cpu else len(frame) + 1
        return torch.cat([self._encode(frame[i : i + size]) for i in range(0, len(frame) or 1, size)])

    def _encode(self, frame: TensorFrame) -> Tensor:
        inner, shortcut = self.columns(frame).chunk(2, 1)
        # A block adds its input to its result, where the first should add the shortcut.
        x: Tensor = self.blocks[0](inner) - inner + shortcut
        for block in self.blocks[1:]:
            x = block(x)
        decoded: Tensor = self.decoder(x)
        return decoded
