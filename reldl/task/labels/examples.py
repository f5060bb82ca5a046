"""Labelled examples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.entities import keys_at
from reldl.task.labels.kinds import classes_of, to_targets


@dataclass(frozen=True)
class Labels:
    """In order of split, cutoff and key."""

    kind: str
    rows: NDArray[np.int64]
    """Rows of the entity table."""
    cutoffs: NDArray[np.int64]
    """`NEVER` in a database that has no time."""
    values: pl.Series
    splits: pl.Series
    weights: NDArray[np.float64] | None
    whole: "Labels | None" = None
    """All of the task's labels, if these are only a part."""

    def of(self, split: str) -> NDArray[np.int64]:
        """The positions of one split's examples."""
        return np.flatnonzero((self.splits == split).to_numpy())

    @cached_property
    def classes(self) -> list[Any]:
        """Those of the training labels, in order; none for binary and regression tasks."""
        return classes_of(self.kind, self.values.gather(self.of("train")))

    @cached_property
    def targets(self) -> NDArray[Any]:
        """The labels as numbers."""
        return to_targets(self.kind, self.values, self.classes)

    def frame(self, snapshot: Snapshot, entity: str) -> pl.DataFrame:
        columns = {"cutoff": time_column("cutoff", self.cutoffs), "label": self.values, "split": self.splits}
        if self.weights is not None:
            columns["weight"] = pl.Series(self.weights)
        return keys_at(snapshot, entity, self.rows, columns).with_columns(**columns)
