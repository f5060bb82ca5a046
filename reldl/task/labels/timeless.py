"""Splitting rows that have no time: at random, but with each subject and each set of duplicates in one split."""

import numpy as np
import polars as pl

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.kinds import TaskKind
from reldl.task.kinds.arrays import Array
from reldl.task.labels.cutoffs import SPLITS, split_at_random
from reldl.task.labels.duplicates import originals
from reldl.task.labels.spec import TaskSpec
from reldl.task.labels.subjects import Subjects


def split_without_time(
    task: TaskSpec,
    snapshot: Snapshot,
    rows: Array,
    kind: TaskKind,
    values: pl.Series,
    subjects: Subjects | None,
) -> Array:
    """Each row's index in `SPLITS`."""
    groups = originals(task, snapshot, rows)
    if subjects is not None:
        groups = np.where(subjects.groups < 0, groups, len(rows) + subjects.groups)
    _, firsts, indices = np.unique(groups, return_index=True, return_inverse=True)
    splits = split_at_random(kind.strata(values.gather(firsts)))
    if subjects is not None and len(np.unique(splits)) < len(SPLITS):
        # Few subjects in many strata would all go to training.
        splits = split_at_random(np.zeros(len(firsts), np.int64))
    return splits[indices]
