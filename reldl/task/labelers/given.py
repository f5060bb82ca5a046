"""Labels that the user already has."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labelers.own_times import at_own_times
from reldl.task.labels.answers import read_answer
from reldl.task.labels.clocks import Times, own_cutoffs
from reldl.task.labels.cutoffs import SPLITS
from reldl.task.labels.entities import cutoffs_in, key_columns_in
from reldl.task.labels.spec import Labeler, TaskSpec
from reldl.utils.errors import Error, unknown
from reldl.utils.times import NEVER

_WHAT = "The frame of labels"


class GivenLabels(Labeler):
    """A frame with the entity's key column(s) and `label`, and perhaps `cutoff`, `split` and `weight`."""

    def __init__(self, frame: pl.DataFrame, per_row: bool) -> None:
        self.frame = frame
        self.per_row = per_row

    def label(self, snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
        frame = self.frame
        keys = key_columns_in(frame, snapshot.schema, task.entity, _WHAT)
        if "label" in keys.columns:
            raise Error(
                f"{_WHAT} has one column 'label' for both key and label. Name the key '{task.entity}_label'."
            )
        others = set(frame.columns) - set(keys.columns)
        labels = keys.hstack(frame.select(name for name in ("label", "weight") if name in others))
        cutoffs = np.full(frame.height, NEVER) if self.per_row else cutoffs_in(frame, _WHAT)
        beside = pl.DataFrame({"cutoff": cutoffs})
        if "split" in others:
            beside = beside.with_columns(split=_split_indices(frame["split"]))

        examples = read_answer(labels, snapshot, task.entity, None, f"{_WHAT} holds", beside)
        if self.per_row:
            return at_own_times(examples, snapshot, task.entity)
        if snapshot.schema[task.entity].is_timed:
            _check_not_own_times(examples, own_cutoffs(snapshot, task.entity))
        return examples


class NoLabels(Labeler):
    """For a task that only says how to read rows: in pretraining, or once a model file has dropped given labels."""

    def __init__(self, per_row: bool) -> None:
        self.per_row = per_row

    def label(self, snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
        raise Error(
            "The task has neither SQL nor labels; a model file does not hold the labels given to "
            "`Task.from_labels`. Make the task again."
        )


def _check_not_own_times(examples: pl.DataFrame, own_times: Times) -> None:
    if examples.height and np.array_equal(examples["cutoff"], own_times[examples["row"].to_numpy()]):
        raise Error(
            f"{_WHAT} gives each row its own time as the cutoff, where the row is not yet visible. "
            "Leave the cutoff column out, and each row is scored as of its own time, with its columns."
        )


def _split_indices(names: pl.Series) -> NDArray[np.int64]:
    names = names.cast(pl.String)
    strangers = set(names.unique()) - set(SPLITS)
    if strangers:
        raise unknown("split", min(strangers, key=str), SPLITS, _WHAT.lower())
    return names.cast(pl.Enum(SPLITS)).to_physical().cast(pl.Int64).to_numpy()
