"""Manifold mixup (Verma et al., 2019), at the last hidden state: neighbourhoods themselves cannot be blended."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from reldl.models.fitting.plan import Plan, PlanContext
from reldl.models.training.hooks import LossesAgainst, TrainingData, TrainingHook
from reldl.nn.batch import Batch, Extra
from reldl.utils.jit import Array
from reldl.utils.validation import check_number


@dataclass(frozen=True)
class Mixup(Plan, TrainingHook):
    """Let the head learn from blends of two examples' states and labels.

    Args:
        alpha: The shares are drawn from Beta(alpha, alpha), so a larger one blends more evenly.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.Mixup(alpha=0.2)])
    """

    excludes = ("across",)
    alpha: float = 0.4

    constraints: ClassVar = {"alpha": partial(check_number, positive=True)}

    def training_data(self, training_data: TrainingData, context: PlanContext) -> TrainingData:
        return training_data.with_hook(self)

    def batch(self, batch: Batch, indices: Array) -> Batch:
        alphas = torch.full_like(batch.seeds, self.alpha, dtype=torch.float32)
        shares = torch.distributions.Beta(alphas, alphas).sample()
        return batch.with_extra(Mixing(shares.minimum(1 - shares)))

    def combine_losses(self, against: LossesAgainst, batch: Batch) -> LossesAgainst:
        mixing = batch.extra(Mixing)
        assert mixing

        def against_both(indices: Array) -> Tensor:
            return against(indices) * (1 - mixing.shares) + against(np.roll(indices, 1)) * mixing.shares

        return against_both


@dataclass(frozen=True)
class Mixing(Extra):
    """Blends each example of a batch with the one before it."""

    shares: Tensor
    """`[seeds]`: how much of each example's state and label is the other's."""

    def before_head(self, states: Tensor) -> Tensor:
        return states.lerp(states.roll(1, 0), self.shares[:, None].to(states.dtype))
