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

_LAYERS, _HEADS, _PROMPTS = 2, 2, 4


def _floats(columns: int) -> int:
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
        attended = {x: y for x, y in stats.items() if x in (stype.categorical, stype.multicategorical)}
        count, channels = count_columns(attended), config.channels
        super().__init__(channels, max(_floats(count), channels))
        self.others = RowEncoder(
            {x: y for x, y in stats.items() if x not in attended}, channels, config.numbers
        )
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
        x = self.others(frame)
        out: Tensor = self.decoder(x + self.context(frame) if self.context else x)
        return out


class ExcelFormerEncoder(ChunkedEncoder):
    """Attention in which a column hears only those before it, with gated units (Chen et al.)."""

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
        x, prompts, outs = self.tokens(frame), self.prompts.expand(len(frame), -1, -1), []
        for conv in self.convs:
            prompts = conv(x, prompts)
            outs.append(self.decoder(prompts))
        return torch.stack(outs).mean(0)
