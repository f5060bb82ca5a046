"""What really happened to the entities that were scored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reldl.data.snapshot.keys import find_rows
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.kinds import task_kind
from reldl.task.kinds.inference import read_labels
from reldl.task.kinds.stored_scores import SCORES, require_columns
from reldl.task.labelers.given import GivenLabels
from reldl.task.labels.entities import cutoffs_in, key_columns_in, key_of, show_key
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import NEVER


class ScoredLabels(NamedTuple):
    """Labels, the indices of those that were scored, and the predictions for those."""

    labels: Labels
    indices: Array
    predictions: Array


def outcomes(task: TaskSpec, kind: str, snapshot: Snapshot, cutoffs: Array) -> Labels:
    """The labels at these cutoffs whose windows have closed; all of them, unless the SQL takes a cutoff."""
    task = replace(task, cutoffs={"test": np.unique(cutoffs).tolist()})
    examples = task.labeler.label(snapshot, task)
    values = examples["label"]
    if examples.height:
        _, values = read_labels(values, kind, metric=None)
    return Labels(
        kind=kind,
        rows=examples["row"].to_numpy(),
        cutoffs=examples["cutoff"].to_numpy(),
        values=values,
        splits=pl.repeat("test", examples.height, eager=True),
        weights=examples["weight"].to_numpy() if "weight" in examples.columns else None,
    )


def match_scores(
    task: TaskSpec, kind: str, classes: list[Any], snapshot: Snapshot, scores: pl.DataFrame
) -> ScoredLabels:
    """Find the outcome of each stored score. Without SQL, a `label` column among the scores gives them."""
    keys = key_columns_in(scores, snapshot.schema, task.entity, SCORES)
    require_columns(scores, [])
    predictions = task_kind(kind).read_scores(scores, classes)
    if task.query is None and "label" in scores.columns:
        task = replace(task, labeler=GivenLabels(scores, task.per_row))
    cutoffs = np.full(scores.height, NEVER) if task.per_row else cutoffs_in(scores, SCORES)
    repeated = keys.hstack([pl.Series("reldl cutoff", cutoffs)]).is_duplicated()
    if repeated.any():
        raise Error(
            f"{SCORES} holds the key {show_key(keys.filter(repeated))} twice at one cutoff. Keep one score."
        )

    # An entity that has since been deleted has no row, and so finds no outcome.
    table_keys = snapshot.frames[task.entity][key_of(snapshot.schema, task.entity)]
    rows = find_rows(pl.DataFrame(list(map(_as_stored_in, keys, table_keys))), table_keys)
    labels = outcomes(task, kind, snapshot, cutoffs)
    on = ["row"] if task.per_row else ["row", "cutoff"]
    scored = pl.DataFrame({"row": rows, "cutoff": cutoffs})
    labelled = pl.DataFrame({"row": labels.rows, "cutoff": labels.cutoffs})
    indices = find_rows(scored[on], labelled[on])
    has_outcome = indices >= 0
    if not has_outcome.any():
        raise Error(
            f"None of the {scores.height:,} scores has an outcome yet. Compare them once the data reaches "
            f"the horizon ({task.horizon}) past their cutoff."
        )
    return ScoredLabels(labels, indices[has_outcome], predictions[has_outcome])


def _as_stored_in(keys: pl.Series, table_keys: pl.Series) -> pl.Series:
    """Keys that CSV or SQLite could hold only as text, in the type that the entity table gives them."""
    dtype = table_keys.dtype
    if keys.dtype != pl.String:
        return keys
    if dtype == pl.Binary:
        return keys.str.decode("hex", strict=False)
    if dtype == pl.Datetime:
        return keys.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    if dtype.is_float() or dtype.is_decimal():
        return keys.cast(dtype, strict=False)
    return keys
