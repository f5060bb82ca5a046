"""The row encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame, stype
from torch_frame.nn import (
    EmbeddingEncoder,
    LinearEmbeddingEncoder,
    LinearEncoder,
    MultiCategoricalEmbeddingEncoder,
    TimestampEncoder,
)

TableStats = dict[stype, dict[str, Any]]


class _TimestampEncoder(TimestampEncoder):  # type: ignore[misc]
    """Encodes a missing time as zero, where pytorch-frame would impute a real one."""

    def encode_forward(self, feat: Tensor, col_names: list[str] | None = None) -> Tensor:
        known = feat[..., 1:2] >= 0
        filled = torch.cat([feat[..., :1].maximum(self.min_year[:, None]), feat[..., 1:].clamp(min=0)], -1)
        encoded: Tensor = super().encode_forward(filled, col_names)
        return encoded * known


_ENCODERS = {
    stype.numerical: LinearEncoder,
    stype.categorical: EmbeddingEncoder,
    stype.multicategorical: MultiCategoricalEmbeddingEncoder,
    stype.timestamp: _TimestampEncoder,
    stype.embedding: LinearEmbeddingEncoder,
}


class RowEncoder(nn.Module):
    """pytorch-frame's column encoders, a few channels each, then one linear layer: `[rows, channels]`."""

    def __init__(self, stats: TableStats, channels: int, column_channels: int = 8) -> None:
        super().__init__()
        self.columns = nn.ModuleDict(
            {
                kind.value: _ENCODERS[kind](column_channels, list(columns.values()), kind, na_strategy=None)
                for kind, columns in stats.items()
            }
        )
        count = sum(map(len, stats.values()))
        self.weight = nn.Parameter(
            torch.randn(count, column_channels, channels) / max(count * column_channels, 1) ** 0.5
        )
        self.bias = nn.Parameter(torch.zeros(channels))
        for kind, encoder in self.columns.items():
            # Numbers speak from the first step; a category says nothing until training has seen it often.
            for name, parameter in encoder.named_parameters():
                if "bias" not in name:
                    nn.init.normal_(parameter, std=0.7 if kind == stype.numerical.value else 0.01)
        for module in self.modules():
            if isinstance(module, nn.Embedding | nn.EmbeddingBag):
                nn.init.zeros_(module.weight[0])

    def forward(self, frame: TensorFrame) -> Tensor:
        inputs, weights, bias, start = [], [], self.bias, 0
        for kind, encoder in self.columns.items():
            cells = frame.feat_dict[stype(kind)]
            weight = self.weight[start : start + cells.size(1)]
            start += len(weight)
            if isinstance(encoder, LinearEncoder):
                # Two linear maps in a row are one, which spares the channels of every number.
                # The numbers arrive standardised, so the encoder's own scaling changes nothing.
                inputs.append(cells)
                weights.append((encoder.weight[:, :, None] * weight).sum(1))
                bias = bias + encoder.bias.flatten() @ weight.flatten(0, 1)
            else:
                inputs.append(encoder.encode_forward(cells).flatten(1))  # type: ignore[operator]
                weights.append(weight.flatten(0, 1))
        if not inputs:
            return bias.repeat(len(frame), 1)
        if len(inputs) == 1:
            return torch.addmm(bias, inputs[0], weights[0])
        return torch.addmm(bias, torch.cat(inputs, 1), torch.cat(weights))
