"""What an estimator is told when it is fitted, and when it is read from a file."""

from dataclasses import dataclass
from typing import Protocol

from reldl.data.snapshot.snapshot import Snapshot
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import Checkpoint, CheckpointFile
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import TrainingData
from reldl.models.training.objectives import Objective
from reldl.nn.network import Learner
from reldl.nn.own import Own


class NetworkHooks(Protocol):
    """The points at which a fit's `plans` and `workers` change how a network is trained."""

    def network(self, untrained: FittedGNN) -> FittedGNN:
        """The network to start from."""

    def training_data(self, gnn: FittedGNN, train: Examples, validation: Examples | None) -> TrainingData:
        """What it learns from."""

    def learner(self, gnn: FittedGNN) -> Learner:
        """The module to train: the network, or one that holds it."""

    def train(
        self, gnn: FittedGNN, learner: Learner, data: TrainingData, budget: Budget, progress: CheckpointFile
    ) -> Curve:
        """Run the training loop, in this process or on the workers."""


@dataclass(frozen=True)
class FitContext:
    """What every estimator of one fit shares. Most need only `objective` and `budget`."""

    objective: Objective
    """The number of outputs, what they mean, and the loss on them."""
    budget: Budget
    """The seed, the time that is left, and progress bars."""
    checkpoint: Checkpoint
    """Where to keep work that a killed fit should not repeat."""
    point_in_time: Snapshot
    """The tables as a model may see them, into which the examples' seeds point."""
    seen_until: int
    """Statistics may be fitted only on rows before this time."""
    network_context: NetworkContext
    """The graph's schema and entity table, and the device."""
    hooks: NetworkHooks


@dataclass(frozen=True)
class LoadContext:
    """What the rest of a model file, and the call to `load`, tell each estimator."""

    objective: Objective
    network_context: NetworkContext
    own: Own
    """The user's own objects, which no file holds."""
