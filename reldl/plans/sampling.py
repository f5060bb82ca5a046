"""Which examples are drawn, and when."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch

from reldl.models.fitting.plan import Plan, PlanContext
from reldl.models.training.budget import Budget
from reldl.models.training.devices import on_device
from reldl.models.training.hooks import TrainingData, TrainingHook
from reldl.models.training.trees import Trees, train_trees
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.validation import check_count

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer

_PILOT = Trees(learning_rate=0.2, max_rounds=20)
_PILOT_EXAMPLES = 8192
_FIRST_SHARE = 0.3
_CLASSIFYING = ("binary", "multiclass")


@dataclass(frozen=True)
class Balanced(Plan):
    """Each class is drawn equally often, and its loss weighed back, so that probabilities stay calibrated."""

    excludes = ("across",)

    def check(self, setting: PlanContext) -> None:
        if setting.labels.kind not in _CLASSIFYING:
            raise Error(
                f"Balanced needs one class for each label, not {setting.labels.kind}. Try Importance."
            )

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        classes = np.unique(training_data.examples.labels, return_inverse=True)[1]
        totals = np.bincount(classes, training_data.draw_weights)[classes]
        return _emphasised(training_data, 1 / np.where(totals > 0, totals, 1))


class _ByDifficulty(Plan):
    excludes = ("across",)

    def check(self, setting: PlanContext) -> None:
        if setting.network and not setting.network.aggregates:
            raise Error(f"{self.name} judges how hard an example is by its `aggregates`. Set those above 0.")


@dataclass(frozen=True)
class Importance(_ByDifficulty):
    """Hard examples are drawn more often, and their loss weighed back, so that probabilities stay calibrated."""

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        # Near its least, a loss's gradient goes as its square root. The even half bounds the weights.
        sizes = np.sqrt(_difficulty(training_data, trainer.frame.seed).clip(1e-12))
        return _emphasised(training_data, sizes + sizes.mean())


@dataclass(frozen=True)
class Curriculum(_ByDifficulty):
    """Training starts on the easiest 30% of the examples, and takes in the rest over its first `steps`."""

    steps: int = 50

    constraints: ClassVar = {"steps": partial(check_count, least=1)}

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        examples, difficulty = training_data.examples, _difficulty(training_data, trainer.frame.seed)
        # Within each class, or the rare one would come last of all.
        ranks = np.zeros(len(examples))
        groups = examples.labels if trainer.labels.kind in _CLASSIFYING else ranks.copy()
        for group in np.unique(groups):
            places = np.flatnonzero((groups == group) & (examples.weights > 0))
            ranks[places[np.argsort(difficulty[places], kind="stable")]] = np.linspace(0, 1, len(places))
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
    examples, losses = training_data.examples, np.zeros(len(training_data.examples))
    first = np.random.default_rng(seed).permutation(len(examples)) % 2 == 0
    for half in (first, ~first):
        others = examples[~half].at_most(_PILOT_EXAMPLES, seed)
        gbdt, _ = train_trees(training_data.objective, others, None, _PILOT, Budget(seed, progress=False))
        outputs = gbdt.outputs(examples.summaries[half])
        losses[half] = training_data.objective.losses(
            outputs, torch.from_numpy(examples.labels[half])
        ).numpy()
    return losses
