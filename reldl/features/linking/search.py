"""Nearest neighbours among earlier points, in an inverted file.

K-means places the cells. The search within them is a loop of our own, since each query has its time limit,
and since a matrix product rounds by the shape of its batch: here a distance depends on its two points alone.
"""

from functools import partial

import numpy as np

from reldl.features.graph.build import grouped
from reldl.utils.jit import Array, kernel
from reldl.utils.threads import run_all

EXACT_UP_TO = 2**14
_MOST_CELLS = 2048
_SAMPLE_PER_CELL = 64
_ROUNDS = 10
_PROBES = 64
_AT_ONCE = 2**12
_BLOCK = 256


def fit_centroids(points: Array) -> Array:
    """One cell, which makes the search exact, unless the points are many."""
    if len(points) <= EXACT_UP_TO or not points.shape[1]:
        return np.zeros((1, points.shape[1]), np.float32)
    cells = min(int(2 * len(points) ** 0.5), _MOST_CELLS)
    size = min(cells * _SAMPLE_PER_CELL, len(points))
    sample = points[np.random.default_rng(0).choice(len(points), size, replace=False)]
    # Centroids that start at equal points would never part.
    _, firsts = np.unique(sample, axis=0, return_index=True)
    centroids = sample[np.sort(firsts)[:cells]]
    for _ in range(_ROUNDS):
        nearest = _nearest_centroids(sample, centroids)
        counts = np.bincount(nearest, minlength=len(centroids))
        sums = np.column_stack([np.bincount(nearest, column, len(centroids)) for column in sample.T])
        filled = counts > 0
        centroids[filled] = sums[filled] / counts[filled, None]
    return centroids


def _nearest_centroids(points: Array, centroids: Array) -> Array:
    """The least `|p - c|^2` has the greatest `p.c - |c|^2 / 2`, which is one product if `p` ends in a 1."""
    weights = np.vstack([centroids.T, -np.square(centroids).sum(1) / 2])
    extended = np.column_stack([points, np.ones(len(points), points.dtype)])
    blocks = np.split(extended, range(_BLOCK, len(points), _BLOCK))
    return np.concatenate([(block @ weights).argmax(1) for block in blocks])


def search(points: Array, centroids: Array, ends: Array, skipped: Array, k: int) -> tuple[Array, Array]:
    """For each point `i`, the `k` nearest of `points[:ends[i]]` other than `skipped[i]`, padded with -1.

    Returns their indices and squared distances. Of equally near points, the last comes first.
    """
    centroid_columns = np.ascontiguousarray(centroids.T)
    chunks = [slice(start, start + _AT_ONCE) for start in range(0, len(points), _AT_ONCE)]
    cells = np.empty(len(points), np.int32)
    run_all(
        (partial(_assign, points[chunk], centroid_columns, cells[chunk]) for chunk in chunks), len(points)
    )
    starts, members = grouped(cells, len(centroids))
    index = centroid_columns, starts, members, np.ascontiguousarray(points[members].T)

    neighbours = np.full((len(points), k), -1, np.int32)
    distances = np.full((len(points), k), np.inf, np.float32)
    probes = min(_PROBES, len(centroids))
    # Queries of one cell probe the same few others, which then stay in the cache.
    jobs = (
        partial(_search, members[chunk], points, ends, skipped, *index, probes, neighbours, distances)
        for chunk in chunks
    )
    run_all(jobs, len(points))
    return neighbours, distances


@kernel
def _assign(points: Array, centroids: Array, cells: Array) -> None:
    sums = np.empty(_BLOCK, np.float32)
    every = np.arange(centroids.shape[1]).astype(np.int32)
    best = np.empty(1, np.float32)
    for i in range(len(points)):
        best[0] = np.inf
        cells[i] = -1
        _scan(points[i], centroids, every, 0, len(every), -1, sums, cells[i : i + 1], best)


@kernel
def _search(
    queries: Array,
    points: Array,
    ends: Array,
    skipped: Array,
    centroids: Array,
    starts: Array,
    members: Array,
    columns: Array,
    probes: int,
    neighbours: Array,
    distances: Array,
) -> None:
    sums = np.empty(_BLOCK, np.float32)
    every = np.arange(centroids.shape[1]).astype(np.int32)
    cells = np.empty(probes, np.int32)
    nearness = np.empty(probes, np.float32)
    for i in queries:
        if ends[i]:
            cells[:] = -1
            nearness[:] = np.inf
            _scan(points[i], centroids, every, 0, len(every), -1, sums, cells, nearness)
            for cell in cells:
                first = starts[cell]
                end = first + np.searchsorted(members[first : starts[cell + 1]], ends[i])
                _scan(points[i], columns, members, first, end, skipped[i], sums, neighbours[i], distances[i])


@kernel
def _scan(
    point: Array,
    columns: Array,
    names: Array,
    first: int,
    end: int,
    skipped: int,
    sums: Array,
    neighbours: Array,
    distances: Array,
) -> None:
    """Merge the points `columns[:, first:end]` into the sorted best so far."""
    last = len(neighbours) - 1
    # Backwards, so that among many equal points each is turned away at once.
    for stop in range(end, first, -_BLOCK):
        start = max(stop - _BLOCK, first)
        sums[:] = 0
        for dimension in range(len(point)):
            column = columns[dimension, start:stop]
            own = point[dimension]
            for j in range(len(column)):
                sums[j] += (column[j] - own) * (column[j] - own)
        worst = distances[last]
        for j in range(stop - start - 1, -1, -1):
            if sums[j] <= worst and names[start + j] != skipped:
                distance = sums[j]
                name = names[start + j]
                at = last + 1
                while at and (
                    distance < distances[at - 1]
                    or (distance == distances[at - 1] and name > neighbours[at - 1])
                ):
                    at -= 1
                    if at < last:
                        neighbours[at + 1] = neighbours[at]
                        distances[at + 1] = distances[at]
                if at <= last:
                    neighbours[at] = name
                    distances[at] = distance
                    worst = distances[last]
