"""Fitting the baselines, on a sample small enough to cost a fit next to nothing."""

import math
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from reldl.api.fitted import summariser
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import candidates
from reldl.features.aggregates.paths import Anchor, Path
from reldl.inspection.evaluation.baselines import Baselines, as_columns, previous_labels, states
from reldl.models.fitting.trainer import Trainer
from reldl.models.training.boosters import has_lightgbm
from reldl.models.training.budget import Budget
from reldl.models.training.examples import Examples
from reldl.models.training.trees import FittedGBDT, Trees, train_trees
from reldl.utils.jit import Array

_SAMPLE = 8192
_MOST_FEATURES = 256
_TREES = Trees(learning_rate=0.2, max_rounds=50)
_RECENT_LABELS, _RECENT_CUTOFFS = 500, 3


class _Unhurried(Budget):
    """A baseline cut short by the time budget would flatter the model."""

    @property
    def seconds_left(self) -> float:
        return math.inf


def fit_baselines(trainer: Trainer, snapshot: Snapshot, until: int, seed: int) -> Baselines:
    labels, entity = trainer.labels, trainer.pipeline.task.entity
    own = takewhile(
        lambda x: x.path == Path(Anchor(entity)), candidates(trainer.point_in_time, entity, until)
    )
    features = list(islice(own, _MOST_FEATURES))

    def examples(split: str, most: int) -> Examples:
        places = _sample(labels.of(split), most, seed)
        summarise = summariser(trainer.pipeline, snapshot, labels.rows[places], labels.cutoffs[places])
        return replace(trainer.examples[places], summaries=summarise(features))

    gbdt = FittedGBDT(_TREES, [])
    if has_lightgbm():
        training = examples("train", _SAMPLE)
        validation = examples("val", _SAMPLE // 4)
        budget = _Unhurried(seed, progress=False)
        gbdt, _ = train_trees(trainer.objective, training, validation, _TREES, budget)
    return Baselines(
        features, gbdt, _rates(trainer, snapshot, seed) if labels.task_kind.is_categorical else None
    )


def _rates(trainer: Trainer, snapshot: Snapshot, seed: int) -> list[list[float]] | None:
    """What followed each previous label, at the last training cutoffs: each costs a run of the SQL."""
    labels, training = trainer.labels, trainer.labels.of("train")
    cutoffs = labels.cutoffs[training]
    start = min(cutoffs[-_RECENT_LABELS:][0], np.unique(cutoffs)[-_RECENT_CUTOFFS:][0])
    places = _sample(training[cutoffs >= start], _SAMPLE, seed)
    summarise = summariser(trainer.pipeline, snapshot, labels.rows[places], labels.cutoffs[places])
    previous = previous_labels(trainer.pipeline.task, labels.classes, summarise, labels, places)
    if previous is None:
        return None
    truth = as_columns(labels.task_kind, labels.targets[places], labels.classes)
    weights = trainer.examples.weights[places, None] * (states(previous) == np.arange(3)[:, None, None])
    # One imagined label at the overall rate keeps every chance from 0 and 1.
    overall = (truth.sum(0) + 0.5) / (len(truth) + 1)
    return [rates.tolist() for rates in ((weights * truth).sum(1) + overall) / (weights.sum(1) + 1)]


def _sample(places: Array, most: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).choice(places, min(most, len(places)), replace=False))
