"""A linear probe, from which fine-tuning starts (LP-FT; Kumar et al., 2022)."""

from typing import NamedTuple

import torch
from torch import Tensor

from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Objective

_PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0)


class _Solution(NamedTuple):
    validation_loss: float
    weight: Tensor
    bias: Tensor


def fit_probe(objective: Objective, training: Examples, validation: Examples) -> tuple[Tensor, Tensor]:
    """The weights and biases of a ridge regression on the examples' features, with the penalty that validates best."""
    features = torch.from_numpy(training.features)
    centre = features.mean(0)
    scale = features.var(0, correction=0).mean().sqrt().clamp(min=1e-6)
    features = (features - centre) / scale
    held_out = (torch.from_numpy(validation.features) - centre) / scale
    # Each penalty starts from the solution for the one before.
    weight = torch.zeros(objective.outputs, features.size(1), requires_grad=True)
    bias = torch.zeros(objective.outputs, requires_grad=True)

    def solve(penalty: float) -> _Solution:
        optimizer = torch.optim.LBFGS([weight, bias], line_search_fn="strong_wolfe")

        def closure() -> Tensor:
            optimizer.zero_grad()
            total = training.losses(objective, features @ weight.T + bias).sum()
            loss = (total + penalty * weight.square().sum()) / len(training)
            loss.backward()
            return loss

        optimizer.step(closure)
        loss = validation.losses(objective, held_out @ weight.detach().T + bias.detach()).mean()
        unscaled = weight.detach() / scale
        return _Solution(float(loss), unscaled, bias.detach() - unscaled @ centre)

    best = min(map(solve, _PENALTIES), key=lambda solution: solution.validation_loss)
    return best.weight, best.bias
