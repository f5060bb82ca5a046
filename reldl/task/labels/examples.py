"""Labelled examples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.kinds import TaskKind, task_kind
from reldl.task.labels.entities import keys_at


@dataclass(frozen=True)
class Labels:
    """A task's examples, in order of split, cutoff and key.

    Attributes:
        kind: The name of their kind.
        rows: Rows of the entity table.
        cutoffs: Instants, or `NEVER` in a database that has no time.
        values: The labels as users see them.
        splits: "train", "val" or "test".
        weights: Those that the task gave, if any.
        whole: All of the task's labels, if these are only a part.
        guessed_subjects: What was taken for subjects, whose rows stay in one split, if the task did not say.
    """

    kind: str
    rows: NDArray[np.int64]
    cutoffs: NDArray[np.int64]
    values: pl.Series
    splits: pl.Series
    weights: NDArray[np.float64] | None
    whole: "Labels | None" = None
    guessed_subjects: str | None = None

    @property
    def task_kind(self) -> TaskKind:
        """What labels of this kind mean."""
        return task_kind(self.kind)

    def of(self, split: str) -> NDArray[np.int64]:
        """The indices of one split's examples."""
        return np.flatnonzero((self.splits == split).to_numpy())

    @cached_property
    def classes(self) -> list[Any]:
        """Those of the training labels, in order; none for binary and regression tasks."""
        return self.task_kind.classes(self.values.gather(self.of("train")))

    @cached_property
    def targets(self) -> NDArray[Any]:
        """The labels as numbers. They have nothing to do with a ranking task's `target`, which is a table."""
        return self.task_kind.encode(self.values, self.classes)

    def frame(self, snapshot: Snapshot, entity: str) -> pl.DataFrame:
        """The examples with their entities' keys, as `Task.labels` returns them."""
        columns = {"cutoff": time_column("cutoff", self.cutoffs), "label": self.values, "split": self.splits}
        if self.weights is not None:
            columns["weight"] = pl.Series(self.weights)
        return keys_at(snapshot, entity, self.rows, columns).with_columns(**columns)
