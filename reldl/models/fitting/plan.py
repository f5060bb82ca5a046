"""The points at which a plan can change a fit, and what it is told at each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.models.estimators.base import Estimators, Members
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import TrainingData
from reldl.models.training.objectives import Objective
from reldl.nn.config import GNN
from reldl.nn.network import Learner
from reldl.task.audit.review import Findings
from reldl.task.labels.examples import Labels
from reldl.utils.validation import Constraints, apply_constraints


@dataclass(frozen=True)
class FitSetup:
    """What is known of a fit once it has labels and an audit, and before any work is done."""

    network: GNN | None
    labels: Labels
    pipeline: FeaturePipeline
    """It is not fitted yet."""
    declared: Schema
    """The schema before the audit."""


@dataclass(frozen=True)
class PlanContext:
    """What a plan may read of a fit that is under way."""

    pipeline: FeaturePipeline
    snapshot: Snapshot
    """The tables that the pipeline reads. Their rows may hold cells that became known later."""
    point_in_time: Snapshot
    """The snapshot into which seeds point."""
    network_context: NetworkContext
    labels: Labels
    objective: Objective
    examples: Examples | None = None
    """One for each label. There are none until the features have been settled."""

    @property
    def seed(self) -> int:
        return self.network_context.seed

    def split(self, name: str) -> Examples:
        """The examples of "train", "val" or "test"."""
        assert self.examples
        return self.examples.span(self.labels.of(name))


@dataclass(frozen=True)
class Round:
    """A finished round of training, and the means to run another."""

    estimators: Estimators
    examples: Examples
    plans: Sequence["Plan"]
    members: Members
    """What came of it."""
    train: Callable[[Estimators, Examples, Sequence["Plan"]], Members]


class Plan:
    """A change to how a model is trained. A subclass is a frozen dataclass whose fields are its options.

    Each hook changes nothing by default. They are in the order in which a fit calls them.
    """

    needs_network: ClassVar[bool] = True
    excludes: ClassVar[tuple[str, ...]] = ()
    """The options of `fit` and `GNN` that it cannot work with."""
    has_second_round: ClassVar[bool] = False
    constraints: ClassVar[Constraints] = {}
    """What each of its options may be."""

    def __post_init__(self) -> None:
        apply_constraints(self, self.constraints, of=self.name)

    @property
    def name(self) -> str:
        return type(self).__name__

    def check(self, setup: FitSetup) -> None:
        """Raise an `Error` if it cannot serve this task, or would have no effect on it."""

    def left_out(self, trial: Callable[[], PlanContext]) -> Findings:
        """Columns to do without. `trial` prepares a fit that has them all."""
        return {}

    def features(self, context: PlanContext) -> FeaturePipeline:
        """The pipeline, with the features that the estimators are to read."""
        return context.pipeline

    def network(self, untrained: FittedGNN, context: PlanContext) -> FittedGNN:
        """The network to start from."""
        return untrained

    def training_data(self, training_data: TrainingData, context: PlanContext) -> TrainingData:
        """What the network learns from, with any hooks on its training loop."""
        return training_data

    def learner(self, gnn: FittedGNN, context: PlanContext) -> Learner | None:
        """A module to train in the network's place, which holds it."""
        return None

    def second_round(self, first: Round, context: PlanContext) -> Members:
        """The members that replace those of the first round, if `has_second_round`."""
        return first.members
