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
    StypeEncoder,
    TimestampEncoder,
)

from reldl.nn.numbers import SPREAD, PeriodicEncoder, PiecewiseEncoder
from reldl.nn.part import Part, Settings
from reldl.nn.stored_names import same_names
from reldl.utils.validation import check_choice

TableStats = dict[stype, dict[str, Any]]
"""For each type of column, the statistics of each column as pytorch-frame wants them."""


class _TimestampEncoder(TimestampEncoder):  # type: ignore[misc]
    """Encodes a missing time as zero, where pytorch-frame would impute a real one."""

    def encode_forward(self, feat: Tensor, col_names: list[str] | None = None) -> Tensor:
        known = feat[..., 1:2] >= 0
        filled = torch.cat([feat[..., :1].maximum(self.min_year[:, None]), feat[..., 1:].clamp(min=0)], -1)
        encoded: Tensor = super().encode_forward(filled, col_names)
        return encoded * known


NUMBERS = {"linear": LinearEncoder, "piecewise": PiecewiseEncoder, "periodic": PeriodicEncoder}
"""The choices for `numbers`."""
_ENCODERS = {
    stype.categorical: EmbeddingEncoder,
    stype.multicategorical: MultiCategoricalEmbeddingEncoder,
    stype.timestamp: _TimestampEncoder,
    stype.embedding: LinearEmbeddingEncoder,
}


def stype_encoders(numbers: str = "linear") -> dict[stype, StypeEncoder]:
    """Make new encoders for every type of column that reldl gives to your own `encoder`.

    Args:
        numbers: How a number becomes channels: "linear", "piecewise" or "periodic".

    Returns:
        The `stype_encoder_dict` for one pytorch-frame model. Call it again for each further model.

    Examples:
        >>> from torch_frame.nn import MLP
        >>> def encoder(col_stats, col_names_dict, channels):
        ...     return MLP(8, channels, 2, col_stats, col_names_dict, stype_encoders("piecewise"))
        >>> gnn = reldl.GNN(encoder=encoder)
        >>> [kind.value for kind in stype_encoders()]
        ['numerical', 'categorical', 'multicategorical', 'timestamp', 'embedding']
    """
    for_numbers = NUMBERS[check_choice("numbers", numbers, NUMBERS)]
    encoder_types = {stype.numerical: for_numbers, **_ENCODERS}
    return {kind: encoder_type(na_strategy=None) for kind, encoder_type in encoder_types.items()}


def column_encoders(stats: TableStats, channels: int, numbers: str) -> nn.ModuleDict:
    encoders = stype_encoders(numbers)
    for kind, columns in stats.items():
        # pytorch-frame makes the weights once it knows all three.
        encoder = encoders[kind]
        encoder.stype = kind
        encoder.out_channels = channels
        encoder.stats_list = list(columns.values())
    return nn.ModuleDict({kind.value: encoders[kind] for kind in stats})


def reset_columns(encoders: nn.ModuleDict) -> None:
    """Numbers speak from the first step; a category says nothing until training has seen it often."""
    for encoder in encoders.values():
        if not isinstance(encoder, PiecewiseEncoder | PeriodicEncoder):
            for name, parameter in encoder.named_parameters():
                if "bias" not in name:
                    nn.init.normal_(parameter, std=SPREAD if isinstance(encoder, LinearEncoder) else 0.01)
    for module in encoders.modules():
        if isinstance(module, nn.Embedding | nn.EmbeddingBag):
            nn.init.zeros_(module.weight[0])


class RowEncoder(Part):
    """pytorch-frame's column encoders, a few channels each, then one linear layer: `[rows, channels]`."""

    options = ("numbers",)
    stored_names = same_names("columns", "weight", "bias")

    def __init__(
        self, stats: TableStats, channels: int, numbers: str = "linear", column_channels: int = 8
    ) -> None:
        super().__init__()
        self.columns = column_encoders(stats, column_channels, numbers)
        self.is_linear = numbers == "linear"
        count = sum(map(len, stats.values()))
        self.weight = nn.Parameter(
            torch.randn(count, column_channels, channels) / max(count * column_channels, 1) ** 0.5
        )
        self.bias = nn.Parameter(torch.zeros(channels))
        reset_columns(self.columns)

    def forward(self, frame: TensorFrame) -> Tensor:
        inputs = []
        weights = []
        bias: Tensor = self.bias
        start = 0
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


class LinearRowEncoder(RowEncoder):
    """The "linear" encoder, which is a `RowEncoder` alone."""

    def __init__(self, stats: TableStats, config: Settings) -> None:
        super().__init__(stats, config.channels, config.numbers)
