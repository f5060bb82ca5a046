"""Manifold mixup (Verma et al., 2019), at the last hidden state: neighbourhoods themselves cannot be blended."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch

from reldl.models.fitting.plan import Plan
from reldl.models.training.loop import TrainingData
from reldl.nn.network import Batch

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer


@dataclass(frozen=True)
class Mixup(Plan):
    """The head learns from blends of two examples' states and labels, in shares drawn from Beta(alpha, alpha)."""

    excludes = ("across",)
    alpha: float = 0.4

    def __post_init__(self) -> None:
        self.require("alpha")

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        return replace(training_data, alterations=(*training_data.alterations, self.alter))

    def alter(self, batch: Batch) -> Batch:
        alphas = torch.full_like(batch.seeds, self.alpha, dtype=torch.float32)
        shares = torch.distributions.Beta(alphas, alphas).sample()
        return replace(batch, mixing=shares.minimum(1 - shares))
