"""A second round of training, on what the first model says."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from reldl.models.estimators.base import Estimators, Members
from reldl.models.estimators.ensemble import Ensemble
from reldl.models.estimators.gnn import GNNEstimator
from reldl.models.fitting.plan import Plan, PlanContext, Train
from reldl.models.training.examples import Examples
from reldl.nn.config import GNN
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.past import populations, probes
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.validation import check_fraction, check_number

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer

_MOST_UNLABELLED, _PER_LABEL, _MOST_CUTOFFS = 65_536, 16, 64


@dataclass(frozen=True)
class PseudoLabels(Plan):
    """Train again, with the unlabelled entities of the training cutoffs that the first model is sure of.

    Each gets its likeliest class, if that has a chance of at least `confidence`. Together they count for at most
    `weight` times the real labels.
    """

    needs_network, is_second_round, excludes = False, True, ("across", "refit")
    confidence: float = 0.8
    weight: float = 0.5

    constraints: ClassVar = {
        "confidence": partial(check_fraction, positive=True),
        "weight": partial(check_number, positive=True),
    }

    def check(self, setting: PlanContext) -> None:
        if not setting.labels.task_kind.has_one_class:
            raise Error(
                f"PseudoLabels needs one class for each label, not {setting.labels.kind}. Leave it out."
            )

    def again(
        self, trainer: "Trainer", estimators: Estimators, examples: Examples, first: Members, train: Train
    ) -> Members:
        if not len(others := unlabelled(trainer)):
            return first
        chances = _predictions(trainer, first, others)
        chances = np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
        sure = replace(others, labels=chances.argmax(1).astype(examples.labels.dtype))[
            chances.max(1) >= self.confidence
        ]
        if not len(sure):
            return first
        weights = sure.weights * min(self.weight * examples.weights.sum() / len(sure), 1)
        return train(estimators, _joined(examples, replace(sure, weights=weights)), trainer.plans)


@dataclass(frozen=True)
class Distillation(Plan):
    """Return a smaller network, which learns the model's predictions for labelled and unlabelled entities."""

    needs_network, is_second_round, excludes = False, True, ("refit", "search")
    student: GNN = field(default_factory=lambda: GNN(channels=16, neighbors=(4,)))

    def __post_init__(self) -> None:
        if not isinstance(self.student, GNN) or self.student.across:
            raise Error(
                "The `student` of Distillation must be a GNN without `across`, such as GNN(channels=16)."
            )

    def check(self, setting: PlanContext) -> None:
        if self.student == setting.network:
            raise Error("The `student` of Distillation is the model's own network. Give a smaller one.")

    def again(
        self, trainer: "Trainer", estimators: Estimators, examples: Examples, first: Members, train: Train
    ) -> Members:
        taught = _joined(examples, unlabelled(trainer))
        taught = replace(taught, labels=_predictions(trainer, first, taught).astype(np.float32))
        return train({GNNEstimator.name: GNNEstimator(self.student)}, taught, ())


def unlabelled(trainer: "Trainer") -> Examples:
    """The population at training cutoffs, or the rows of the training period, less all that have a label."""
    pipeline, labels, random = (
        trainer.pipeline,
        trainer.labels.whole or trainer.labels,
        np.random.default_rng(trainer.frame.seed),
    )
    task, snapshot, training = (
        pipeline.task,
        pipeline.snapshot(trainer.db),
        labels.cutoffs[labels.of("train")],
    )
    most = min(_PER_LABEL * len(training), _MOST_UNLABELLED)
    if task.per_row:
        own = own_cutoffs(snapshot, task.entity)
        rows = random.permutation(np.setdiff1d(np.flatnonzero(own <= training.max()), labels.rows))[:most]
        cutoffs = own[rows]
    else:
        times = probes(np.unique(training), _MOST_CUTOFFS)
        query = task.population or (task.query if pipeline.sql_population else None)
        found = [
            random.permutation(np.setdiff1d(everyone, labels.rows[labels.cutoffs == time]))[
                : -(-most // len(times))
            ]
            for time, everyone in zip(times, populations(task, query, snapshot, times), strict=True)
        ]
        rows, cutoffs = np.concatenate(found), np.repeat(times, list(map(len, found)))
    if not len(rows):
        return trainer.examples[:0]
    blank = np.zeros((len(rows), *labels.targets.shape[1:]), labels.targets.dtype)
    model_inputs = pipeline.transform(snapshot, rows, cutoffs)
    return Examples(model_inputs.seeds, model_inputs.features, blank, np.ones(len(rows)))


def _predictions(trainer: "Trainer", teacher: Members, examples: Examples) -> Array:
    """The members are combined as they would be in a finished model."""
    validation = trainer.split("val")
    ensemble = Ensemble.fit(trainer.objective, teacher, validation, trainer.outputs(teacher, validation))
    return ensemble.predictions_by_name(trainer.outputs(teacher, examples))["model"]


def _joined(*parts: Examples) -> Examples:
    joined = Examples(*map(np.concatenate, zip(*(vars(x).values() for x in parts), strict=True)))
    return replace(joined, weights=joined.weights / joined.weights.mean())
