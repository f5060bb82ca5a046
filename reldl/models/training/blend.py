"""Combining the parts of a model, and calibrating it, on validation labels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reldl.features.graph.walk import NODE
from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Median, Objective

_SHARES = np.linspace(0, 1, 11)
_RESAMPLES = 200
_MOST_GROUPS = 512
# How far, as a standard deviation, calibration is expected to move the slope and the offsets.
_SLOPE_PRIOR, _OFFSET_PRIOR = 0.1, 0.15


@dataclass(frozen=True)
class Blend:
    """`slope * (share * network + (1 - share) * trees) + offsets`, on outputs before any sigmoid or exp."""

    share: float
    slope: float
    offsets: list[float]

    def __call__(self, network: Tensor | None, trees: Tensor | None) -> Tensor:
        mixed = _mix(network, trees, self.share)
        return self.slope * mixed + mixed.new_tensor(self.offsets)


def fit_blend(
    objective: Objective, validation: Examples, network: Tensor | None, trees: Tensor | None
) -> Blend:
    share = (
        float(trees is None)
        if network is None or trees is None
        else _share(objective, validation, network, trees)
    )
    if isinstance(objective, Median):
        return Blend(share, 1.0, [0.0])
    return Blend(share, *_calibrate(objective, validation, _mix(network, trees, share)))


def _mix(network: Tensor | None, trees: Tensor | None, share: float) -> Tensor:
    parts = [weight * x for x, weight in ((network, share), (trees, 1 - share)) if x is not None]
    return torch.stack(parts).sum(0)


def _share(objective: Objective, validation: Examples, network: Tensor, trees: Tensor) -> float:
    """The network's share: the best one for each resampling of the entities, averaged.

    Even shares get the larger vote, so only clear evidence moves the blend far from half and half.
    """
    losses = [validation.losses(objective, _mix(network, trees, share)).numpy() for share in _SHARES]
    groups = np.unique(validation.seeds[:, NODE], return_inverse=True)[1] % _MOST_GROUPS
    totals = np.array([np.bincount(groups, x) for x in losses])
    winners = (totals @ np.random.default_rng(0).exponential(size=(totals.shape[1], _RESAMPLES))).argmin(0)
    votes = np.bincount(winners, minlength=len(_SHARES)) * np.exp(-0.5 * ((_SHARES - 0.5) / 0.2) ** 2)
    return float(np.average(_SHARES, weights=votes))


def _calibrate(objective: Objective, validation: Examples, outputs: Tensor) -> tuple[float, list[float]]:
    """Platt scaling, or its like for a mean, with a prior of no change that few labels cannot overrule."""
    # A squared error or a deviance is a log likelihood only in units of the labels' noise.
    noise = (
        1.0 if objective.is_probability else 2 * float(validation.losses(objective, outputs).mean()) + 1e-9
    )
    slope, offsets = torch.ones((), requires_grad=True), torch.zeros(outputs.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([slope, offsets], line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        prior = ((slope - 1) / _SLOPE_PRIOR) ** 2 + (offsets / _OFFSET_PRIOR).square().sum()
        loss = validation.losses(objective, slope * outputs + offsets).mean() / noise + prior / (
            2 * len(validation)
        )
        loss.backward()
        return loss

    optimizer.step(closure)
    return max(slope.item(), 0.1), offsets.tolist()
