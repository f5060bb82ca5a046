"""Which tables and columns move a model's scores the most."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import torch

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.explaining.effects import effects_on
from reldl.inspection.explaining.origins import InputOrigins
from reldl.models.estimators.ensemble import Ensemble
from reldl.utils.errors import unknown
from reldl.utils.jit import Array

_EXAMPLES = 128
_MOST_CLASSES = 8
_STORED = {"table": pl.String, "column": pl.String, "importance": pl.Float64}
_GROUPS = {"table": ["table"], "column": ["table", "column"]}


def importance_of(
    pipeline: FeaturePipeline, ensemble: Ensemble, snapshot: Snapshot, rows: Array, cutoffs: Array
) -> list[tuple[Any, ...]]:
    """Each table and column with its mean absolute effect on a sample of the examples, as JSON values."""
    if not ensemble.can_explain:
        return []
    sample = np.random.default_rng(0).permutation(len(rows))[:_EXAMPLES]
    model_inputs = pipeline.transform(snapshot, rows[sample], cutoffs[sample])
    origins = InputOrigins(pipeline.schema, model_inputs.point_in_time.schema)
    # The examples take turns at the commonest classes.
    shares = ensemble.objective.predictions(torch.zeros(1, ensemble.objective.outputs)).numpy().ravel()
    classes = np.resize(np.argsort(-shares, kind="stable")[:_MOST_CLASSES], len(sample))
    effects = effects_on(ensemble, origins, model_inputs, classes)

    totals: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(len(sample)))
    for feature, values in zip(pipeline.features, effects.features.T, strict=True):
        origin = origins.of_feature(feature)
        totals[origin.table, origin.column] += values
    for visits in effects.visits:
        for origin, values in visits.by_origin.items():
            totals[origin.table, origin.column] += values @ visits.owners
    sizes = {name: _deviation(values, classes) for name, values in totals.items()}
    return [(table, column, size) for (table, column), size in sizes.items() if size > 1e-9]


def importance_frame(stored: Sequence[Sequence[Any]], by: str) -> pl.DataFrame:
    """What `importance_of` found, as shares by "table" or by "column", the largest first."""
    if not isinstance(by, str) or by not in _GROUPS:
        raise unknown("grouping", by, _GROUPS, "`by`")
    names = _GROUPS[by]
    importance = pl.col("importance")
    return (
        pl.DataFrame(stored, _STORED, orient="row")
        .group_by(names, maintain_order=True)
        .agg(importance.sum())
        .with_columns(importance / importance.sum())
        .sort(-importance, *names)
    )


def _deviation(effects: Array, classes: Array) -> float:
    """What every example gets alike moves no score, so effects count from their mean for the class."""
    means = np.bincount(classes, effects) / np.bincount(classes).clip(1)
    return float(np.abs(effects - means[classes]).mean())
