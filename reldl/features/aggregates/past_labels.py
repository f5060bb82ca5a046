"""An entity's closed labels as inputs.

They are never read from the training labels. The task's SQL runs again for each window that ends
by the cutoff, on the rows visible at that window's end, so fitting and scoring see the same thing.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from reldl.data.schema import Schema
from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.keys import find_rows
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature, Measure, measure_of_numbers, measured
from reldl.features.aggregates.paths import Anchor, Path
from reldl.task.labels import Task
from reldl.task.labels.answers import keys_in
from reldl.task.labels.entities import key_of
from reldl.task.labels.examples import Labels
from reldl.task.labels.past import visible
from reldl.utils.jit import Array

PAST = "past"
"""The statistic of these features."""
PREVIOUS = "1 horizon ago"

_LAGS = 4
_WINDOWS = (PREVIOUS, "2 horizons ago", "latest in 4 horizons", "mean in 4 horizons", "count in 4 horizons")
_MOST_CLASSES = 16


def past_label_features(task: Task, snapshot: Snapshot, labels: Labels) -> Iterator[Feature]:
    """None if the SQL may read a column that is no input, for that could hold later knowledge."""
    if task.query is None or task.per_row:
        return
    if any(
        task.query.may_read(x)
        for name in task.query.tables(snapshot.frames)
        for x in _unsafe(snapshot.schema, name)
    ):
        return
    if labels.classes:
        values = as_text(pl.Series(labels.classes)).head(_MOST_CLASSES)
        measures = [Measure("label", value) for value in values]
    elif labels.kind == "regression":
        measures = [measure_of_numbers("label", labels.values, labels.of("train"))]
    else:
        measures = [Measure("label")]
    for measure in measures:
        yield from (Feature(Path(Anchor(task.entity)), measure, PAST, window) for window in _WINDOWS)


def is_past_label(feature: Feature) -> bool:
    return feature.statistic == PAST and feature.window in _WINDOWS


def _unsafe(schema: Schema, name: str) -> set[str]:
    table = schema[name]
    return {*table.ignore, *table.types} - {*schema.inputs(name), *schema.key_columns(name), table.time}


class PastLabels:
    """Computes these features on one snapshot, and keeps each window's labels."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._windows: dict[int, tuple[Array, pl.Series]] = {}
        self._measured: dict[tuple[int, Measure], Array] = {}

    def __call__(self, snapshot: Snapshot, features: Sequence[Feature], rows: Array, ends: Array) -> Array:
        """`[features, rows]`, for entity rows whose inputs stop at `ends`."""
        distinct, places = np.unique(ends, return_inverse=True)
        cutoffs = [
            [self._task.horizon.after(int(end), -lag) for lag in range(1, _LAGS + 1)] for end in distinct
        ]
        self._run(snapshot, {cutoff for lags in cutoffs for cutoff in lags} - self._windows.keys())
        groups = np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])
        out = np.empty((len(features), len(rows)), np.float32)
        for measure in {feature.measure for feature in features}:
            past = np.full((_LAGS, len(rows)), np.nan)
            for lags, group in zip(cutoffs, groups, strict=False):
                past[:, group] = [self._look_up(cutoff, measure, rows[group]) for cutoff in lags]
            known = ~np.isnan(past)
            counts = known.sum(0)
            mean = np.where(counts, np.nansum(past, 0) / counts.clip(1), np.nan)
            found = dict(
                zip(
                    _WINDOWS,
                    (past[0], past[1], past[known.argmax(0), np.arange(len(rows))], mean, counts),
                    strict=True,
                )
            )
            for i, feature in enumerate(features):
                if feature.measure == measure:
                    out[i] = found[feature.window]
        return out

    def _run(self, snapshot: Snapshot, cutoffs: set[int]) -> None:
        task = self._task
        if not cutoffs or task.query is None:
            return
        key = key_of(snapshot.schema, task.entity)
        with task.query.on(snapshot, lambda table: visible(snapshot, table), len(cutoffs)) as run:
            results = {x: run(x, until := task.horizon.after(x), before=until) for x in cutoffs}
        keys = pl.concat([keys_in(x, key) for x in results.values()], how="vertical_relaxed")
        rows = np.split(
            find_rows(keys, snapshot.frames[task.entity][key]),
            np.cumsum([x.height for x in results.values()]),
        )
        for (cutoff, result), found in zip(results.items(), rows, strict=False):
            labels = result[:, len(key)]
            order = np.argsort(found, kind="stable")
            order = order[labels.is_not_null().to_numpy()[order]]
            self._windows[cutoff] = found[order], labels.gather(order)

    def _look_up(self, cutoff: int, measure: Measure, rows: Array) -> Array:
        labelled, labels = self._windows[cutoff]
        if not len(labelled):
            return np.full(len(rows), np.nan)
        if (cutoff, measure) not in self._measured:
            self._measured[cutoff, measure] = measured(labels, measure)
        places = np.searchsorted(labelled[:-1], rows)
        return np.where(labelled[places] == rows, self._measured[cutoff, measure][places], np.nan)
