"""pytorch-frame's ResNet as a row encoder."""

from torch import Tensor, nn
from torch_frame import TensorFrame
from torch_frame.nn.models.resnet import FCResidualBlock

from reldl.nn.dropout import Dropout
from reldl.nn.encoders.base import ChunkedEncoder
from reldl.nn.part import Settings
from reldl.nn.rows import RowEncoder, TableStats
from reldl.nn.stored_names import same_names

_BLOCKS = 4


class ResNetEncoder(ChunkedEncoder):
    """`channels` for each column, four residual blocks and a linear decoder.

    The first block's two maps from the columns stand side by side in one `RowEncoder`.
    """

    stored_names = same_names("columns", "blocks", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        channels = config.channels
        super().__init__(channels, 2 * channels)
        self.columns = RowEncoder(stats, 2 * channels, config.numbers, column_channels=channels)
        self.blocks = nn.ModuleList(FCResidualBlock(channels, channels) for _ in range(_BLOCKS))
        for block in self.blocks:
            block.dropout = Dropout(config.dropout)
        self.blocks[0].lin1 = nn.Identity()
        self.decoder = nn.Sequential(nn.LayerNorm(channels), nn.ReLU(), nn.Linear(channels, channels))

    def encode(self, frame: TensorFrame) -> Tensor:
        inner, shortcut = self.columns(frame).chunk(2, 1)
        # A block adds its input to its result, where the first should add the shortcut.
        states: Tensor = self.blocks[0](inner) - inner + shortcut
        for block in self.blocks[1:]:
            states = block(states)
        decoded: Tensor = self.decoder(states)
        return decoded
