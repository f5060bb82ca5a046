"""Evaluating a fitted model against a database."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from reldl.api.database import Database
from reldl.api.fitted import Fitted
from reldl.api.request import Request
from reldl.data.snapshot.delimited import as_written
from reldl.data.snapshot.selection import ColumnNames
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.evaluation import Evaluation
from reldl.inspection.evaluation.outcomes import ScoredLabels, match_scores, outcomes
from reldl.inspection.evaluation.segments import segments
from reldl.task.labels.clocks import has_time
from reldl.task.labels.entities import as_frame
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label
from reldl.task.labels.past import are_scored
from reldl.utils.errors import Error, unknown
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, show

_SCORED = "scored"
"""The split of stored scores. Whatever their entities, they were scored."""


def evaluate_holdout(fitted: Fitted, split: str, notes: list[str]) -> Evaluation:
    """Measure what the fit predicted for a held-out split."""
    record = fitted.record
    holdout = fitted.holdouts[split]
    return Evaluation(record.kind, split, holdout, notes, fitted.task.metric, withheld=record.withheld)


def evaluate_split(fitted: Fitted, db: Database, split: str, by: str | None) -> Evaluation:
    """Label and score a held-out split again, since the model file holds no keys."""
    snapshot = _snapshot(fitted.pipeline, db, by)
    cutoffs = fitted.holdouts[split].cutoffs
    first, last = cutoffs[[0, -1]]
    if first == NEVER:
        labels = _labels_of_the_fit(fitted, db, snapshot)
        indices = labels.of(split)
    else:
        labels = outcomes(fitted.task, fitted.record.kind, snapshot, cutoffs)
        indices = np.flatnonzero((labels.cutoffs >= first) & (labels.cutoffs <= last))
    if not len(indices):
        raise Error(
            f"The database has no labels from {show(first)} to {show(last)}. Pass one that covers them."
        )

    predictions = fitted.predictor.predict(Request(snapshot, labels.rows, labels.cutoffs).take(indices))
    notes = fitted.record.notes
    if fitted.record.refitted:
        notes = ["The model was refitted on these labels, so these metrics flatter it.", *notes]
    return _evaluation(fitted, split, snapshot, ScoredLabels(labels, indices, predictions), by, notes)


def evaluate_scores(fitted: Fitted, db: Database, scores: object, by: str | None) -> Evaluation:
    """Compare stored scores with what then happened."""
    frame = as_frame(scores)
    if frame is None:
        raise Error(f"`scores` is a {type(scores).__name__}. Give a frame such as `predict` returned.")
    record = fitted.record
    snapshot = _snapshot(fitted.pipeline, db, by)
    labels, indices, stored = match_scores(fitted.task, record.kind, record.classes, snapshot, frame)
    predictions = fitted.predictor.read_scores(snapshot, frame, stored)

    notes = []
    waiting = frame.height - len(indices)
    if waiting:
        notes.append(
            f"{waiting:,} of {frame.height:,} scores have no outcome, or none yet, and are left out."
        )
    if has_time(snapshot):
        in_sample = record.in_sample(labels.cutoffs[indices])
    else:
        in_sample = _in_sample_without_time(fitted, snapshot, labels.rows[indices])
    if in_sample:
        notes.append(in_sample)
    return _evaluation(fitted, _SCORED, snapshot, ScoredLabels(labels, indices, predictions), by, notes)


def _labels_of_the_fit(fitted: Fitted, db: Database, snapshot: Snapshot) -> Labels:
    """The labels of a database without time, split as they were for the fit."""
    labels = label(fitted.task, snapshot)
    if not _match_the_holdouts(fitted, labels):
        # The columns that the audit left out may have told duplicates apart, and so decided the splits.
        with suppress(Error):
            labels = label(fitted.task, fitted.task.snapshot(db))
            if not _match_the_holdouts(fitted, labels):
                # A model from before subjects were inferred has no `split_by`, and was split row by row.
                labels = label(replace(fitted.task, split_by=False), fitted.task.snapshot(db))
    if not _match_the_holdouts(fitted, labels):
        raise Error(
            "Without time, the held-out rows can be found only in the database that the model was "
            "fitted on, and this one has other labels. Pass that one, or pass `scores` of new rows."
        )
    return labels


def _match_the_holdouts(fitted: Fitted, labels: Labels) -> bool:
    """Without time or keys, the held-out labels are all that a model knows its database by."""
    return all(
        np.array_equal(labels.targets[labels.of(split)], holdout.labels)
        for split, holdout in fitted.holdouts.items()
    )


def _in_sample_without_time(fitted: Fitted, snapshot: Snapshot, rows: Array) -> str | None:
    """A warning, if the model has learnt from any of the rows, or may have."""
    try:
        labels = label(fitted.task, snapshot)
        is_same_database = _match_the_holdouts(fitted, labels)
    except Error:
        # New rows may have no labels that can be split, and labels that were given are not in the model file.
        is_same_database = False
    if not is_same_database:
        return (
            "Without time the model cannot tell which rows it learnt from. Any among these would flatter it."
        )
    is_learnt = (labels.splits != "test").to_numpy() | fitted.record.refitted
    count = int(np.isin(rows, labels.rows[is_learnt]).sum())
    if not count:
        return None
    return (
        f"{count:,} of {len(rows):,} scores are in-sample: the model learnt from those rows, so "
        "these metrics flatter it. evaluate() alone gives the held-out ones."
    )


def _evaluation(
    fitted: Fitted, split: str, snapshot: Snapshot, scored: ScoredLabels, by: str | None, notes: list[str]
) -> Evaluation:
    labels, indices, predictions = scored
    groups = None
    if by is not None:
        entity = fitted.task.entity
        cells = snapshot.frames[entity][[by]][labels.rows[indices]]
        groups = segments(as_written(snapshot.schema[entity], cells)[by])
    holdout = fitted.predictor.holdout(snapshot, labels, indices, {"model": predictions})
    if split != _SCORED:
        holdout = holdout.marked(are_scored(fitted.task, snapshot, labels)[indices])
    return Evaluation(
        labels.kind, split, holdout, notes, fitted.task.metric, groups, withheld=fitted.record.withheld
    )


def _snapshot(pipeline: FeaturePipeline, db: Database, by: str | None) -> Snapshot:
    """With the segment column, which may be one that the model ignores."""
    snapshot = pipeline.snapshot(db)
    entity = pipeline.task.entity
    if by is None or by in snapshot.frames[entity].columns:
        return snapshot
    ignored = pipeline.schema[entity].ignore
    if by in ignored:
        snapshot = pipeline.snapshot(db, also=ColumnNames.of([by]))
    present = snapshot.frames[entity].columns
    if by not in present:
        raise unknown("column", by, {*present, *ignored} - {by}, f"table {entity!r}")
    return snapshot
