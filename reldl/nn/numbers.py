"""Encodings of numbers, after Gorishniy et al. The numbers arrive as normal scores of their ranks."""

from statistics import NormalDist

import torch
from torch import Tensor, nn
from torch_frame.data.stats import StatType
from torch_frame.nn import LinearBucketEncoder, LinearPeriodicEncoder

SPREAD = 0.7
"""The standard deviation of a number's channels at the start."""
_BINS = 16
_EDGES = [-3.0, *(NormalDist().inv_cdf(i / _BINS) for i in range(1, _BINS)), 3.0]
_FREQUENCIES = 8
_CYCLES = 0.5


class PiecewiseEncoder(LinearBucketEncoder):  # type: ignore[misc]
    """pytorch-frame's, with 16 equally full bins for its 4, and without its loop over columns."""

    def init_modules(self) -> None:
        self.stats_list: list[object] = [{StatType.QUANTILES: _EDGES}] * len(self.stats_list)
        super().init_modules()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """It starts as a straight line through zero, and training bends it."""
        slopes = SPREAD * torch.randn_like(self.bias)
        self.weight.copy_(self.boundaries.diff()[:, :, None] * slopes[:, None])
        self.bias.copy_(_EDGES[0] * slopes)

    def encode_forward(self, feat: Tensor, col_names: list[str] | None = None) -> Tensor:
        filled = (feat.T[:, :, None] - self.boundaries[:, None, :-1]) / self.boundaries.diff()[:, None]
        # The outer bins have no outer end.
        low = filled.new_zeros(_BINS)
        low[0] = -torch.inf
        high = filled.new_ones(_BINS)
        high[-1] = torch.inf
        return torch.baddbmm(self.bias[:, None], filled.clamp(low, high), self.weight).transpose(0, 1)


class PeriodicEncoder(LinearPeriodicEncoder):  # type: ignore[misc]
    """pytorch-frame's, with higher frequencies: its own turn a twentieth of a cycle over all normal scores."""

    def init_modules(self) -> None:
        self.n_bins = _FREQUENCIES
        super().init_modules()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.linear_in, std=_CYCLES)
        nn.init.normal_(self.linear_out, std=SPREAD / _FREQUENCIES**0.5)
