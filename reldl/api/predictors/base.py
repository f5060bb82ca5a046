"""What a model must be able to say about entities, whatever it predicts for them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.api.request import Request
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.explaining import Explanation
from reldl.models.estimators.ensemble import Ensemble
from reldl.task.labels.examples import Labels
from reldl.utils.jit import Array


@dataclass(frozen=True)
class Predictor(ABC):
    """The pipeline that makes a model's inputs, and the ensemble that scores them.

    `EntityPredictor` gives each entity one prediction, and `RankingPredictor` a list of items. The arrays that
    `predict` returns have a row for each entity, and only the predictor that made them can read them.
    A method that has no meaning for one of the two raises an `Error` that says what to use instead.
    """

    pipeline: FeaturePipeline
    ensemble: Ensemble

    @abstractmethod
    def with_options(self, k: int | None, workers: int | None) -> Self:
        """The predictor for one call of `Model.predict`, if it can honour these arguments."""

    @abstractmethod
    def predict(self, request: Request) -> Array: ...

    @abstractmethod
    def columns(self, snapshot: Snapshot, predictions: Array) -> dict[str, pl.Series]:
        """The predictions as the columns that `Model.predict` returns after the key and the cutoff."""

    @abstractmethod
    def read_scores(self, snapshot: Snapshot, scores: pl.DataFrame, matched: Array) -> Array:
        """The reverse of `columns`, for the rows of an earlier frame that `match_scores` found an outcome for.

        `matched` is what the task's kind read from those rows.
        """

    @abstractmethod
    def holdout(
        self, snapshot: Snapshot, labels: Labels, indices: Array, predictions: dict[str, Array]
    ) -> Holdout:
        """The labels at `indices`, with what was predicted for them and what the baselines predict."""

    @abstractmethod
    def scores_to_monitor(self, validation: Holdout, scores: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
        """The numbers whose drift is measured: on the validation labels, and in a frame of scores."""

    @abstractmethod
    def features(self, request: Request) -> dict[str, pl.Series]:
        """The tabular features that the members read, by name."""

    @abstractmethod
    def uncertainty(self, request: Request, validation: Holdout) -> Array:
        """How unsure the model is of each entity."""

    @abstractmethod
    def explain(self, request: Request) -> Explanation | pl.DataFrame:
        """Why the request's one entity got its prediction."""

    @abstractmethod
    def measure_importance(self, request: Request) -> list[tuple[Any, ...]]:
        """Each table and column with its mean effect on these entities. Nothing, if that cannot be measured."""

    @abstractmethod
    def check_importance(self) -> None:
        """Raise an `Error` if `measure_importance` cannot measure it."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What it holds beside the pipeline and the ensemble, as JSON values."""

    def embed(self, request: Request) -> Array:
        """`[entities, width]` in float32."""
        member = self.ensemble.embedder
        return np.concatenate([member.embed(self.pipeline.transform(*chunk)) for chunk in request.chunks()])
