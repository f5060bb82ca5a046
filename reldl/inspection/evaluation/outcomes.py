"""What really happened to the entities that were scored."""

from copy import copy
from typing import Any

import numpy as np
import polars as pl

from reldl.data.snapshot.keys import find_rows
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels import Task
from reldl.task.labels.entities import cutoffs_in, key_columns_in, key_of, show_key
from reldl.task.labels.examples import Labels
from reldl.task.labels.kinds import read_labels
from reldl.task.labels.labelling import examples_of
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import NEVER

_WHAT = "`scores`"


def outcomes(task: Task, kind: str, snapshot: Snapshot, cutoffs: Array) -> Labels:
    """The labels at these cutoffs whose windows have closed; all of them, unless the SQL takes a cutoff."""
    task = copy(task)
    task.cutoffs = {"test": np.unique(cutoffs).tolist()}
    found = examples_of(task, snapshot)
    values = read_labels(found["label"], kind, None)[1] if found.height else found["label"]
    weights = found["weight"].to_numpy() if "weight" in found.columns else None
    splits = pl.repeat("test", found.height, eager=True)
    return Labels(kind, found["row"].to_numpy(), found["cutoff"].to_numpy(), values, splits, weights)


def match_scores(
    task: Task, kind: str, classes: list[Any], snapshot: Snapshot, scores: pl.DataFrame
) -> tuple[Labels, Array, Array]:
    """The outcomes, the places among them of those that were scored, and their predictions.

    For a ranking, the rows of `scores` stand for its predictions.
    """
    keys = key_columns_in(scores, snapshot.schema, task.entity, _WHAT)
    _require(scores, [])
    predicted = np.arange(scores.height) if kind == "ranking" else _numbers(scores, kind, classes)
    if task.query is None and "label" in scores.columns:
        task = copy(task)
        task.given = scores
    cutoffs = np.full(scores.height, NEVER) if task.per_row else cutoffs_in(scores, _WHAT)
    if (twice := keys.hstack([pl.Series("reldl cutoff", cutoffs)]).is_duplicated()).any():
        raise Error(
            f"{_WHAT} holds the key {show_key(keys.filter(twice))} twice at one cutoff. Keep one score."
        )
    # An entity that has since been deleted has no row, and so finds no outcome.
    table_keys = snapshot.frames[task.entity][key_of(snapshot.schema, task.entity)]
    rows = find_rows(pl.DataFrame(list(map(_as_stored_in, keys, table_keys))), table_keys)
    known = outcomes(task, kind, snapshot, cutoffs)
    on = ["row"] if task.per_row else ["row", "cutoff"]
    scored = pl.DataFrame({"row": rows, "cutoff": cutoffs})
    places = find_rows(scored[on], pl.DataFrame({"row": known.rows, "cutoff": known.cutoffs})[on])
    if not (places >= 0).any():
        raise Error(
            f"None of the {scores.height:,} scores has an outcome yet. Compare them once the data reaches "
            f"the horizon ({task.horizon}) past their cutoff."
        )
    return known, places[places >= 0], predicted[places >= 0]


def predictions_in(scores: pl.DataFrame, classes: list[Any]) -> pl.DataFrame:
    """The columns of a frame of scores that hold the model's numbers."""
    names = [f"probability_{name}" for name in classes] or ["prediction"]
    _require(scores, names)
    predicted = scores[names].cast(pl.Float64, strict=False)
    if not np.isfinite(predicted.to_numpy()).all():
        raise Error(f"{_WHAT} has a prediction that is not a number. Leave out those rows.")
    return predicted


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


def _numbers(scores: pl.DataFrame, kind: str, classes: list[Any]) -> Array:
    predicted = predictions_in(scores, classes).to_numpy()[:, slice(None) if classes else 0]
    if kind != "regression" and not ((predicted >= 0) & (predicted <= 1)).all():
        raise Error(f"{_WHAT} holds values outside 0 to 1. Give the probabilities that this model predicted.")
    return predicted


def _require(scores: pl.DataFrame, names: list[str]) -> None:
    if missing := {*names, "cutoff"}.difference(scores.columns):
        raise Error(f"{_WHAT} has no column {min(missing)!r}. Give the frame as `predict` returned it.")
