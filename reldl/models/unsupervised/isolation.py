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
_WILD = 5.0


class Isolation(NamedTuple):
    distances: Array
    """Each row's mean distance from its nearest neighbours."""
    offsets: Array
    """`[rows, columns]`: its squared distance from their mean."""
    suspects: Array
    """The most isolated tenth of a sample of the rows."""


def isolation(around: Surroundings, columns: list[str]) -> Isolation:
    """Neighbours and scales come from the sample less its suspects, so odd rows cannot vouch for each other."""
    sample, count = around.seen[:_SAMPLE], len(around.seen)
    if not columns or count < 2:
        return Isolation(np.zeros(count), np.zeros((count, len(columns))), sample[:0])
    distances, _ = _measured(around, columns, sample, sample)
    trusted = distances <= np.quantile(distances, 0.9, method="higher")
    parts = [_measured(around, columns, sample[trusted], rows) for rows in chunks(np.arange(count))]
    distances, offsets = map(np.concatenate, zip(*parts, strict=True))
    return Isolation(distances, offsets, sample[~trusted])


def _measured(
    around: Surroundings, columns: list[str], references: Array, rows: Array
) -> tuple[Array, Array]:
    known, both = len(references), np.concatenate([references, rows])
    parts = [_points(around, x, references, both) for x in columns]
    space, k = np.hstack(parts), int(np.clip(known // 5, 1, 64))
    itself = np.full(len(around.seen), -1)
    itself[references] = np.arange(known)
    ends, centre = np.repeat([0, known], [known, len(rows)]), np.zeros((1, space.shape[1]), np.float32)
    found, squares = (x[known:] for x in search(space, centre, ends, itself[both], k))
    offsets = [np.square(x[known:] - sum(x[y] for y in found.T) / k).sum(1) for x in parts]
    return np.sqrt(squares).mean(1), np.column_stack(offsets)


def _points(around: Surroundings, column: str, references: Array, rows: Array) -> Array:
    """As for built edges, but a wild number keeps moving away, on a log scale."""
    snapshot, table = around.snapshot, around.table
    if snapshot.schema[table].types[column].kind != "number":
        return points(snapshot, table, fit_scales(snapshot, table, [column], references), rows)
    numbers = Cells.numbers(snapshot.frames[table][column]).labels
    usual = np.ma.masked_invalid(numbers[references])
    spread = usual.std() or np.ma.masked_invalid(numbers).std() or 1.0
    scores = np.nan_to_num((numbers[rows] - (usual.mean() or 0.0)) / spread)
    beyond = np.log(np.abs(scores / _WILD).clip(1))
    return np.asarray((scores.clip(-_WILD, _WILD) * (1 + beyond) / np.sqrt(2))[:, None], np.float32)
