"""What the network's outputs mean for each kind of task, and the loss on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from reldl.graph.kernel import Array


class Objective:
    """Fitted on the training labels. Outputs of zero predict their best constant."""

    @classmethod
    def fit(cls, labels: Array, weights: Array, metric: str | None) -> Self:
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        raise NotImplementedError

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """`[examples, outputs]` and the labels give `[examples]`."""
        raise NotImplementedError

    def predictions(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Multilabel(Objective):
    """A probability for each class on its own."""

    log_odds: list[float]

    @classmethod
    def fit(cls, labels: Array, weights: Array, metric: str | None) -> Self:
        rates = np.average(labels.reshape(len(labels), -1), 0, weights).clip(1e-6, 1 - 1e-6)
        return cls(np.log(rates / (1 - rates)).tolist())

    @property
    def outputs(self) -> int:
        return len(self.log_odds)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        logits = outputs + outputs.new_tensor(self.log_odds)
        return binary_cross_entropy_with_logits(
            logits, labels.view_as(logits).float(), reduction="none"
        ).mean(1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.sigmoid(outputs.double() + outputs.new_tensor(self.log_odds))


class Binary(Multilabel):
    def predictions(self, outputs: Tensor) -> Tensor:
        return super().predictions(outputs)[:, 0]


@dataclass(frozen=True)
class Multiclass(Objective):
    log_shares: list[float]

    @classmethod
    def fit(cls, labels: Array, weights: Array, metric: str | None) -> Self:
        return cls(np.log((np.bincount(labels, weights) / weights.sum()).clip(1e-6)).tolist())

    @property
    def outputs(self) -> int:
        return len(self.log_shares)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(
            outputs + outputs.new_tensor(self.log_shares), labels, ignore_index=-1, reduction="none"
        )

    def predictions(self, outputs: Tensor) -> Tensor:
        return torch.softmax(outputs.double() + outputs.new_tensor(self.log_shares), 1)


@dataclass(frozen=True)
class Regression(Objective):
    """The mean or the median, held to the range of the training labels."""

    median: bool
    centre: float
    scale: float
    low: float
    high: float

    @classmethod
    def fit(cls, labels: Array, weights: Array, metric: str | None) -> Self:
        median = metric == "mae"
        centre = (
            np.quantile(labels, 0.5, method="inverted_cdf", weights=weights)
            if median
            else np.average(labels, 0, weights)
        )
        return cls(median, *map(float, (centre, labels.std(), labels.min(), labels.max())))

    @property
    def outputs(self) -> int:
        return 1

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        errors = outputs[:, 0] - ((labels - self.centre) / self.scale).float()
        return errors.abs() if self.median else errors.square()

    def predictions(self, outputs: Tensor) -> Tensor:
        return (self.centre + self.scale * outputs[:, 0].double()).clamp(self.low, self.high)


OBJECTIVES: dict[str, type[Objective]] = {
    "binary": Binary,
    "regression": Regression,
    "multiclass": Multiclass,
    "multilabel": Multilabel,
}
