"""Kin of softmax that give exact zeros, all along the last dimension."""

import torch
from torch import Tensor


def sparsemax(scores: Tensor) -> Tensor:
    """The nearest point whose entries are shares: `max(scores - t, 0)` (Martins and Astudillo)."""
    top, counts = _sorted(scores)
    # The threshold that the k largest would need peaks at the right k.
    return (scores - ((top.cumsum(-1) - 1) / counts).amax(-1, keepdim=True)).relu()


def entmax(scores: Tensor) -> Tensor:
    """1.5-entmax: the shares `max(scores / 2 - t, 0) ** 2` (Peters et al.)."""
    halves = (scores - scores.amax(-1, keepdim=True).detach()) / 2
    top, counts = _sorted(halves)
    means = top.cumsum(-1) / counts
    room = 1 / counts - (top.square().cumsum(-1) / counts - means.square())
    thresholds = means - room.clamp(min=1e-12).sqrt()
    last = (thresholds <= top).sum(-1, keepdim=True) - 1
    return (halves - thresholds.gather(-1, last)).relu().square()


def entmoid(scores: Tensor) -> Tensor:
    """For each score on its own, the first share of `entmax([score, 0])`."""
    clamped = scores.clamp(-2, 2)
    return 0.5 + clamped * (1 / 8 - clamped.square() / 64).sqrt()


def t_softmax(scores: Tensor, reach: Tensor) -> Tensor:
    """Softmax that fades to zero at `reach` below the largest score (Bałazy et al.)."""
    gaps = scores - scores.amax(-1, keepdim=True)
    weights = (gaps + reach).relu() * gaps.exp()
    return weights / weights.sum(-1, keepdim=True)


def _sorted(scores: Tensor) -> tuple[Tensor, Tensor]:
    return scores.sort(-1, descending=True).values, torch.arange(1, scores.size(-1) + 1, device=scores.device)
