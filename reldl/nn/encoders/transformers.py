"""Encoders that are made of pytorch-frame's attention over a row's columns."""

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame, stype
from torch_frame.nn import (
    ExcelFormerConv,
    ExcelFormerDecoder,
    FTTransformerConvs,
    TabTransformerConv,
    TromptConv,
    TromptDecoder,
)

from reldl.nn.encoders.base import WIDE, ChunkedEncoder, Tokens, count_columns, hidden_layer
from reldl.nn.part import Settings
from reldl.nn.rows import RowEncoder, TableStats
from reldl.nn.stored_names import same_names

_LAYERS = 2
_HEADS = 2
_PROMPTS = 4
_CATEGORICAL = (stype.categorical, stype.multicategorical)


def _floats(columns: int) -> int:
    """A row's widest activation: its tokens, or its attention weights."""
    return columns * max(WIDE, _HEADS * columns)


class FtTransformerEncoder(ChunkedEncoder):
    """A transformer over the columns and one more token, which is read out (Gorishniy et al.)."""

    stored_names = same_names("tokens", "convs", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        super().__init__(config.channels, _floats(count_columns(stats) + 1))
        self.tokens = Tokens(stats, WIDE, config.numbers)
        self.convs = FTTransformerConvs(WIDE, num_layers=_LAYERS, nhead=_HEADS, dropout=0.0)
        self.decoder = nn.Sequential(nn.LayerNorm(WIDE), nn.ReLU(), nn.Linear(WIDE, config.channels))

    def encode(self, frame: TensorFrame) -> Tensor:
        out: Tensor = self.decoder(self.convs(self.tokens(frame))[1])
        return out


class TabTransformerEncoder(ChunkedEncoder):
    """A transformer over the categories and lists alone, then a perceptron over all columns (Huang et al.)."""

    stored_names = same_names("others", "context", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        attended = {kind: columns for kind, columns in stats.items() if kind in _CATEGORICAL}
        others = {kind: columns for kind, columns in stats.items() if kind not in _CATEGORICAL}
        count = count_columns(attended)
        channels = config.channels
        super().__init__(channels, max(_floats(count), channels))
        self.others = RowEncoder(others, channels, config.numbers)
        self.context = None
        if attended:
            self.context = nn.Sequential(
                Tokens(attended, WIDE, config.numbers),
                *(TabTransformerConv(WIDE, _HEADS) for _ in range(_LAYERS)),
                nn.Flatten(),
                nn.Linear(count * WIDE, channels, bias=False),
            )
        self.decoder = nn.Sequential(*hidden_layer(config))

    def encode(self, frame: TensorFrame) -> Tensor:
        states = self.others(frame)
        if self.context:
            states = states + self.context(frame)
        out: Tensor = self.decoder(states)
        return out


class ExcelFormerEncoder(ChunkedEncoder):
    """Attention in which a column attends only to those before it, with gated units (Chen et al.)."""

    stored_names = same_names("tokens", "convs", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        count = count_columns(stats)
        super().__init__(config.channels, max(_floats(count), WIDE * WIDE))
        self.tokens = Tokens(stats, WIDE, config.numbers)
        self.convs = nn.Sequential(*(ExcelFormerConv(WIDE, count, _HEADS) for _ in range(_LAYERS)))
        self.decoder = nn.Sequential(ExcelFormerDecoder(WIDE, WIDE, count), nn.Linear(WIDE, config.channels))

    def encode(self, frame: TensorFrame) -> Tensor:
        out: Tensor = self.decoder(self.convs(self.tokens(frame)))
        return out


class TromptEncoder(ChunkedEncoder):
    """Prompts that weigh the columns anew for each row; the mean of what each cell decodes (Chen et al.)."""

    stored_names = same_names("tokens", "prompts", "convs", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        count = count_columns(stats)
        super().__init__(config.channels, _PROMPTS * count * WIDE)
        self.tokens = nn.Sequential(Tokens(stats, WIDE, config.numbers), nn.LayerNorm(WIDE))
        self.prompts = nn.Parameter(0.01 * torch.randn(_PROMPTS, WIDE))
        self.convs = nn.ModuleList(TromptConv(WIDE, count, _PROMPTS) for _ in range(_LAYERS))
        self.decoder = TromptDecoder(WIDE, config.channels, _PROMPTS)

    def encode(self, frame: TensorFrame) -> Tensor:
        tokens = self.tokens(frame)
        prompts = self.prompts.expand(len(frame), -1, -1)
        decoded = []
        for conv in self.convs:
            prompts = conv(tokens, prompts)
            decoded.append(self.decoder(prompts))
        return torch.stack(decoded).mean(0)
