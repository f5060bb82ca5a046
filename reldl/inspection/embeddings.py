"""Entities as points, and what is near what."""

import numpy as np
from scipy.cluster.vq import kmeans, vq

from reldl.utils.jit import Array


def nearest(points: Array, point: Array, k: int) -> tuple[Array, Array]:
    """The places and distances of the `k` points nearest to one."""
    distances = np.linalg.norm(points - point, axis=1)
    places = np.argsort(distances, kind="stable")[:k]
    return places, distances[places]


def cluster(points: Array, count: int) -> tuple[Array, Array]:
    """By k-means, each point's cluster, the largest first, and its distance from the centre."""
    if not len(points):
        return np.zeros(0, np.int64), np.zeros(0, np.float32)
    wide = points.astype(np.float64)
    centres, _ = kmeans(wide, _first_centres(wide, count))
    found, distances = vq(wide, centres)
    places = np.argsort(np.argsort(-np.bincount(found), kind="stable"))
    return places[found], distances.astype(np.float32)


def _first_centres(points: Array, count: int) -> Array:
    """Halve the widest group along its main axis, again and again. A random start would depend on the order."""
    groups = [points]
    spreads = [_spread(points)]
    # Below this, points differ only by rounding.
    while len(groups) < count and max(spreads) > 1e-9 * len(points):
        widest = int(np.argmax(spreads))
        group = groups.pop(widest)
        _ = spreads.pop(widest)
        centred = group - group.mean(0)
        axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        side = centred @ axis * np.sign(axis[np.abs(axis).argmax()]) > 0
        groups += [group[side], group[~side]]
        spreads += map(_spread, groups[-2:])
    return np.array([group.mean(0) for group in groups])


def _spread(points: Array) -> float:
    return float(points.var(0).sum()) * len(points)
