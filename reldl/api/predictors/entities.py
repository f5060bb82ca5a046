"""One prediction for each entity: a probability, a class or a number."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from reldl.api.predictors.base import Predictor
from reldl.api.request import Request
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.active_learning import uncertainty
from reldl.inspection.evaluation.baselines import Baselines, FeatureComputer, previous_labels
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.explaining import Explanation, explain, importance_of
from reldl.task.kinds import TaskKind
from reldl.task.kinds.stored_scores import predictions_in
from reldl.task.labels.examples import Labels
from reldl.utils.errors import Error
from reldl.utils.jit import Array


@dataclass(frozen=True)
class EntityPredictor(Predictor):
    """Its predictions are those of the ensemble's objective: `[entities]`, or `[entities, classes]`."""

    kind: TaskKind
    classes: list[Any]
    baselines: Baselines

    def with_options(self, k: int | None, workers: int | None) -> Self:
        if k is not None:
            raise Error(f"`k` needs a ranking model, and this one is {self.kind.name}. Leave it out.")
        return self

    def predict(self, request: Request) -> Array:
        if not len(request.rows):
            objective = self.ensemble.objective
            return objective.predictions(torch.zeros(0, objective.outputs)).numpy()
        return np.concatenate(
            [self.ensemble.predict(self.pipeline.transform(*chunk)) for chunk in request.chunks()]
        )

    def columns(self, snapshot: Snapshot, predictions: Array) -> dict[str, pl.Series]:
        return self.kind.prediction_columns(predictions, self.classes)

    def read_scores(self, snapshot: Snapshot, scores: pl.DataFrame, matched: Array) -> Array:
        return matched

    def holdout(
        self, snapshot: Snapshot, labels: Labels, indices: Array, predictions: dict[str, Array]
    ) -> Holdout:
        request = Request(snapshot, labels.rows, labels.cutoffs).take(indices)
        compute_features = feature_computer(self.pipeline, request)
        previous = previous_labels(self.pipeline.task, self.classes, compute_features, labels, indices)
        of_baselines = self.baselines.predict(self.ensemble.objective, compute_features, previous)
        targets = self.kind.encode(labels.values.gather(indices), self.classes)
        weights = np.ones(len(indices)) if labels.weights is None else labels.weights[indices]
        return Holdout.of(request.rows, request.cutoffs, targets, weights, predictions | of_baselines)

    def scores_to_monitor(self, validation: Holdout, scores: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
        return validation.predictions["model"], predictions_in(scores, self.kind.score_columns(self.classes))

    def features(self, request: Request) -> dict[str, pl.Series]:
        table = self.pipeline.transform(*request).features
        columns = zip(self.pipeline.names, table.T, strict=True)
        return {name: pl.Series(values, nan_to_null=True) for name, values in columns}

    def uncertainty(self, request: Request, validation: Holdout) -> Array:
        return uncertainty(self.kind, self.predict(request), validation)

    def explain(self, request: Request) -> Explanation:
        return explain(self.pipeline, self.ensemble, self.classes, *request)

    def measure_importance(self, request: Request) -> list[tuple[Any, ...]]:
        return importance_of(self.pipeline, self.ensemble, *request)

    def check_importance(self) -> None:
        self.ensemble.check_explainable()

    def to_dict(self) -> dict[str, Any]:
        return {"predicts": "entities", "baselines": self.baselines.to_dict()}


def feature_computer(pipeline: FeaturePipeline, request: Request) -> FeatureComputer:
    """Computes any features of these entities, sharing what the model's own have already computed."""
    return lambda features: pipeline.with_features(features).transform(*request).features
