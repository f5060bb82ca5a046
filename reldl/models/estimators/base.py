"""What a member of a model must be able to do."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Self

import torch
from torch import Tensor

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.graph import Graph
from reldl.features.pipeline import ModelInputs
from reldl.models.estimators.context import FitContext, LoadContext
from reldl.models.ranking.towers import Retriever
from reldl.models.training.budget import Curve
from reldl.models.training.examples import Examples
from reldl.models.training.tensor_files import Stored
from reldl.nn.own import Own
from reldl.utils.errors import Error
from reldl.utils.jit import Array


@dataclass(frozen=True)
class VisitAttributions:
    """What the rows of one table added to the outputs. A visit is a row as seen from one cutoff."""

    table: str
    nodes: Array
    """`[visits]`: the node of each."""
    owners: Array
    """`[visits, examples]`: each example's share of a visit that several of them reached."""
    cells: dict[str, Array]
    """`[visits]` for each column."""
    context: Array
    """`[visits, context width]`: for a row's age and its counts of children."""


@dataclass(frozen=True)
class Attributions:
    """What each input added to the outputs, compared with a typical value of it."""

    features: Array
    """`[examples, features]`."""
    visits: list[VisitAttributions] = field(default_factory=list)
    """Empty for an estimator that reads only the features."""


class Estimator(ABC):
    """A way to learn, with its settings. It is never changed: `fit` returns a new `FittedEstimator`.

    A subclass needs `name`, `fit`, `restore` and `fingerprint`. The rest has defaults that suit an estimator
    that reads only the features.
    """

    name: ClassVar[str]
    """What model files, `Model.history` and evaluations call it. Once released, it must not change."""
    time_share: ClassVar[float] = 0.35
    """Its part of a `time_budget`, relative to the other members'. The members with the least train first."""
    time_reserve: ClassVar[float] = 0.1
    """The part of the remaining time that it must leave for scoring, if it does not see to that itself."""
    scores_candidates: ClassVar[bool] = False
    """Whether it can score a ranking's candidate items itself. If not, it gets features of each pair."""

    @classmethod
    def presets(cls, ranking: bool) -> dict[str, Self]:
        """What the names that `fit` takes as `model` stand for, in a ranking task or any other.

        By default its `name` stands for its default settings, if it has a default for each.
        """
        try:
            inspect.signature(cls).bind()
        except TypeError:
            return {}
        return {cls.name: cls()}

    @classmethod
    def from_argument(cls, given: object) -> Self | None:
        """The estimator for an object that `fit` was given as `model`, or None if that is another's."""
        # A subclass would come back from a file as this class, so it must be registered itself.
        return given if type(given) is cls else None

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Its settings as text that is the same in every process, by which a checkpoint knows its fit."""

    @property
    def reads_features(self) -> bool:
        """Whether it needs the features. If no member does, none are computed."""
        return True

    @property
    def own(self) -> Own:
        """The user's own objects among its settings, by the argument of `load` that takes them again."""
        return {}

    def check(self, ranking: bool) -> None:  # noqa: B027 (most have nothing to check)
        """Raise an `Error`, before any work is done, if it cannot run here or cannot serve the task."""

    @abstractmethod
    def fit(self, train: Examples, validation: Examples | None, context: FitContext) -> "FittedEstimator":
        """Learn outputs that lower `context.objective`'s loss. A refit has no `validation` examples."""

    @classmethod
    @abstractmethod
    def restore(cls, state: Stored, context: LoadContext) -> "FittedEstimator":
        """The fitted estimator whose `state()` this is."""

    def varied(self, suggest: "Suggester") -> Self:
        """Other settings for `fit(search=...)` to try."""
        return self

    def for_refit(self, curve: Curve, examples: int, growth: float) -> Self:
        """The settings with which to train on `growth` times the `examples` that gave `curve`, unvalidated."""
        return self


class Suggester(ABC):
    """Proposes the value of a setting, learning from how the earlier ones did."""

    @abstractmethod
    def choice(self, setting: str, choices: list[float]) -> float: ...

    @abstractmethod
    def integer(self, setting: str, low: int, high: int, log: bool = False) -> int: ...

    @abstractmethod
    def number(self, setting: str, low: float, high: float, log: bool = False) -> float: ...


class FittedEstimator(ABC):
    """What an `Estimator` learnt. A subclass needs `estimator`, `decision_function` and `state`."""

    estimator: Estimator
    """The settings with which it was fitted."""
    curve: Curve | None = None
    """How its validation loss fell, if it learnt in steps. The model keeps this, so `state` need not."""

    @abstractmethod
    def decision_function(self, inputs: ModelInputs) -> Tensor:
        """`[examples, objective.outputs]` in float32 on the CPU, before any sigmoid or exp.

        Outputs of zero predict the best constant, except in a ranking, where they are a probability of one half.
        No example's outputs may depend on the others in `inputs`.
        """

    @abstractmethod
    def state(self) -> Stored:
        """All that `Estimator.restore` needs, as JSON values and tensors. Write out each key."""

    @property
    def label(self) -> str:
        """What the model's `repr` calls it."""
        return self.estimator.name

    @property
    def tables(self) -> set[str]:
        """The tables that it reads through the graph, beside the features."""
        return set()

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @property
    def can_explain(self) -> bool:
        """Whether it has `attributions`, which `Model.explain` and `Model.importance` need of every member."""
        return type(self).attributions is not FittedEstimator.attributions

    def attributions(
        self, inputs: ModelInputs, directions: Array, peers: Callable[[], Array] | None = None
    ) -> Attributions:
        """What each input adds to each example's `outputs · directions`.

        To explain one score, `peers` gives the seeds of typical entities to compare it with. Without them the
        examples are compared with each other, and a rough answer will do, since it is only averaged.
        """
        raise Error(f"The estimator {self.estimator.name!r} has no `attributions`.")

    def counterfactuals(self, inputs: ModelInputs, graph_for: Callable[[int], Graph]) -> Tensor:
        """`decision_function`, where each example lives in a graph of its own: `graph_for(index)`.

        Only an estimator that reads the graph needs to override it.
        """
        return self.decision_function(inputs)

    @property
    def can_embed(self) -> bool:
        """Whether it has `embed`."""
        return type(self).embed is not FittedEstimator.embed

    def embed(self, inputs: ModelInputs) -> Array:
        """`[examples, width]` in float32, in which like entities are near. There may be no examples."""
        raise Error(f"The estimator {self.estimator.name!r} has no `embed`.")

    def retriever(self, snapshot: Snapshot) -> Retriever | None:
        """In a ranking, what finds candidates beyond an entity's own items and the popular ones."""
        return None


Estimators = dict[str, Estimator]
"""The members to fit, by their names in the model."""

Members = dict[str, FittedEstimator]
"""The members that were fitted, by the same names."""


def training_order(estimators: Estimators) -> list[str]:
    """The names, with the quickest first."""
    return sorted(estimators, key=lambda name: estimators[name].time_share)
