"""Everything that a fit prepares once, however many models it then trains."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from reldl.data.reader import Reader
from reldl.features.pipeline import FeaturePipeline, ModelInputs
from reldl.models.distributed import Workers
from reldl.models.estimators.base import Estimator, Estimators, FittedEstimator, Members, training_order
from reldl.models.estimators.context import FitContext
from reldl.models.estimators.ensemble import Ensemble, MemberOutputs, member_outputs
from reldl.models.fitting.plan import Plan, PlanContext, Round
from reldl.models.fitting.selection import select_features
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import Checkpoint, CheckpointFile
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import TrainingData
from reldl.models.training.loop import train_network
from reldl.models.training.objectives import fit_objective
from reldl.nn.network import Learner
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import span_of
from reldl.utils.jit import Array

_HALF_LIFE = 0.3
"""As a share of the training period."""
_PLENTY_OF_LABELS = 20_000
"""With fewer labels than this, old ones fade more slowly."""


class Trainer(ABC):
    """The labelled examples of one fit, on which it trains the estimators as often as a search or a refit asks.

    `EntityTrainer` and `RankingTrainer` differ in what an example is, and so in how members learn and score.

    Making one does the costly work that all trainings share: it fits the objective, selects the features, and
    computes them for every label. A refit keeps the objective, the selection and the pipeline's edges, which
    know only the training labels, and fits the members again.

    Attributes:
        pipeline: With the features that were selected on the training labels.
        snapshot: The rows without what the audit left out. They may still hold cells that became known later.
        point_in_time: The same rows as a model may see them.
        examples: One for each label, in the order of `labels`.
        objective: What the members' outputs mean, and the loss on them.
    """

    def __init__(
        self,
        pipeline: FeaturePipeline,
        db: Reader,
        labels: Labels,
        *,
        needs_features: bool,
        seed: int,
        device: torch.device,
        workers: Workers | None,
        checkpoint: Checkpoint,
        plans: Sequence[Plan] = (),
    ) -> None:
        self.pipeline = pipeline
        self.db = db
        self.labels = labels
        self.seed = seed
        self.workers = workers
        self.checkpoint = checkpoint
        self.plans = plans
        self.snapshot = pipeline.snapshot(db)
        self.point_in_time = pipeline.point_in_time(self.snapshot)

        task = pipeline.task
        training = labels.of("train")
        weights = _example_weights(labels)
        objective_name = labels.task_kind.objective(task.metric, labels.targets[training], weights[training])
        self.objective = fit_objective(objective_name, labels.targets[training], weights[training])
        self.network_context = NetworkContext(
            self.point_in_time.schema, task.entity, self.objective.outputs, pipeline.unit, seed, device
        )
        # This replaces `self.pipeline`, or for a ranking `self.network_context`.
        self.examples = self._make_examples(weights, needs_features)
        self.plan_context = replace(self._context_without_examples(), examples=self.examples)

    @abstractmethod
    def _make_examples(self, weights: Array, needs_features: bool) -> Examples:
        """One example for each label. On the way it may settle more of the pipeline."""

    @abstractmethod
    def _fit_member(
        self, estimator: Estimator, examples: Examples, validation: Examples | None, context: FitContext
    ) -> FittedEstimator: ...

    @abstractmethod
    def outputs(self, members: Members, examples: Examples) -> MemberOutputs:
        """What each member gives for some examples, in the shape that the objective takes."""

    @abstractmethod
    def held_out(
        self, ensemble: Ensemble, split: str, outputs: MemberOutputs | None = None
    ) -> dict[str, Array]:
        """What the model and each of its members predict for a split, whose `outputs` may be known already."""

    def split(self, name: str) -> Examples:
        return self.examples.span(self.labels.of(name))

    def tables(self, ensemble: Ensemble) -> set[str]:
        """Those that the model reads."""
        return self.pipeline.tables | ensemble.tables

    def train(
        self, estimators: Estimators, training: Array, validation: Examples | None, budget: Budget
    ) -> Members:
        """Fit the estimators on the examples at `training`, and then run any further rounds of the plans."""
        examples = self.examples.span(training)
        examples = replace(examples, weights=_decayed_by_age(examples.weights, self.labels.cutoffs[training]))
        train = partial(self._fit_members, validation, self._seen_until(training), budget)
        rounds = [plan for plan in self.plans if plan.has_second_round]
        with budget.share(1 / (1 + len(rounds))):
            trained = train(estimators, examples, self.plans)
        for plan in rounds:
            interruptions_before = budget.interruptions
            with budget.interruptible():
                if not budget.must_stop():
                    first = Round(estimators, examples, self.plans, trained, train)
                    second = plan.second_round(first, self.plan_context)
                    # A round that was cut short must not replace a finished model.
                    if budget.interruptions == interruptions_before:
                        trained = second
        return trained

    def _fit_members(
        self,
        validation: Examples | None,
        until: int,
        budget: Budget,
        estimators: Estimators,
        examples: Examples,
        plans: Sequence[Plan],
    ) -> Members:
        """The quickest go first, so that there is a model even if time runs out for the others."""
        hooks = _NetworkHooks(self, plans)
        context = FitContext(
            self.objective, budget, self.checkpoint, self.point_in_time, until, self.network_context, hooks
        )
        queue = training_order(estimators)
        members: Members = {}
        for position, name in enumerate(queue):
            if members and budget.must_stop():
                break
            estimator = estimators[name]
            shares_left = sum(estimators[waiting].time_share for waiting in queue[position:])
            share = min(estimator.time_share / shares_left, 1 - estimator.time_reserve)
            # An interrupt while one member is being prepared must not lose those that are finished.
            guard = budget.interruptible() if members else nullcontext()
            # Without validation the steps are fixed, and each member may take what it needs.
            with budget.share(share if validation else 1), guard:
                members[name] = self._fit_member(estimator, examples, validation, context)
        return {name: members[name] for name in estimators if name in members}

    @property
    def label_lag(self) -> int:
        """The lead time, and how long the rows that make a label take to arrive."""
        task = self.pipeline.task
        if not has_time(self.snapshot):
            return task.gap.longest
        span = span_of(task, self.snapshot)
        return task.gap.longest + span.end - span.complete

    def _context_without_examples(self) -> PlanContext:
        return PlanContext(
            self.pipeline,
            self.snapshot,
            self.point_in_time,
            self.network_context,
            self.labels,
            self.objective,
        )

    def _seen_until(self, training: Array) -> int:
        """Statistics are fitted on the rows that the latest of these examples could see."""
        return int(self.pipeline.task.inputs_end(self.labels.cutoffs[training].max(keepdims=True))[0])


class EntityTrainer(Trainer):
    """An example is an entity at a cutoff, with its features and its label."""

    def _make_examples(self, weights: Array, needs_features: bool) -> Examples:
        labels = self.labels
        if needs_features:
            self.pipeline = select_features(self.pipeline, self.snapshot, labels, weights, self.seed)
        # A network reads only the first features, so the plans for a network have the last word.
        for plan in sorted(self.plans, key=lambda plan: plan.needs_network):
            self.pipeline = plan.features(self._context_without_examples())
        inputs = self.pipeline.transform(self.snapshot, labels.rows, labels.cutoffs)
        return Examples(inputs.seeds, inputs.features, labels.targets, weights)

    def _fit_member(
        self, estimator: Estimator, examples: Examples, validation: Examples | None, context: FitContext
    ) -> FittedEstimator:
        return estimator.fit(examples, validation, context)

    def outputs(self, members: Members, examples: Examples) -> MemberOutputs:
        return member_outputs(members, ModelInputs(self.point_in_time, examples.seeds, examples.features))

    def held_out(
        self, ensemble: Ensemble, split: str, outputs: MemberOutputs | None = None
    ) -> dict[str, Array]:
        return ensemble.predictions_by_name(outputs or self.outputs(ensemble.members, self.split(split)))


@dataclass(frozen=True)
class _NetworkHooks:
    """Gives the plans, and then the workers, their turns in the training of a network."""

    trainer: Trainer
    plans: Sequence[Plan]

    def network(self, untrained: FittedGNN) -> FittedGNN:
        gnn = untrained
        for plan in self.plans:
            gnn = plan.network(gnn, self.trainer.plan_context)
        return gnn

    def training_data(self, gnn: FittedGNN, train: Examples, validation: Examples | None) -> TrainingData:
        trainer = self.trainer
        data = TrainingData(
            trainer.objective,
            gnn.prepared(train),
            validation and gnn.prepared(validation),
            to_score=len(trainer.examples) - len(train),
        )
        data = gnn.with_own_hooks(data, trainer.point_in_time, lambda: trainer.label_lag)
        for plan in self.plans:
            data = plan.training_data(data, trainer.plan_context)
        return data

    def learner(self, gnn: FittedGNN) -> Learner:
        for plan in self.plans:
            if learner := plan.learner(gnn, self.trainer.plan_context):
                return learner
        return gnn.network

    def train(
        self, gnn: FittedGNN, learner: Learner, data: TrainingData, budget: Budget, progress: CheckpointFile
    ) -> Curve:
        trainer = self.trainer
        # Made first in either case, so that workers find a snapshot's tables encoded already.
        loader = gnn.loader(trainer.point_in_time)
        if not trainer.workers:
            return train_network(learner, loader, data, budget, progress)
        from reldl.models.distributed.training import train_on

        return train_on(trainer.workers, trainer.db, trainer.pipeline, gnn, data, budget, progress)


def _example_weights(labels: Labels) -> Array:
    """In units of the training labels' mean weight."""
    weights = np.ones(len(labels.rows))
    if labels.weights is not None:
        weights = labels.weights / labels.weights[labels.of("train")].mean()
    return labels.task_kind.training_weights(labels.targets, weights)


def _decayed_by_age(weights: Array, cutoffs: Array) -> Array:
    """Weigh older cutoffs less, as far as labels can be spared: the next will be most like the latest."""
    ages = (cutoffs.max() - cutoffs) / max(np.ptp(cutoffs), 1)
    tilted: Array = weights * 0.5 ** (ages / _HALF_LIFE * min(len(weights) / _PLENTY_OF_LABELS, 1))
    return tilted / float(tilted.mean())
