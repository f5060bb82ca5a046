"""Running a task on a snapshot: its labeler finds the examples, which are then checked and split."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.arrays import Chunks
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.kinds import TaskKind
from reldl.task.kinds.inference import read_labels
from reldl.task.labels.clocks import has_time
from reldl.task.labels.cutoffs import SPLITS, check_order, split_by_time, too_short
from reldl.task.labels.entities import key_of
from reldl.task.labels.examples import Labels
from reldl.task.labels.lists import target_key, tidy_lists
from reldl.task.labels.span import Span
from reldl.task.labels.spec import TaskSpec
from reldl.task.labels.subjects import Subjects, find_subjects
from reldl.task.labels.timeless import split_without_time
from reldl.utils.errors import Error
from reldl.utils.times import NEVER, Duration


def label(task: TaskSpec, snapshot: Snapshot) -> Labels:
    """The task's labels. A snapshot keeps those of the last task."""
    return snapshot.memoize("labels", lambda: _label(task, snapshot), task)


def span_of(task: TaskSpec, snapshot: Snapshot) -> Span:
    """The stretch of time that the task's tables cover. It is cached beside the snapshot."""

    def instants() -> Chunks:
        *limits, cutoffs = task.labeler.span(snapshot, task)
        return [(np.array([*limits, *cutoffs]),)]

    key = "span", task.sql, task.entity, str(task.horizon), task.timezone
    (cached,) = snapshot.memoize_arrays(key, instants)
    start, end, complete, latest_cutoff, *cutoffs = cached.tolist()
    return Span(start, end, complete, latest_cutoff, tuple(cutoffs))


def _label(task: TaskSpec, snapshot: Snapshot) -> Labels:
    # A table without a key is refused before any SQL runs.
    key_of(snapshot.schema, task.entity)
    if task.target is not None:
        target_key(snapshot.schema, task.target)

    examples = task.labeler.label(snapshot, task)
    kind, values = read_labels(examples["label"], task.kind, task.metric, task.column)
    if task.target is not None:
        values = tidy_lists(values, snapshot, task.target)

    subjects = _subjects(task, snapshot, examples, values)
    splits = _splits(task, snapshot, examples, kind, values, subjects)
    cutoffs = examples["cutoff"].to_numpy()
    order = np.lexsort([cutoffs, splits])
    order = order[splits[order] >= 0]
    return Labels(
        kind=kind.name,
        rows=examples["row"].to_numpy()[order],
        cutoffs=cutoffs[order],
        values=values.gather(order),
        splits=pl.Series(SPLITS).gather(splits[order]),
        weights=examples["weight"].to_numpy()[order] if "weight" in examples.columns else None,
        guessed_subjects=None if subjects is None else subjects.guess,
    )


def _subjects(
    task: TaskSpec, snapshot: Snapshot, examples: pl.DataFrame, values: pl.Series
) -> Subjects | None:
    """They matter only where rows are split at random."""
    if task.per_row and not has_time(snapshot) and "split" not in examples.columns:
        return find_subjects(task, snapshot, examples["row"].to_numpy(), values)
    if task.split_by:
        raise Error(
            "`split_by` is for rows that are split at random, but these are split by time or by the labels' own "
            "`split`. Leave it out, or declare the tables' `time` as None."
        )
    return None


def _splits(
    task: TaskSpec,
    snapshot: Snapshot,
    examples: pl.DataFrame,
    kind: TaskKind,
    values: pl.Series,
    subjects: Subjects | None,
) -> NDArray[np.int64]:
    """Each example's index in `SPLITS`, or -1 for none."""
    if "split" in examples.columns:
        _check_given_splits(examples, task.horizon)
        return examples["split"].to_numpy()
    if task.cutoffs:
        split_at = {cutoff: SPLITS.index(split) for split, times in task.cutoffs.items() for cutoff in times}
        return examples["cutoff"].replace_strict(split_at, return_dtype=pl.Int64).to_numpy()
    if task.per_row and not has_time(snapshot):
        return split_without_time(task, snapshot, examples["row"].to_numpy(), kind, values, subjects)
    splits = split_by_time(examples["cutoff"].to_numpy(), task.horizon)
    if not (splits == SPLITS.index("train")).any():
        raise too_short(span_of(task, snapshot), task.horizon, examples["cutoff"].n_unique(), task.column)
    return splits


def _check_given_splits(examples: pl.DataFrame, horizon: Duration) -> None:
    """The user's own splits must follow time too."""
    timed = examples.filter(pl.col("cutoff") != NEVER).sort("cutoff")
    cutoffs = {split: timed.filter(split=index)["cutoff"].to_list() for index, split in enumerate(SPLITS)}
    check_order(cutoffs, horizon)
