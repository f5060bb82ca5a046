"""Evaluating a fitted model against a database."""

from contextlib import suppress

import numpy as np
import polars as pl

from reldl.api.database import Database
from reldl.api.fitted import Fitted
from reldl.api.request import Request
from reldl.data.snapshot.selection import ColumnNames
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.evaluation import Evaluation
from reldl.inspection.evaluation.outcomes import match_scores, outcomes
from reldl.inspection.evaluation.segments import segments
from reldl.task.labels.clocks import has_time
from reldl.task.labels.entities import as_frame
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label
from reldl.utils.errors import Error, unknown
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, show


def review_split(fitted: Fitted, db: Database, split: str, by: str | None) -> Evaluation:
    """Label and score a held-out period again, since the model file holds no keys."""
    task, held = fitted.task, fitted.holdouts[split]
    snapshot, (first, last) = _snapshot(fitted.pipeline, db, by), held.cutoffs[[0, -1]]
    if first == NEVER:
        labels = label(task, snapshot)
        if not _are_the_fits(fitted, labels):
            # The columns that the audit left out may have told duplicates apart, and so decided the splits.
            with suppress(Error):
                labels = label(task, task.snapshot(db))
        places = labels.of(split)
        if not _are_the_fits(fitted, labels):
            raise Error(
                "Without time, the held-out rows can be found only in the database that the model was "
                "fitted on, and this one has other labels. Pass that one, or pass `scores` of new rows."
            )
    else:
        labels = outcomes(task, fitted.record.kind, snapshot, held.cutoffs)
        places = np.flatnonzero((labels.cutoffs >= first) & (labels.cutoffs <= last))
    if not len(places):
        raise Error(
            f"The database has no labels from {show(first)} to {show(last)}. Pass one that covers them."
        )
    predicted, notes = (
        fitted.predictor.predict(Request(snapshot, labels.rows, labels.cutoffs).take(places)),
        [],
    )
    if fitted.record.refitted:
        notes.append("The model was refitted on these labels, so these metrics flatter it.")
    return _evaluation(fitted, split, snapshot, labels, places, predicted, by, notes + fitted.record.notes)


def review_scores(fitted: Fitted, db: Database, scores: object, by: str | None) -> Evaluation:
    """Compare stored scores with what then happened."""
    pipeline, record = fitted.pipeline, fitted.record
    if (frame := as_frame(scores)) is None:
        raise Error(f"`scores` is a {type(scores).__name__}. Give a frame such as `predict` returned.")
    snapshot, notes = _snapshot(pipeline, db, by), []
    labels, places, predicted = match_scores(pipeline.task, record.kind, record.classes, snapshot, frame)
    predicted = fitted.predictor.read_scores(snapshot, frame, predicted)
    if waiting := frame.height - len(places):
        notes.append(
            f"{waiting:,} of {frame.height:,} scores have no outcome, or none yet, and are left out."
        )
    if has_time(snapshot):
        notes += filter(None, [record.in_sample(labels.cutoffs[places])])
    else:
        notes += filter(None, [_in_sample_without_time(fitted, snapshot, labels.rows[places])])
    return _evaluation(fitted, "scored", snapshot, labels, places, predicted, by, notes)


def _are_the_fits(fitted: Fitted, labels: Labels) -> bool:
    """Without time or keys, the held-out labels are all that a model knows its database by."""
    return all(np.array_equal(labels.targets[labels.of(x)], y.labels) for x, y in fitted.holdouts.items())


def _in_sample_without_time(fitted: Fitted, snapshot: Snapshot, rows: Array) -> str | None:
    # New rows may have no labels that can be split, and labels that were given are not in the model file.
    with suppress(Error):
        if _are_the_fits(fitted, labels := label(fitted.task, snapshot)):
            learnt = (labels.splits != "test").to_numpy() | fitted.record.refitted
            if count := int(np.isin(rows, labels.rows[learnt]).sum()):
                return (
                    f"{count:,} of {len(rows):,} scores are in-sample: the model learnt from those rows, so "
                    "these metrics flatter it. evaluate() alone gives the held-out ones."
                )
            return None
    return "Without time the model cannot tell which rows it learnt from. Any among these would flatter it."


def _evaluation(
    fitted: Fitted,
    split: str,
    snapshot: Snapshot,
    labels: Labels,
    places: Array,
    predicted: Array,
    by: str | None,
    notes: list[str],
) -> Evaluation:
    task, groups = fitted.task, None
    if by is not None:
        groups = segments(snapshot.frames[task.entity][by].gather(pl.Series(labels.rows[places])))
    holdout = fitted.predictor.holdout(snapshot, labels, places, {"model": predicted})
    return Evaluation(labels.kind, split, holdout, notes, task.metric, groups)


def _snapshot(pipeline: FeaturePipeline, db: Database, by: str | None) -> Snapshot:
    """With the segment column, which may be one that the model ignores."""
    snapshot, entity = pipeline.snapshot(db), pipeline.task.entity
    ignored = pipeline.schema[entity].ignore
    if by in ignored and by not in snapshot.frames[entity].columns:
        snapshot = pipeline.snapshot(db, also=ColumnNames.of([str(by)]))
    if by is not None and by not in (present := snapshot.frames[entity].columns):
        raise unknown("column", by, {*present, *ignored} - {by}, f"table {entity!r}")
    return snapshot
