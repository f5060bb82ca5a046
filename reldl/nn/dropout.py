"""Dropout that is cheap on a CPU."""

import math

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Draws one byte a cell, eight at a time; torch's own draw took as long as the layer before it.

    The rate is rounded to a multiple of 1/256.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.threshold = min(round(rate * 256), 255)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or not self.threshold:
            return inputs
        word_count = math.ceil(inputs.numel() / 8)
        words = torch.empty(word_count, dtype=torch.int64, device=inputs.device).random_(-(2**63), None)
        kept = words.view(torch.uint8)[: inputs.numel()].view(inputs.shape) >= self.threshold
        return inputs * kept.view(torch.uint8).to(inputs.dtype).mul_(256 / (256 - self.threshold))
