"""Labels that the user already has."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from reldl.errors import Error, unknown
from reldl.labels.answers import read_answer
from reldl.labels.clocks import Times
from reldl.labels.cutoffs import SPLITS, check_order
from reldl.labels.entities import cutoffs_in, key_columns_in
from reldl.snapshot.snapshot import Snapshot
from reldl.times import NEVER, Duration

if TYPE_CHECKING:
    from reldl.labels.task import Task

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
    places = pl.DataFrame({"cutoff": cutoffs}).with_row_index().group_by("cutoff").agg("index").sort("cutoff")
    has_split = "split" in frame.columns and "split" not in keys.columns
    extra = pl.DataFrame({"cutoff": cutoffs, **({"split": _splits(frame["split"])} if has_split else {})})
    parts = []
    for cutoff, index in zip(places["cutoff"], places["index"], strict=True):
        at = None if task.per_row else cutoff
        parts.append(read_answer(table[index], snapshot, task.entity, at, f"{_WHAT} holds", extra[index]))
    return pl.concat(parts, how="vertical_relaxed")


def check_splits(found: pl.DataFrame, horizon: Duration) -> None:
    """The user's own splits must follow time too."""
    timed = found.filter(pl.col("cutoff") != NEVER)
    check_order({x: timed.filter(split=i)["cutoff"].sort().to_list() for i, x in enumerate(SPLITS)}, horizon)


def _splits(names: pl.Series) -> Times:
    names = names.cast(pl.String)
    for name in sorted(set(names.unique()) - set(SPLITS), key=str):
        raise unknown("split", name, SPLITS, _WHAT.lower())
    return names.cast(pl.Enum(SPLITS)).to_physical().cast(pl.Int64).to_numpy()
