"""Which examples are drawn, and when."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from reldl.errors import Error
from reldl.graph.kernel import Array
from reldl.plans.plan import Plan, Setting
from reldl.training.control import Control
from reldl.training.loop import Lesson
from reldl.training.trees import Trees, train_trees

if TYPE_CHECKING:
    from reldl.fitting.study import Study

_PILOT = Trees(learning_rate=0.2, max_rounds=20)
_PILOT_EXAMPLES = 8192
_FIRST_SHARE = 0.3
_CLASSIFYING = ("binary", "multiclass")


@dataclass(frozen=True)
class Balanced(Plan):
    """Each class is drawn equally often, and its loss weighed back, so that probabilities stay calibrated."""

    excludes = ("across",)

    def check(self, setting: Setting) -> None:
        if setting.labels.kind not in _CLASSIFYING:
            raise Error(
                f"Balanced needs one class for each label, not {setting.labels.kind}. Try Importance."
            )

    def lesson(self, lesson: Lesson, study: "Study") -> Lesson:
        classes = np.unique(lesson.examples.labels, return_inverse=True)[1]
        totals = np.bincount(classes, lesson.chances)[classes]
        return _emphasised(lesson, 1 / np.where(totals > 0, totals, 1))


class _ByDifficulty(Plan):
    excludes = ("across",)

    def check(self, setting: Setting) -> None:
        if setting.network and not setting.network.aggregates:
            raise Error(f"{self.name} judges how hard an example is by its `aggregates`. Set those above 0.")


@dataclass(frozen=True)
class Importance(_ByDifficulty):
    """Hard examples are drawn more often, and their loss weighed back, so that probabilities stay calibrated."""

    def lesson(self, lesson: Lesson, study: "Study") -> Lesson:
        # Near its least, a loss's gradient goes as its square root. The even half bounds the weights.
        sizes = np.sqrt(_difficulty(lesson, study.frame.seed).clip(1e-12))
        return _emphasised(lesson, sizes + sizes.mean())


@dataclass(frozen=True)
class Curriculum(_ByDifficulty):
    """Training starts on the easiest 30% of the examples, and takes in the rest over its first `steps`."""

    steps: int = 50

    def __post_init__(self) -> None:
        self.require("steps", whole=True)

    def lesson(self, lesson: Lesson, study: "Study") -> Lesson:
        examples, difficulty = lesson.examples, _difficulty(lesson, study.frame.seed)
        # Within each class, or the rare one would come last of all.
        ranks = np.zeros(len(examples))
        groups = examples.labels if study.labels.kind in _CLASSIFYING else ranks.copy()
        for group in np.unique(groups):
            places = np.flatnonzero((groups == group) & (examples.weights > 0))
            ranks[places[np.argsort(difficulty[places], kind="stable")]] = np.linspace(0, 1, len(places))
        lateness = (ranks - _FIRST_SHARE).clip(0) / (1 - _FIRST_SHARE)
        return replace(lesson, admitted=np.ceil(lateness * self.steps).astype(np.int64))


def _emphasised(lesson: Lesson, factors: Array) -> Lesson:
    factors = factors * (1 if lesson.emphasis is None else lesson.emphasis)
    mean = np.average(factors, weights=lesson.examples.weights)
    return replace(lesson, emphasis=(factors / mean).astype(np.float32))


def _difficulty(lesson: Lesson, seed: int) -> Array:
    """Each example's loss under a few trees that learnt from the other half of them."""
    examples, losses = lesson.examples, np.zeros(len(lesson.examples))
    first = np.random.default_rng(seed).permutation(len(examples)) % 2 == 0
    for half in (first, ~first):
        others = examples[~half].at_most(_PILOT_EXAMPLES, seed)
        forest, _ = train_trees(lesson.objective, others, None, _PILOT, Control(seed, progress=False))
        outputs = forest.outputs(examples.summaries[half])
        losses[half] = lesson.objective.losses(outputs, torch.from_numpy(examples.labels[half])).numpy()
    return losses
