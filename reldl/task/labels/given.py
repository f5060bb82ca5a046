"""Labels that the user already has."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import read_answer
from reldl.task.labels.clocks import Times, own_cutoffs
from reldl.task.labels.cutoffs import SPLITS, check_order
from reldl.task.labels.entities import cutoffs_in, key_columns_in
from reldl.utils.errors import Error, unknown
from reldl.utils.times import NEVER, Duration

if TYPE_CHECKING:
    from reldl.task.labels.task import Task

_WHAT = "The frame of labels"


def read_given(task: "Task", snapshot: Snapshot) -> pl.DataFrame:
    """Each example's `row`, `label` and `cutoff` (`NEVER` if it has none), and any `weight` and `split`."""
    frame = task.given
    if frame is None:
        raise Error(
            "The task has neither SQL nor labels; a model file does not hold the labels given to "
            "`Task.from_labels`. Make the task again."
        )
    keys = key_columns_in(frame, snapshot.schema, task.entity, _WHAT)
    if "label" in keys.columns:
        raise Error(
            f"{_WHAT} has one column 'label' for both key and label. Name the key '{task.entity}_label'."
        )
    table = keys.hstack(
        frame.select(x for x in ("label", "weight") if x in frame.columns and x not in keys.columns)
    )
    cutoffs = np.full(frame.height, NEVER) if task.per_row else cutoffs_in(frame, _WHAT)
    beside = pl.DataFrame({"cutoff": cutoffs})
    if "split" in frame.columns and "split" not in keys.columns:
        beside = beside.with_columns(split=_splits(frame["split"]))
    found = read_answer(table, snapshot, task.entity, None, f"{_WHAT} holds", beside)
    if not task.per_row and snapshot.schema[task.entity].is_timed:
        _check_not_own_times(found, own_cutoffs(snapshot, task.entity))
    return found


def _check_not_own_times(found: pl.DataFrame, own: Times) -> None:
    if found.height and np.array_equal(found["cutoff"], own[found["row"].to_numpy()]):
        raise Error(
            f"{_WHAT} gives each row its own time as the cutoff, where the row is not yet visible. "
            "Leave the cutoff column out, and each row is scored as of its own time, with its columns."
        )


def check_splits(found: pl.DataFrame, horizon: Duration) -> None:
    """The user's own splits must follow time too."""
    timed = found.filter(pl.col("cutoff") != NEVER)
    check_order({x: timed.filter(split=i)["cutoff"].sort().to_list() for i, x in enumerate(SPLITS)}, horizon)


def _splits(names: pl.Series) -> Times:
    names = names.cast(pl.String)
    for name in sorted(set(names.unique()) - set(SPLITS), key=str):
        raise unknown("split", name, SPLITS, _WHAT.lower())
    return names.cast(pl.Enum(SPLITS)).to_physical().cast(pl.Int64).to_numpy()
