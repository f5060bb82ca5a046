"""Which examples are drawn, and when."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch

from reldl.models.fitting.plan import FitSetup, Plan, PlanContext
from reldl.models.training.budget import Budget
from reldl.models.training.devices import on_device
from reldl.models.training.hooks import TrainingData, TrainingHook
from reldl.models.training.trees import Trees, train_trees
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.validation import check_count

_PILOT = Trees(learning_rate=0.2, max_rounds=20)
_PILOT_EXAMPLES = 8192
_FIRST_SHARE = 0.3


@dataclass(frozen=True)
class Balanced(Plan):
    """Draw each class equally often.

    Each loss is weighed back, so that probabilities stay calibrated.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.Balanced()])
    """

    excludes = ("across",)

    def check(self, setup: FitSetup) -> None:
        if not setup.labels.task_kind.has_one_class:
            raise Error(f"Balanced needs one class for each label, not {setup.labels.kind}. Try Importance.")

    def training_data(self, training_data: TrainingData, context: PlanContext) -> TrainingData:
        classes = np.unique(training_data.examples.labels, return_inverse=True)[1]
        totals = np.bincount(classes, training_data.draw_weights)[classes]
        return _emphasised(training_data, 1 / np.where(totals > 0, totals, 1))


class _ByDifficulty(Plan):
    excludes = ("across",)

    def check(self, setup: FitSetup) -> None:
        if setup.network and not setup.network.aggregates:
            raise Error(f"{self.name} judges how hard an example is by its `aggregates`. Set those above 0.")


@dataclass(frozen=True)
class Importance(_ByDifficulty):
    """Draw hard examples more often.

    Each loss is weighed back, so that probabilities stay calibrated.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.Importance()])
    """

    def training_data(self, training_data: TrainingData, context: PlanContext) -> TrainingData:
        # Near its least, a loss's gradient goes as its square root. The even half bounds the weights.
        sizes = np.sqrt(_difficulty(training_data, context.seed).clip(1e-12))
        return _emphasised(training_data, sizes + sizes.mean())


@dataclass(frozen=True)
class Curriculum(_ByDifficulty):
    """Start training on the easiest 30% of the examples, and admit the rest bit by bit.

    Args:
        steps: The step by which every example has been admitted.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.Curriculum(steps=3)])
    """

    steps: int = 50

    constraints: ClassVar = {"steps": partial(check_count, least=1)}

    def training_data(self, training_data: TrainingData, context: PlanContext) -> TrainingData:
        examples = training_data.examples
        difficulty = _difficulty(training_data, context.seed)
        # Within each class, or the rare one would come last of all.
        ranks = np.zeros(len(examples))
        groups = examples.labels if context.labels.task_kind.has_one_class else np.zeros(len(examples))
        for group in np.unique(groups):
            indices = np.flatnonzero((groups == group) & (examples.weights > 0))
            ranks[indices[np.argsort(difficulty[indices], kind="stable")]] = np.linspace(0, 1, len(indices))
        lateness = (ranks - _FIRST_SHARE).clip(0) / (1 - _FIRST_SHARE)
        return training_data.with_hook(_Admission(np.ceil(lateness * self.steps).astype(np.int64)))


@dataclass(frozen=True)
class _Admission(TrainingHook):
    first_steps: Array
    """The step from which each example may be drawn."""

    @property
    def opening_steps(self) -> int:
        return int(self.first_steps.max())

    def opening_weights(self, weights: Array, step: int) -> Array:
        return weights * (self.first_steps <= step)


@dataclass(frozen=True)
class _Emphasis(TrainingHook):
    factors: Array
    """How much more often each example is drawn. Its loss counts that much less, so the optimum stays."""

    def draw_weights(self, weights: Array) -> Array:
        emphasised: Array = weights * self.factors
        return emphasised

    def weigh_losses(self, losses: torch.Tensor, indices: Array) -> torch.Tensor:
        return losses / on_device(self.factors[indices], losses.device)


def _emphasised(training_data: TrainingData, factors: Array) -> TrainingData:
    """With one emphasis of mean 1, which takes in that of any earlier plan."""
    others = []
    for hook in training_data.hooks:
        if isinstance(hook, _Emphasis):
            factors = factors * hook.factors
        else:
            others.append(hook)
    mean = np.average(factors, weights=training_data.examples.weights)
    return replace(training_data, hooks=(*others, _Emphasis((factors / mean).astype(np.float32))))


def _difficulty(training_data: TrainingData, seed: int) -> Array:
    """Each example's loss under a few trees that learnt from the other half of them."""
    examples = training_data.examples
    losses = np.zeros(len(examples))
    first = np.random.default_rng(seed).permutation(len(examples)) % 2 == 0
    for half in (first, ~first):
        others = examples[~half].at_most(_PILOT_EXAMPLES, seed)
        gbdt, _ = train_trees(training_data.objective, others, None, _PILOT, Budget(seed, progress=False))
        outputs = gbdt.outputs(examples.features[half])
        labels = torch.from_numpy(examples.labels[half])
        losses[half] = training_data.objective.losses(outputs, labels).numpy()
    return losses
