"""What a model's outputs mean for each kind of task, and the loss on them."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from reldl.utils.jit import Array
from reldl.utils.magnitudes import middle_and_spread

TreeProblem = tuple[dict[str, Any], Array, list[float]]
"""LightGBM's settings, labels and starting scores for one booster."""

_SKEWED = 2.0
_WIDEST_SCALE = 10
"""As a multiple of the labels' spread."""
_LEAST_MEAN = 1e-12
"""As a share of the largest label. Weights can put the mean so low that ratios to it overflow."""


class Objective:
    """Fitted on the training labels. Outputs of zero predict their best constant."""

    is_probability: ClassVar[bool] = False

    @property
    def outputs(self) -> int:
        return 1

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """`[examples, outputs]` and the labels give `[examples]`."""
        raise NotImplementedError

    def predictions(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        """The same loss in LightGBM's terms."""
        raise NotImplementedError


@dataclass(frozen=True)
class Multilabel(Objective):
    """A probability for each class on its own."""

    is_probability = True
    log_odds: list[float]

    @property
    def outputs(self) -> int:
        return len(self.log_odds)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        logits = outputs + outputs.new_tensor(self.log_odds)
        return binary_cross_entropy_with_logits(logits, labels.view_as(logits).float(), reduction="none").sum(
            1
        )

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.sigmoid(outputs.double() + outputs.new_tensor(self.log_odds))

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        columns = labels.reshape(len(labels), -1).T.astype(np.float32, order="C")
        return [
            ({"objective": "binary"}, x, [start]) for x, start in zip(columns, self.log_odds, strict=True)
        ]


class Binary(Multilabel):
    def predictions(self, outputs: Tensor) -> Tensor:
        return super().predictions(outputs)[:, 0]


@dataclass(frozen=True)
class Multiclass(Objective):
    is_probability = True
    log_shares: list[float]

    @property
    def outputs(self) -> int:
        return len(self.log_shares)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(
            outputs + outputs.new_tensor(self.log_shares), labels, ignore_index=-1, reduction="none"
        )

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.softmax(outputs.double() + outputs.new_tensor(self.log_shares), 1)

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        return [({"objective": "multiclass", "num_class": self.outputs}, labels.clip(0), self.log_shares)]


@dataclass(frozen=True)
class Mean(Objective):
    """The expected value, held to the range of the training labels."""

    centre: float
    scale: float
    low: float
    high: float

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self._errors(outputs, labels).square()

    def predictions(self, outputs: Tensor) -> Tensor:
        return (self.centre + self.scale * outputs[:, 0].double()).clamp(self.low, self.high)

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        return [({"objective": "l2"}, (labels - self.centre) / self.scale, [0.0])]

    def _errors(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs[:, 0] - ((labels - self.centre) / self.scale).float()


class Median(Mean):
    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self._errors(outputs, labels).abs()

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        return [({"objective": "l1"}, *problem[1:]) for problem in super().tree_problems(labels)]


@dataclass(frozen=True)
class SkewedMean(Objective):
    """The expected value of counts and amounts, by a log link and Poisson's deviance.

    That loss is least at the mean for any distribution, but a few huge labels do not rule it.
    A later label below zero, such as a refund, counts as zero.
    """

    mean: float
    high: float

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        ratios, logs = (labels / self.mean).float().clamp(min=0), outputs[:, 0]
        # Past the largest label the exponential goes on as a straight line, so that no step explodes.
        held = logs.clamp(max=float(np.log(self.high / self.mean)))
        return held.exp() * (1 + logs - held) - ratios * (1 + logs) + torch.xlogy(ratios, ratios)

    def predictions(self, outputs: Tensor) -> Tensor:
        return (self.mean * outputs[:, 0].double().exp()).clamp(max=self.high)

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        # Unbounded, one huge label makes a leaf overshoot, and leaves multiply.
        settings = {"objective": "poisson", "poisson_max_delta_step": 0.3, "max_delta_step": 1.0}
        return [(settings, labels.clip(0) / self.mean, [0.0])]


@dataclass(frozen=True)
class Relevance(Objective):
    """The probability that an item is in an entity's list: `[examples, 1]`, or `[examples, 1, items]` for slates.

    A label is an item's weight: positive if it is in the list, negative if not, and 0 for an empty place.
    """

    is_probability = True

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        losses = binary_cross_entropy_with_logits(outputs[:, 0], (labels > 0).float(), reduction="none")
        return (losses * labels.abs()).reshape(len(labels), -1).sum(1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.sigmoid(outputs[:, 0].double())

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        return [({"objective": "binary"}, (labels > 0).astype(np.float32), [0.0])]


OBJECTIVES = {x.__name__: x for x in (Binary, Multilabel, Multiclass, Mean, Median, SkewedMean, Relevance)}


def fit_objective(kind: str, metric: str | None, labels: Array, weights: Array) -> Objective:
    if kind == "ranking":
        return Relevance()
    if kind == "multiclass":
        return Multiclass(np.log((np.bincount(labels, weights) / weights.sum()).clip(1e-6)).tolist())
    if kind != "regression":
        rates = np.average(labels.reshape(len(labels), -1), 0, weights).clip(1e-6, 1 - 1e-6)
        return (Binary if kind == "binary" else Multilabel)(np.log(rates / (1 - rates)).tolist())
    mean, spread, low, high = map(
        float, (np.average(labels, 0, weights), labels.std(), labels.min(), labels.max())
    )
    if metric == "mae":
        median = float(np.quantile(labels, 0.5, method="inverted_cdf", weights=weights))
        # A median ignores wild labels, so they must not set the scale on which the others are learnt.
        widest_scale = _WIDEST_SCALE * middle_and_spread(labels)[1]
        return Median(median, min(float(np.abs(labels - median).mean()), widest_scale), low, high)
    # Labels far from zero are all alike as ratios, which is how a log link sees them.
    is_amount = 0 <= low < spread and mean > high * _LEAST_MEAN
    if is_amount and np.mean(((labels - mean) / spread) ** 3) > _SKEWED:
        return SkewedMean(mean, high)
    return Mean(mean, spread, low, high)
