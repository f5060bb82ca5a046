"""Labelled examples in the form that every part of a model learns from."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reldl.models.training.objectives import Objective
from reldl.utils.jit import Array


@dataclass(frozen=True)
class Examples:
    seeds: Array
    summaries: Array
    """`[examples, features]`: the exact aggregates, and any past labels."""
    labels: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, places: Array | slice) -> "Examples":
        return Examples(self.seeds[places], self.summaries[places], self.labels[places], self.weights[places])

    def at_most(self, count: int, seed: int) -> "Examples":
        return (
            self
            if len(self) <= count
            else self[np.sort(np.random.default_rng(seed).permutation(len(self))[:count])]
        )

    def losses(self, objective: Objective, outputs: Tensor) -> Tensor:
        """Each example's weighted loss."""
        labels, weights = (torch.tensor(x, device=outputs.device) for x in (self.labels, self.weights))
        return objective.losses(outputs, labels) * weights.float()
