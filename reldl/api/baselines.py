"""Fitting the baselines, on a sample small enough to cost a fit next to nothing."""

import math
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from reldl.api.predictors.entities import feature_computer
from reldl.api.request import Request
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.aggregates.paths import Anchor, Path
from reldl.inspection.evaluation.baselines import (
    Baselines,
    FeatureComputer,
    as_columns,
    previous_labels,
    states,
)
from reldl.models.fitting.trainer import Trainer
from reldl.models.training.boosters import has_lightgbm
from reldl.models.training.budget import Budget
from reldl.models.training.examples import Examples
from reldl.models.training.trees import FittedGBDT, Trees, train_trees
from reldl.utils.jit import Array

_SAMPLE = 8192
_MOST_FEATURES = 256
_TREES = Trees(learning_rate=0.2, max_rounds=50)
_RECENT_LABELS = 500
_RECENT_CUTOFFS = 3


class _Unhurried(Budget):
    """A baseline cut short by the time budget would flatter the model."""

    @property
    def seconds_left(self) -> float:
        return math.inf


def fit_baselines(trainer: Trainer, until: int, seed: int) -> Baselines:
    """Trees on the entity's own columns, and what tends to follow each previous label."""
    entity = trainer.pipeline.task.entity
    own_row = Path(Anchor(entity))
    # The candidates come nearest first, so those of the entity's own row are at the start.
    of_own_row = takewhile(
        lambda feature: feature.path == own_row, candidates(trainer.point_in_time, entity, until)
    )
    features = list(islice(of_own_row, _MOST_FEATURES))
    gbdt = _entity_trees(trainer, features, seed) if has_lightgbm() else FittedGBDT(_TREES, [])
    rates = _rates_after_previous_label(trainer, seed) if trainer.labels.task_kind.is_categorical else None
    return Baselines(features, gbdt, rates)


def _entity_trees(trainer: Trainer, features: list[Feature], seed: int) -> FittedGBDT:
    def examples(split: str, most: int) -> Examples:
        indices = _sample(trainer.labels.of(split), most, seed)
        return replace(trainer.examples[indices], features=_computer_for(trainer, indices)(features))

    training = examples("train", _SAMPLE)
    validation = examples("val", _SAMPLE // 4)
    gbdt, _ = train_trees(trainer.objective, training, validation, _TREES, _Unhurried(seed, progress=False))
    return gbdt


def _rates_after_previous_label(trainer: Trainer, seed: int) -> list[list[float]] | None:
    """Measured only at the last training cutoffs, since each costs a run of the SQL."""
    labels = trainer.labels
    training = labels.of("train")
    cutoffs = labels.cutoffs[training]
    first_cutoff = min(cutoffs[-_RECENT_LABELS:][0], np.unique(cutoffs)[-_RECENT_CUTOFFS:][0])
    indices = _sample(training[cutoffs >= first_cutoff], _SAMPLE, seed)
    previous = previous_labels(
        trainer.pipeline.task, labels.classes, _computer_for(trainer, indices), labels, indices
    )
    if previous is None:
        return None

    truth = as_columns(labels.task_kind, labels.targets[indices], labels.classes)
    in_state = states(previous) == np.arange(3)[:, None, None]
    weights = trainer.examples.weights[indices, None] * in_state
    # One imagined label at the overall rate keeps every probability from 0 and 1.
    overall = (truth.sum(0) + 0.5) / (len(truth) + 1)
    rates = ((weights * truth).sum(1) + overall) / (weights.sum(1) + 1)
    return [of_state.tolist() for of_state in rates]


def _computer_for(trainer: Trainer, indices: Array) -> FeatureComputer:
    labels = trainer.labels
    return feature_computer(
        trainer.pipeline,
        Request(trainer.snapshot, labels.rows, labels.cutoffs).take(indices),
    )


def _sample(indices: Array, most: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).choice(indices, min(most, len(indices)), replace=False))
