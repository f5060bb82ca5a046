"""Objectives: what a model's outputs mean, and the loss on them. A kind of task names the one that trains it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from reldl.utils.errors import Error, unknown
from reldl.utils.jit import Array
from reldl.utils.magnitudes import middle_and_spread

_WIDEST_SCALE = 10
"""As a multiple of the labels' spread."""
_LEAST_RATE = 1e-6


class TreeProblem(NamedTuple):
    """What LightGBM needs to grow one booster."""

    settings: dict[str, Any]
    labels: Array
    starting_scores: list[float]


class Objective:
    """A loss, and the link from a model's outputs to its predictions.

    It is fitted on the training labels, so that outputs of zero predict their best constant. Networks use
    `losses`, and trees `tree_problems`. One that trains a kind of task also has `fit`, `to_dict` and `from_dict`,
    and is registered with `register_objective`.

    Attributes:
        stored_name: What a kind of task and a model file call it.
        is_probability: Whether the loss is a log loss, whose scale needs no estimating.
    """

    stored_name: ClassVar[str]
    is_probability: ClassVar[bool] = False

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        """The objective for these training labels."""
        return cls()

    @property
    def outputs(self) -> int:
        """How many numbers a model must give for each example."""
        return 1

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """`[examples, outputs]` and the labels give `[examples]`."""
        raise NotImplementedError

    def predictions(self, outputs: Tensor) -> Tensor:
        """What the outputs mean, in float64."""
        raise NotImplementedError

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        """The same loss in LightGBM's terms."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """What `fit` found, as JSON values."""
        return {}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Read what `to_dict` wrote."""
        return cls()


_Objective = TypeVar("_Objective", bound=Objective)

OBJECTIVES: dict[str, type[Objective]] = {}
"""By stored name."""


def register_objective(stored_name: str) -> Callable[[type[_Objective]], type[_Objective]]:
    """A class decorator. Model files hold the name, so it must never change."""

    def register(objective: type[_Objective]) -> type[_Objective]:
        if stored_name in OBJECTIVES:
            raise Error(f"There is already an objective named {stored_name!r}. Give yours another name.")
        objective.stored_name = stored_name
        OBJECTIVES[stored_name] = objective
        return objective

    return register


def fit_objective(name: str, labels: Array, weights: Array) -> Objective:
    """The objective that `TaskKind.objective` named, fitted on the training labels."""
    if name not in OBJECTIVES:
        raise unknown("objective", name, OBJECTIVES)
    return OBJECTIVES[name].fit(labels, weights)


def store_objective(objective: Objective) -> list[Any]:
    """Its name and its state, as a model file holds them."""
    return [objective.stored_name, objective.to_dict()]


def restore_objective(stored: Sequence[Any]) -> Objective:
    """Read what `store_objective` wrote."""
    name, state = stored
    return OBJECTIVES[name].from_dict(state)


@register_objective("Multilabel")
@dataclass(frozen=True)
class Multilabel(Objective):
    """A probability for each class on its own."""

    is_probability = True
    log_odds: list[float]

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        rates = np.average(labels.reshape(len(labels), -1), 0, weights).clip(_LEAST_RATE, 1 - _LEAST_RATE)
        return cls(np.log(rates / (1 - rates)).tolist())

    @property
    def outputs(self) -> int:
        return len(self.log_odds)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        logits = outputs + outputs.new_tensor(self.log_odds)
        by_class = binary_cross_entropy_with_logits(logits, labels.view_as(logits).float(), reduction="none")
        return by_class.sum(1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.sigmoid(outputs.double() + outputs.new_tensor(self.log_odds))

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        columns = labels.reshape(len(labels), -1).T.astype(np.float32, order="C")
        return [
            TreeProblem({"objective": "binary"}, column, [log_odds])
            for column, log_odds in zip(columns, self.log_odds, strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"log_odds": self.log_odds}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["log_odds"])


@register_objective("Binary")
class Binary(Multilabel):
    """One probability."""

    def predictions(self, outputs: Tensor) -> Tensor:
        return super().predictions(outputs)[:, 0]


@register_objective("Multiclass")
@dataclass(frozen=True)
class Multiclass(Objective):
    """Probabilities that sum to 1. The label -1, for a class that training never saw, has no loss."""

    is_probability = True
    log_shares: list[float]

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        shares = np.bincount(labels, weights) / weights.sum()
        return cls(np.log(shares.clip(_LEAST_RATE)).tolist())

    @property
    def outputs(self) -> int:
        return len(self.log_shares)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        logits = outputs + outputs.new_tensor(self.log_shares)
        return cross_entropy(logits, labels, ignore_index=-1, reduction="none")

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.softmax(outputs.double() + outputs.new_tensor(self.log_shares), 1)

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        settings = {"objective": "multiclass", "num_class": self.outputs}
        return [TreeProblem(settings, labels.clip(0), self.log_shares)]

    def to_dict(self) -> dict[str, Any]:
        return {"log_shares": self.log_shares}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["log_shares"])


@register_objective("Mean")
@dataclass(frozen=True)
class Mean(Objective):
    """The expected value, held to the range of the training labels."""

    centre: float
    scale: float
    low: float
    high: float

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        mean = float(np.average(labels, 0, weights))
        return cls(mean, float(labels.std()), float(labels.min()), float(labels.max()))

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self._errors(outputs, labels).square()

    def predictions(self, outputs: Tensor) -> Tensor:
        return (self.centre + self.scale * outputs[:, 0].double()).clamp(self.low, self.high)

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        return [TreeProblem({"objective": "l2"}, (labels - self.centre) / self.scale, [0.0])]

    def to_dict(self) -> dict[str, Any]:
        return {"centre": self.centre, "scale": self.scale, "low": self.low, "high": self.high}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["centre"], stored["scale"], stored["low"], stored["high"])

    def _errors(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs[:, 0] - ((labels - self.centre) / self.scale).float()


@register_objective("Median")
class Median(Mean):
    """The middle value, held to the range of the training labels."""

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        median = float(np.quantile(labels, 0.5, method="inverted_cdf", weights=weights))
        # A median ignores wild labels, so they must not set the scale on which the others are learnt.
        _, spread = middle_and_spread(labels)
        scale = min(float(np.abs(labels - median).mean()), _WIDEST_SCALE * spread)
        return cls(median, scale, float(labels.min()), float(labels.max()))

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self._errors(outputs, labels).abs()

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        return [problem._replace(settings={"objective": "l1"}) for problem in super().tree_problems(labels)]


@register_objective("SkewedMean")
@dataclass(frozen=True)
class SkewedMean(Objective):
    """The expected value of counts and amounts, by a log link and Poisson's deviance.

    That loss is least at the mean for any distribution, but a few huge labels do not rule it.
    A later label below zero, such as a refund, counts as zero.
    """

    mean: float
    high: float

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        return cls(float(np.average(labels, 0, weights)), float(labels.max()))

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        ratios = (labels / self.mean).float().clamp(min=0)
        logs = outputs[:, 0]
        # Past the largest label the exponential goes on as a straight line, so that no step explodes.
        held = logs.clamp(max=float(np.log(self.high / self.mean)))
        return held.exp() * (1 + logs - held) - ratios * (1 + logs) + torch.xlogy(ratios, ratios)

    def predictions(self, outputs: Tensor) -> Tensor:
        return (self.mean * outputs[:, 0].double().exp()).clamp(max=self.high)

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        # Unbounded, one huge label makes a leaf overshoot, and leaves multiply.
        settings = {"objective": "poisson", "poisson_max_delta_step": 0.3, "max_delta_step": 1.0}
        return [TreeProblem(settings, labels.clip(0) / self.mean, [0.0])]

    def to_dict(self) -> dict[str, Any]:
        return {"mean": self.mean, "high": self.high}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["mean"], stored["high"])


@register_objective("Relevance")
@dataclass(frozen=True)
class Relevance(Objective):
    """The probability that an item is in an entity's list.

    The outputs are `[examples, 1]`, or `[examples, 1, items]` for several candidates each. A label is an item's
    weight: positive if it is in the list, negative if not, and 0 for padding.
    """

    is_probability = True

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        losses = binary_cross_entropy_with_logits(outputs[:, 0], (labels > 0).float(), reduction="none")
        return (losses * labels.abs()).reshape(len(labels), -1).sum(1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.sigmoid(outputs[:, 0].double())

    def tree_problems(self, labels: Array) -> list[TreeProblem]:
        return [TreeProblem({"objective": "binary"}, (labels > 0).astype(np.float32), [0.0])]
