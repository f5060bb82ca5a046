"""Rows with equal inputs. Where there is no time, one in training would give away another that is held out."""

import numpy as np
from numpy.typing import NDArray

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec

_MOST_COPIES = 10
"""Inputs that more rows hold are a common case, which every split should have."""
_NOTABLE = 0.05
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def originals(task: TaskSpec, snapshot: Snapshot, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each of the rows, the place of the first that it duplicates, or else its own.

    Repeats are not duplicates if shuffling each column on its own gives half as many.
    """
    places, hashes = np.arange(len(rows)), _hashes(task, snapshot, rows)
    _, firsts, groups, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    if len(firsts) == len(rows):
        return places
    shuffled = _hashes(task, snapshot, rows, np.random.default_rng(0))
    if 2 * (len(rows) - len(np.unique(shuffled))) >= len(rows) - len(firsts):
        return places
    return np.where(sizes[groups] <= _MOST_COPIES, firsts[groups], places)


def twins_note(task: TaskSpec, snapshot: Snapshot, labels: Labels) -> str | None:
    """A caveat, if many held-out rows still have a twin in training."""
    hashes, training = _hashes(task, snapshot, labels.rows), (labels.splits == "train").to_numpy()
    share = np.isin(hashes[~training], hashes[training]).mean()
    if share < _NOTABLE:
        return None
    return (
        f"{share:.0%} of the held-out rows have the same inputs as a training row. That is natural where inputs "
        "take few values. If they are duplicates, these metrics flatter the model: remove them and fit again."
    )


def _hashes(
    task: TaskSpec, snapshot: Snapshot, rows: NDArray[np.int64], shuffle: np.random.Generator | None = None
) -> NDArray[np.uint64]:
    """Of the rows' inputs and links, without whatever the label may be read from."""
    schema, frame = snapshot.schema, snapshot.frames[task.entity]
    names = {*schema.inputs(task.entity), *(x for link in schema[task.entity].links for x in link.columns)}
    names = {name for name in names if name not in task.labeler.required_columns}
    # Rows that others refer to are told apart by those.
    if not names or any(link.parent == task.entity for link in schema.links):
        return rows.astype(np.uint64)
    hashes = np.zeros(len(rows), np.uint64)
    for name in sorted(names):
        cells = frame[name].gather(shuffle.permutation(rows) if shuffle else rows)
        hashes = hashes * _MULTIPLIER + cells.hash().to_numpy()
    return hashes
