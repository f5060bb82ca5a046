"""Gradient-boosted trees on the features, as a member of a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from reldl.features.pipeline import ModelInputs
from reldl.models.estimators.base import Attributions, Estimator, FittedEstimator, Suggester
from reldl.models.estimators.context import FitContext, LoadContext
from reldl.models.estimators.registry import register_estimator
from reldl.models.training.boosters import lightgbm_calls
from reldl.models.training.budget import Curve
from reldl.models.training.examples import Examples
from reldl.models.training.tensor_files import Stored
from reldl.models.training.trees import FittedGBDT, Trees, padded, train_trees
from reldl.utils.jit import Array

_FOR_RANKING = Trees(max_rounds=200)
_EMBEDDING_WIDTH = 128
_EMBEDDED_ROUNDS = 100


@register_estimator
@dataclass(frozen=True)
class GBDTEstimator(Estimator):
    """What `fit` makes of "trees" or a `Trees`."""

    name = "trees"

    config: Trees

    @classmethod
    def presets(cls, ranking: bool) -> dict[str, Self]:
        return {"trees": cls(_FOR_RANKING if ranking else Trees())}

    @classmethod
    def from_argument(cls, given: object) -> Self | None:
        return cls(given) if isinstance(given, Trees) else super().from_argument(given)

    @property
    def fingerprint(self) -> str:
        settings = ", ".join(f"{option}={value!r}" for option, value in self.config.to_dict().items())
        return f"Trees({settings})"

    def check(self, ranking: bool) -> None:
        lightgbm_calls()  # It raises an `Error` if LightGBM is missing.

    def fit(self, train: Examples, validation: Examples | None, context: FitContext) -> "GBDTMember":
        finished = context.checkpoint.file_for("trees", [self.fingerprint, len(train)])
        if stored := finished.read():
            document, _ = stored
            return GBDTMember(FittedGBDT.from_dict(document["forest"]), Curve.from_dict(document["curve"]))
        budget = context.budget
        interruptions_before = budget.interruptions
        gbdt, curve = train_trees(context.objective, train, validation, self.config, budget)
        if budget.interruptions == interruptions_before:
            finished.write({"forest": gbdt.to_dict(), "curve": curve.to_dict()}, {})
        return GBDTMember(gbdt, curve)

    @classmethod
    def restore(cls, state: Stored, context: LoadContext) -> "GBDTMember":
        document, _ = state
        return GBDTMember(FittedGBDT.from_dict(document))

    def varied(self, suggest: Suggester) -> Self:
        config = replace(
            self.config,
            leaves=suggest.integer("leaves", 4, 128, log=True),
            min_examples=suggest.integer("min examples", 5, 300, log=True),
            learning_rate=suggest.number("trees learning rate", 0.02, 0.1, log=True),
        )
        return replace(self, config=config)

    def for_refit(self, curve: Curve, examples: int, growth: float) -> Self:
        rounds = math.ceil(curve.best_step * growth**0.5)
        return replace(self, config=replace(self.config, max_rounds=rounds))


class GBDTMember(FittedEstimator):
    """Trained trees. They explain by SHAP values, and embed by the leaves that an example reaches."""

    def __init__(self, gbdt: FittedGBDT, curve: Curve | None = None) -> None:
        self.estimator = GBDTEstimator(gbdt.config)
        self.gbdt = gbdt
        self.curve = curve

    def decision_function(self, inputs: ModelInputs) -> Tensor:
        return self.gbdt.outputs(inputs.features)

    def state(self) -> Stored:
        return self.gbdt.to_dict(), {}

    def attributions(
        self, inputs: ModelInputs, directions: Array, peers: Callable[[], Array] | None = None
    ) -> Attributions:
        if not inputs.features.shape[1]:
            return Attributions(np.zeros(inputs.features.shape))
        by_booster = [booster.predict(inputs.features, pred_contrib=True) for booster in self.gbdt.boosters]
        # Each output's values end with its expected value.
        shap_values = np.column_stack(by_booster).reshape(*directions.shape, -1)[:, :, :-1]
        return Attributions(np.einsum("eof,eo->ef", shap_values, directions))

    def embed(self, inputs: ModelInputs) -> Array:
        """Each leaf has a fixed random direction, so distance grows with the share of trees that part two rows."""
        points = np.zeros((len(inputs.seeds), _EMBEDDING_WIDTH), np.float32)
        if not len(inputs.seeds):
            return points
        trees = 0
        for booster in self.gbdt.boosters:
            reached = booster.predict(padded(inputs.features), num_iteration=_EMBEDDED_ROUNDS, pred_leaf=True)
            for leaves in np.reshape(reached, (len(inputs.seeds), -1)).T:
                # The legacy generator's numbers are the same in every version of NumPy.
                random = np.random.RandomState(trees)
                directions = random.standard_normal((leaves.max() + 1, _EMBEDDING_WIDTH))
                points += directions.astype(np.float32)[leaves]
                trees += 1
        return points / np.float32((trees * _EMBEDDING_WIDTH) ** 0.5)
