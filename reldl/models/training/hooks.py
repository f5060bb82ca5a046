"""What a network learns from, and the points at which optional parts may change how it learns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from reldl.models.training.examples import Examples
from reldl.models.training.loader import Loader
from reldl.models.training.objectives import Objective
from reldl.nn.batch import Batch
from reldl.nn.network import Learner
from reldl.utils.jit import Array

LossesAgainst = Callable[[Array], Tensor]
"""The losses of a batch's outputs against the labels of the training examples at some indices."""


class TrainingHook:
    """A change to the training loop. Each method changes nothing by default.

    `indices` are positions among the training examples. A hook keeps no state between steps, since a fit
    may resume at any of them, and it must be picklable, since workers get copies.
    """

    # Hooks on the epoch: which examples are drawn, and what happens around each validation.

    def draw_weights(self, weights: Array) -> Array:
        """Examples are drawn in proportion to what this returns."""
        return weights

    @property
    def opening_steps(self) -> int:
        """How many steps at the start draw by `opening_weights`. Validation waits until they are over."""
        return 0

    def opening_weights(self, weights: Array, step: int) -> Array:
        """The weights by which examples are drawn in one of the opening steps."""
        return weights

    def before_scoring(self, network: Learner, loader: Loader) -> None:
        """Prepare the averaged network, which is about to be validated or returned."""

    @property
    def examples_before_scoring(self) -> int:
        """How many examples `before_scoring` runs through the network, for the loop to plan its time."""
        return 0

    # The hook on the batch.

    def batch(self, batch: Batch, indices: Array) -> Batch:
        """The batch to learn from. Torch's random numbers are seeded by the step."""
        return batch

    # Hooks on the loss.

    def weigh_losses(self, losses: Tensor, indices: Array) -> Tensor:
        """Scale the losses against the labels at `indices`."""
        return losses

    def combine_losses(self, against: LossesAgainst, batch: Batch) -> LossesAgainst:
        """Choose the labels against which each output counts."""
        return against


@dataclass(frozen=True)
class TrainingData:
    """What a network learns from."""

    objective: Objective
    examples: Examples
    validation: Examples | None
    to_score: int
    """How many examples to keep time in hand for."""
    hooks: tuple[TrainingHook, ...] = ()
    """At each point of the loop, they run in this order."""

    def with_hook(self, hook: TrainingHook) -> Self:
        return replace(self, hooks=(*self.hooks, hook))

    @property
    def draw_weights(self) -> Array:
        """Examples are drawn in proportion to these."""
        weights = self.examples.weights
        for hook in self.hooks:
            weights = hook.draw_weights(weights)
        return weights

    @property
    def opening_steps(self) -> int:
        return max((hook.opening_steps for hook in self.hooks), default=0)
