"""How far each row is from the rows most like it."""

from typing import NamedTuple

import numpy as np

from reldl.features.linking.search import search
from reldl.features.linking.space import fit_scales, points
from reldl.models.unsupervised.cells import Cells
from reldl.models.unsupervised.order import chunks
from reldl.models.unsupervised.surroundings import Surroundings
from reldl.utils.jit import Array

_SAMPLE = 2048
_MOST_NEIGHBOURS = 64
_WILD = 5.0
"""A number so many deviations from the mean is wild."""


class Isolation(NamedTuple):
    distances: Array
    """Each row's mean distance from its nearest neighbours."""
    offsets: Array
    """`[rows, columns]`: its squared distance from their mean."""
    suspects: Array
    """The most isolated tenth of a sample of the rows."""


def isolation(around: Surroundings, columns: list[str]) -> Isolation:
    """Neighbours and scales come from the sample less its suspects, so odd rows cannot vouch for each other."""
    sample = around.seen[:_SAMPLE]
    count = len(around.seen)
    if not columns or count < 2:
        return Isolation(np.zeros(count), np.zeros((count, len(columns))), sample[:0])
    distances, _ = _distances(around, columns, sample, sample)
    trusted = distances <= np.quantile(distances, 0.9, method="higher")
    parts = [_distances(around, columns, sample[trusted], rows) for rows in chunks(np.arange(count))]
    distances, offsets = map(np.concatenate, zip(*parts, strict=True))
    return Isolation(distances, offsets, sample[~trusted])


def _distances(
    around: Surroundings, columns: list[str], references: Array, rows: Array
) -> tuple[Array, Array]:
    """The `distances` and `offsets` of the rows, whose neighbours are among the `references`."""
    count = len(references)
    both = np.concatenate([references, rows])
    by_column = [_points(around, column, references, both) for column in columns]
    space = np.hstack(by_column)
    k = int(np.clip(count // 5, 1, _MOST_NEIGHBOURS))
    own_reference = np.full(len(around.seen), -1)
    own_reference[references] = np.arange(count)

    # The references search among none of the points, and the rows among all the references.
    ends = np.repeat([0, count], [count, len(rows)])
    one_cell = np.zeros((1, space.shape[1]), np.float32)
    neighbours, squared_distances = search(space, one_cell, ends, own_reference[both], k)
    offsets = []
    for coordinates in by_column:
        neighbours_mean = sum(coordinates[kth] for kth in neighbours[count:].T) / k
        offsets.append(np.square(coordinates[count:] - neighbours_mean).sum(1))
    return np.sqrt(squared_distances[count:]).mean(1), np.column_stack(offsets)


def _points(around: Surroundings, column: str, references: Array, rows: Array) -> Array:
    """As for built edges, but a wild number keeps moving away, on a log scale."""
    snapshot = around.snapshot
    table = around.table
    if snapshot.schema[table].types[column].kind != "number":
        return points(snapshot, table, fit_scales(snapshot, table, [column], references), rows)
    numbers = Cells.numbers(snapshot.frames[table][column]).labels
    usual = np.ma.masked_invalid(numbers[references])
    spread = usual.std() or np.ma.masked_invalid(numbers).std() or 1.0
    scores = np.nan_to_num((numbers[rows] - (usual.mean() or 0.0)) / spread)
    beyond = np.log(np.abs(scores / _WILD).clip(1))
    return np.asarray((scores.clip(-_WILD, _WILD) * (1 + beyond) / np.sqrt(2))[:, None], np.float32)
