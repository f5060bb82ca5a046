"""The points at which a plan can change a fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from reldl.data.schema import Schema
from reldl.features.pipeline import FeaturePipeline
from reldl.models.estimators.base import Estimators, Members
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import TrainingData
from reldl.nn.config import GNN
from reldl.nn.network import Learner
from reldl.task.audit.review import Findings
from reldl.task.labels.examples import Labels
from reldl.utils.validation import Constraints, apply_constraints

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer

Train = Callable[[Estimators, Examples, Sequence["Plan"]], Members]


@dataclass(frozen=True)
class PlanContext:
    """What is known of a fit once it has labels and an audit."""

    network: GNN | None
    labels: Labels
    pipeline: FeaturePipeline
    declared: Schema
    """The schema before the audit."""


class Plan:
    """Each hook changes nothing by default. They are in the order in which a fit calls them."""

    needs_network: ClassVar[bool] = True
    excludes: ClassVar[tuple[str, ...]] = ()
    """The options of `fit` and `GNN` that it cannot work with."""
    is_second_round: ClassVar[bool] = False
    constraints: ClassVar[Constraints] = {}
    """What each of its options may be."""

    def __post_init__(self) -> None:
        apply_constraints(self, self.constraints, of=self.name)

    def check(self, setting: PlanContext) -> None:
        """Raise an `Error` if it cannot serve this task."""

    def left_out(self, trial: Callable[[], "Trainer"]) -> Findings:
        """Columns to do without. `trial` prepares a study that has them all."""
        return {}

    def features(self, trainer: "Trainer") -> FeaturePipeline:
        return trainer.pipeline

    def network(self, untrained: FittedGNN, trainer: "Trainer") -> FittedGNN:
        return untrained

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        return training_data

    def learner(self, gnn: FittedGNN, trainer: "Trainer") -> Learner | None:
        """A module to train in the network's place, which holds it."""
        return None

    def again(
        self, trainer: "Trainer", estimators: Estimators, examples: Examples, first: Members, train: Train
    ) -> Members:
        """A second round of training, if `is_second_round`."""
        return first

    @property
    def name(self) -> str:
        return type(self).__name__
