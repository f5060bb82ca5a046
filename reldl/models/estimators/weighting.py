"""Choosing the weights of an ensemble's members, and its calibration, on the validation labels."""

from collections.abc import Mapping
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
_LEAST_SLOPE = 0.1
# How far, as standard deviations, a share is expected to be from even, the slope from 1 and an offset from 0.
_SHARE_PRIOR = 0.2
_SLOPE_PRIOR = 0.1
_OFFSET_PRIOR = 0.15


@dataclass(frozen=True)
class Calibration:
    """`slope * outputs + offsets`, before any sigmoid or exp."""

    slope: float
    offsets: list[float]

    def __call__(self, outputs: Tensor) -> Tensor:
        return self.slope * outputs + outputs.new_tensor(self.offsets)


def weighted_sum(outputs: Mapping[str, Tensor], weights: Mapping[str, float]) -> Tensor:
    return torch.stack([weight * outputs[name] for name, weight in weights.items()]).sum(0)


def fit_weights(
    objective: Objective, validation: Examples, outputs: Mapping[str, Tensor]
) -> dict[str, float]:
    """Add the members one at a time. Each takes a share from those before it, who keep their proportions."""
    first, *others = outputs
    weights = {first: 1.0}
    for name in others:
        even_share = len(weights) / (len(weights) + 1)
        kept = _share_kept(objective, validation, weighted_sum(outputs, weights), outputs[name], even_share)
        weights = {earlier: kept * weight for earlier, weight in weights.items()}
        weights[name] = 1 - kept
    return weights


def _share_kept(
    objective: Objective, validation: Examples, earlier: Tensor, added: Tensor, even_share: float
) -> float:
    """The share of the `earlier` members: the best one for each resampling of the entities, averaged.

    Shares near the even one get the larger vote, so only clear evidence moves the weights far from equal.
    """
    _, entities = np.unique(validation.seeds[:, NODE], return_inverse=True)
    groups = entities % _MOST_GROUPS
    group_losses = []
    for share in _SHARES:
        losses = validation.losses(objective, share * earlier + (1 - share) * added)
        group_losses.append(np.bincount(groups, losses.numpy()))
    totals = np.array(group_losses)
    resamplings = np.random.default_rng(0).exponential(size=(totals.shape[1], _RESAMPLES))
    winners = (totals @ resamplings).argmin(0)
    prior = np.exp(-0.5 * ((_SHARES - even_share) / _SHARE_PRIOR) ** 2)
    votes = np.bincount(winners, minlength=len(_SHARES)) * prior
    return float(np.average(_SHARES, weights=votes))


def fit_calibration(objective: Objective, validation: Examples, outputs: Tensor) -> Calibration:
    """Platt scaling, or its like for a mean, with a prior of no change that few labels cannot overrule."""
    if isinstance(objective, Median):
        return Calibration(1.0, [0.0])
    noise = 1.0
    if not objective.is_probability:
        # A squared error or a deviance is a log likelihood only in units of the labels' noise.
        noise = 2 * float(validation.losses(objective, outputs).mean()) + 1e-9
    slope = torch.ones((), requires_grad=True)
    offsets = torch.zeros(outputs.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([slope, offsets], line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        prior = ((slope - 1) / _SLOPE_PRIOR) ** 2 + (offsets / _OFFSET_PRIOR).square().sum()
        misfit = validation.losses(objective, slope * outputs + offsets).mean() / noise
        loss = misfit + prior / (2 * len(validation))
        loss.backward()
        return loss

    optimizer.step(closure)
    return Calibration(max(slope.item(), _LEAST_SLOPE), offsets.tolist())
