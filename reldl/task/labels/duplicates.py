"""Rows with equal inputs. Where there is no time, one in training would give away another that is held out."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec

_MOST_COPIES = 10
"""Inputs that more rows hold are a common case, which every split should have."""
_NOTABLE_SHARE = 0.05
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def originals(task: TaskSpec, snapshot: Snapshot, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each of the rows, the index of the first that it duplicates, or else its own.

    Repeats are not duplicates if shuffling each column on its own gives half as many.
    """
    own_indices = np.arange(len(rows))
    hashes = _hashes(task, snapshot, rows)
    _, firsts, groups, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    repeats = len(rows) - len(firsts)
    if not repeats:
        return own_indices
    shuffled = _hashes(task, snapshot, rows, np.random.default_rng(0))
    repeats_by_chance = len(rows) - len(np.unique(shuffled))
    if 2 * repeats_by_chance >= repeats:
        return own_indices
    return np.where(sizes[groups] <= _MOST_COPIES, firsts[groups], own_indices)


def duplicates_note(task: TaskSpec, snapshot: Snapshot, labels: Labels) -> str | None:
    """A caveat, if many held-out rows still have a duplicate in training."""
    hashes = _hashes(task, snapshot, labels.rows)
    is_training = (labels.splits == "train").to_numpy()
    share = np.isin(hashes[~is_training], hashes[is_training]).mean()
    if share < _NOTABLE_SHARE:
        return None
    return (
        f"{share:.0%} of the held-out rows have the same inputs as a training row. That is natural where inputs "
        "take few values. If they are duplicates, these metrics flatter the model: remove them and fit again."
    )


def _hashes(
    task: TaskSpec, snapshot: Snapshot, rows: NDArray[np.int64], shuffle: np.random.Generator | None = None
) -> NDArray[np.uint64]:
    """Of the rows' inputs and links, without whatever the label may be read from."""
    schema = snapshot.schema
    columns = set(schema.inputs(task.entity))
    for link in schema[task.entity].links:
        columns.update(link.columns)
    columns = {column for column in columns if column not in task.labeler.required_columns}
    # Rows that others refer to are told apart by those.
    if not columns or any(link.parent == task.entity for link in schema.links):
        return rows.astype(np.uint64)
    return row_hashes(snapshot.frames[task.entity], sorted(columns), rows, shuffle)


def row_hashes(
    frame: pl.DataFrame,
    columns: Iterable[str],
    rows: NDArray[np.int64],
    shuffle: np.random.Generator | None = None,
) -> NDArray[np.uint64]:
    """A number for each of the rows, equal where the columns are. With `shuffle`, each column is shuffled first."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in columns:
        cells = frame[column].gather(shuffle.permutation(rows) if shuffle else rows)
        hashes = hashes * _MULTIPLIER + cells.hash().to_numpy()
    return hashes
