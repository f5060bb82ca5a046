"""A second round of training, on what the first model says."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np

from reldl.features.pipeline import ModelInputs
from reldl.models.estimators.base import Members
from reldl.models.estimators.ensemble import Ensemble, MemberOutputs, member_outputs
from reldl.models.estimators.gnn import GNNEstimator
from reldl.models.fitting.plan import FitSetup, Plan, PlanContext, Round
from reldl.models.training.examples import Examples
from reldl.nn.config import GNN
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.examples import Labels
from reldl.task.labels.past import populations, probes
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.validation import check_fraction, check_number

_MOST_UNLABELLED = 65_536
_UNLABELLED_PER_LABEL = 16
_MOST_CUTOFFS = 64


@dataclass(frozen=True)
class PseudoLabels(Plan):
    """Train again, with the unlabelled entities of the training cutoffs that the first model is sure of.

    Args:
        confidence: An entity gets its likeliest class, if that has at least this probability.
        weight: Together they count for at most this many times the real labels.

    Examples:
        >>> plan = reldl.plans.PseudoLabels(confidence=0.9)
        >>> model = reldl.fit(db, task, model="trees", plans=[plan])
    """

    needs_network = False
    has_second_round = True
    excludes = ("across", "refit")
    confidence: float = 0.8
    weight: float = 0.5

    constraints: ClassVar = {
        "confidence": partial(check_fraction, positive=True),
        "weight": partial(check_number, positive=True),
    }

    def check(self, setup: FitSetup) -> None:
        if not setup.labels.task_kind.has_one_class:
            raise Error(
                f"PseudoLabels needs one class for each label, not {setup.labels.kind}. Leave it out."
            )

    def second_round(self, first: Round, context: PlanContext) -> Members:
        candidates = unlabelled(context)
        if not len(candidates):
            return first.members
        probabilities = _predictions(context, first.members, candidates)
        if probabilities.ndim == 1:
            probabilities = np.column_stack([1 - probabilities, probabilities])
        guessed = replace(candidates, labels=probabilities.argmax(1).astype(first.examples.labels.dtype))
        sure = guessed[probabilities.max(1) >= self.confidence]
        if not len(sure):
            return first.members
        scale = min(self.weight * first.examples.weights.sum() / len(sure), 1)
        examples = _joined(first.examples, replace(sure, weights=sure.weights * scale))
        return first.train(first.estimators, examples, first.plans)


@dataclass(frozen=True)
class Distillation(Plan):
    """Return a smaller network, which learns the model's predictions for labelled and unlabelled entities.

    Args:
        student: The network to return. By default it has 16 channels and one hop.

    Examples:
        >>> student = reldl.GNN(channels=8, neighbors=(4,), max_steps=5)
        >>> model = reldl.fit(db, task, model="trees", plans=[reldl.plans.Distillation(student)])
    """

    needs_network = False
    has_second_round = True
    excludes = ("refit", "search")
    student: GNN = field(default_factory=lambda: GNN(channels=16, neighbors=(4,)))

    def __post_init__(self) -> None:
        if not isinstance(self.student, GNN) or self.student.across:
            raise Error(
                "The `student` of Distillation must be a GNN without `across`, such as GNN(channels=16)."
            )

    def check(self, setup: FitSetup) -> None:
        if self.student == setup.network:
            raise Error("The `student` of Distillation is the model's own network. Give a smaller one.")

    def second_round(self, first: Round, context: PlanContext) -> Members:
        examples = _joined(first.examples, unlabelled(context))
        soft_labels = _predictions(context, first.members, examples).astype(np.float32)
        student = GNNEstimator(self.student)
        return first.train({student.name: student}, replace(examples, labels=soft_labels), ())


def unlabelled(context: PlanContext) -> Examples:
    """The population at training cutoffs, or the rows of the training period, less all that have a label."""
    labels = context.labels.whole or context.labels
    most = min(_UNLABELLED_PER_LABEL * len(labels.of("train")), _MOST_UNLABELLED)
    draw = _unlabelled_rows if context.pipeline.task.per_row else _unlabelled_at_cutoffs
    rows, cutoffs = draw(context, labels, most)
    if not len(rows):
        return context.split("train")[:0]
    blank_labels = np.zeros((len(rows), *labels.targets.shape[1:]), labels.targets.dtype)
    inputs = context.pipeline.transform(context.snapshot, rows, cutoffs)
    return Examples(inputs.seeds, inputs.features, blank_labels, np.ones(len(rows)))


def _unlabelled_rows(context: PlanContext, labels: Labels, most: int) -> tuple[Array, Array]:
    """Rows and their cutoffs, for a task that labels each row once."""
    cutoffs = own_cutoffs(context.snapshot, context.network_context.entity)
    in_training_period = np.flatnonzero(cutoffs <= labels.cutoffs[labels.of("train")].max())
    candidates = np.setdiff1d(in_training_period, labels.rows)
    rows = np.random.default_rng(context.seed).permutation(candidates)[:most]
    return rows, cutoffs[rows]


def _unlabelled_at_cutoffs(context: PlanContext, labels: Labels, most: int) -> tuple[Array, Array]:
    """Rows and their cutoffs, about as many at each of the training cutoffs."""
    task = context.pipeline.task
    query = task.population or (task.query if context.pipeline.sql_population else None)
    cutoffs = probes(np.unique(labels.cutoffs[labels.of("train")]), _MOST_CUTOFFS)
    per_cutoff = math.ceil(most / len(cutoffs))
    random = np.random.default_rng(context.seed)
    drawn = []
    for cutoff, population in zip(cutoffs, populations(task, query, context.snapshot, cutoffs), strict=True):
        candidates = np.setdiff1d(population, labels.rows[labels.cutoffs == cutoff])
        drawn.append(random.permutation(candidates)[:per_cutoff])
    return np.concatenate(drawn), np.repeat(cutoffs, [len(rows) for rows in drawn])


def _predictions(context: PlanContext, teacher: Members, examples: Examples) -> Array:
    """The members are combined as they would be in a finished model."""

    def outputs(scored: Examples) -> MemberOutputs:
        return member_outputs(teacher, ModelInputs(context.point_in_time, scored.seeds, scored.features))

    validation = context.split("val")
    ensemble = Ensemble.fit(context.objective, teacher, validation, outputs(validation))
    return ensemble.predictions_by_name(outputs(examples))["model"]


def _joined(first: Examples, second: Examples) -> Examples:
    """Both sets, with weights whose mean is 1."""
    weights = np.concatenate([first.weights, second.weights])
    return Examples(
        np.concatenate([first.seeds, second.seeds]),
        np.concatenate([first.features, second.features]),
        np.concatenate([first.labels, second.labels]),
        weights / weights.mean(),
    )
