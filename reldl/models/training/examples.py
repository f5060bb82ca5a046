"""Labelled examples in the form that every estimator learns from."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reldl.models.training.objectives import Objective
from reldl.utils.jit import Array


@dataclass(frozen=True)
class Examples:
    """Each array has one row for each example, which is an entity at a cutoff."""

    seeds: Array
    """Where each example starts in the graph."""
    features: Array
    """`[examples, features]`: what the feature blocks computed."""
    labels: Array
    """As numbers: the `targets` of `Labels`, not its `values`."""
    weights: Array

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, indices: Array | slice) -> "Examples":
        return Examples(
            self.seeds[indices], self.features[indices], self.labels[indices], self.weights[indices]
        )

    def span(self, indices: Array) -> "Examples":
        """Those at consecutive indices, such as a split's. Nothing is copied."""
        return self[indices[0] : indices[-1] + 1]

    def at_most(self, count: int, seed: int) -> "Examples":
        """All of them, or a random `count` in their order."""
        if len(self) <= count:
            return self
        drawn = np.random.default_rng(seed).permutation(len(self))[:count]
        return self[np.sort(drawn)]

    def losses(self, objective: Objective, outputs: Tensor) -> Tensor:
        """Each example's weighted loss."""
        labels = torch.tensor(self.labels, device=outputs.device)
        weights = torch.tensor(self.weights, device=outputs.device)
        return objective.losses(outputs, labels) * weights.float()
