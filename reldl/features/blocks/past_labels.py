"""An entity's closed labels as features.

They are never read from the training labels. The task's SQL runs again for each window that ends
by the cutoff, on the rows visible at that window's end, so fitting and scoring see the same thing.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from reldl.data.schema import Schema
from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.keys import find_rows
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature, Measure, measure_of_numbers, measured
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.blocks.base import FeatureBlock, FeatureRequest, TrainingRows, register_block
from reldl.task.labels.answers import keys_in
from reldl.task.labels.entities import key_of
from reldl.task.labels.past import visible
from reldl.task.labels.spec import TaskSpec
from reldl.task.labels.wall_times import from_wall, to_wall
from reldl.utils.jit import Array

_STATISTIC = "past"
_PREVIOUS = "1 horizon ago"
_WINDOWS = (_PREVIOUS, "2 horizons ago", "latest in 4 horizons", "mean in 4 horizons", "count in 4 horizons")
_LAGS = 4
_MOST_CLASSES = 16


@register_block
class PastLabels(FeatureBlock):
    """The labels that an entity had in the last four windows before its cutoff."""

    name = "past labels"

    def candidates(self, training: TrainingRows) -> Iterator[Feature]:
        task = training.task
        labels = training.labels
        if task.per_row or not _reads_only_inputs(task, training.snapshot):
            return
        if labels.classes:
            values = as_text(pl.Series(labels.classes)).head(_MOST_CLASSES)
            measures = [Measure("label", value) for value in values]
        elif labels.task_kind.is_quantity:
            measures = [measure_of_numbers("label", labels.values, labels.of("train"))]
        elif labels.task_kind.is_categorical:
            measures = [Measure("label")]
        else:
            return
        for measure in measures:
            for window in _WINDOWS:
                yield past_label(task.entity, measure, window)

    def fill(self, out: Array, features: Mapping[int, Feature], request: FeatureRequest) -> None:
        task = request.task
        assert task is not None
        key = "past labels", task.sql, task.entity, task.horizon, task.timezone
        history = request.snapshot.memoize(key, lambda: LabelHistory(task))
        out[list(features)] = history(request.snapshot, list(features.values()), request.rows, request.ends)

    def can_compute(self, feature: Feature, schema: Schema) -> bool:
        return feature.statistic == _STATISTIC and feature.window in _WINDOWS


def past_label(entity: str, measure: Measure, window: str = _PREVIOUS) -> Feature:
    """The feature that measures an entity's label: by default, that of the last closed window."""
    return Feature(Path(Anchor(entity)), measure, _STATISTIC, window, PastLabels.name)


def _reads_only_inputs(task: TaskSpec, snapshot: Snapshot) -> bool:
    """Whether the task has SQL, which reads no column that could hold later knowledge."""
    if task.query is None:
        return False
    for table in task.query.tables(snapshot.frames):
        if any(task.query.may_read(column) for column in _hidden_columns(snapshot.schema, table)):
            return False
    return True


def _hidden_columns(schema: Schema, name: str) -> set[str]:
    table = schema[name]
    return {*table.ignore, *table.types} - {*schema.inputs(name), *schema.key_columns(name), table.time}


class _WindowLabels(NamedTuple):
    rows: Array
    """The entity rows that have a label, in order."""
    labels: pl.Series


class LabelHistory:
    """Computes past labels on one snapshot, and keeps those of each window."""

    def __init__(self, task: TaskSpec) -> None:
        self._task = task
        self._windows: dict[int, _WindowLabels] = {}
        self._measured: dict[tuple[int, Measure], Array] = {}

    def __call__(self, snapshot: Snapshot, features: Sequence[Feature], rows: Array, ends: Array) -> Array:
        """`[features, rows]`, for entity rows whose inputs stop at `ends`."""
        distinct_ends, group_ids = np.unique(ends, return_inverse=True)
        groups = np.split(np.argsort(group_ids, kind="stable"), np.bincount(group_ids).cumsum()[:-1])
        lagged = [self._cutoffs_before(int(end)) for end in distinct_ends]
        self._label(snapshot, set().union(*lagged) - self._windows.keys())

        out = np.empty((len(features), len(rows)), np.float32)
        for measure in {feature.measure for feature in features}:
            past = np.full((_LAGS, len(rows)), np.nan)
            for cutoffs, group in zip(lagged, groups, strict=False):
                past[:, group] = [self._look_up(cutoff, measure, rows[group]) for cutoff in cutoffs]
            by_window = _by_window(past)
            for i, feature in enumerate(features):
                if feature.measure == measure:
                    out[i] = by_window[feature.window]
        return out

    def _cutoffs_before(self, end: int) -> list[int]:
        """Those of the last windows that have closed by `end`, the latest first."""
        wall = to_wall(end, self._task.timezone)
        return [self._task.horizon.after(wall, -lag) for lag in range(1, _LAGS + 1)]

    def _label(self, snapshot: Snapshot, cutoffs: set[int]) -> None:
        task = self._task
        if not cutoffs or task.query is None:
            return
        results = {}
        with task.query.on(snapshot, lambda table: visible(snapshot, table), len(cutoffs)) as run:
            for cutoff in cutoffs:
                until = task.horizon.after(cutoff)
                results[cutoff] = run(cutoff, until, before=from_wall([until], task.timezone)[0])
        # The keys of all windows are looked up at once.
        key = key_of(snapshot.schema, task.entity)
        keys = pl.concat([keys_in(result, key) for result in results.values()], how="vertical_relaxed")
        all_rows = find_rows(keys, snapshot.frames[task.entity][key])
        rows_by_window = np.split(all_rows, np.cumsum([result.height for result in results.values()]))
        for (cutoff, result), rows in zip(results.items(), rows_by_window, strict=False):
            labels = result[:, len(key)]
            order = np.argsort(rows, kind="stable")
            order = order[labels.is_not_null().to_numpy()[order]]
            self._windows[cutoff] = _WindowLabels(rows[order], labels.gather(order))

    def _look_up(self, cutoff: int, measure: Measure, rows: Array) -> Array:
        window = self._windows[cutoff]
        if not len(window.rows):
            return np.full(len(rows), np.nan)
        if (cutoff, measure) not in self._measured:
            self._measured[cutoff, measure] = measured(window.labels, measure)
        indices = np.searchsorted(window.rows[:-1], rows)
        return np.where(window.rows[indices] == rows, self._measured[cutoff, measure][indices], np.nan)


def _by_window(past: Array) -> dict[str, Array]:
    """The value of each of `_WINDOWS`, from `[lags, rows]` with the latest first."""
    known = ~np.isnan(past)
    counts = known.sum(0)
    latest = past[known.argmax(0), np.arange(past.shape[1])]
    mean = np.where(counts, np.nansum(past, 0) / counts.clip(1), np.nan)
    return dict(zip(_WINDOWS, (past[0], past[1], latest, mean, counts), strict=True))
