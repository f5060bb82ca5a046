"""Entities as points, and what is near what."""

from typing import cast

import numpy as np
from scipy.cluster.vq import kmeans, vq

from reldl.data.snapshot.snapshot import Snapshot
from reldl.models.scoring.scorer import Parts
from reldl.models.scoring.summaries import Summaries
from reldl.models.training.loop import outputs_for
from reldl.models.training.trees import FittedGBDT, padded
from reldl.nn.network import Headless, Network
from reldl.utils.jit import Array

_TREE_WIDTH = 128
_ROUNDS = 100


def embeddings(summaries: Summaries, parts: Parts, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
    """`[rows, width]` in float32: what the network's head reads, or else the trees' leaves."""
    gnn, inputs = parts.gnn, summaries.inputs
    if not len(rows):
        return np.zeros((0, gnn.network.width if gnn else _TREE_WIDTH), np.float32)
    table = summaries(snapshot, rows, cutoffs)
    if not gnn:
        assert parts.gbdt
        return _leaves(parts.gbdt, table)
    loader, seeds = gnn.loader(inputs.point_in_time(snapshot)), inputs.seeds(snapshot, rows, cutoffs)
    return outputs_for(cast(Network, Headless(gnn.network)), loader, seeds, gnn.scaled(table)).numpy()


def _leaves(gbdt: FittedGBDT, table: Array) -> Array:
    """Each leaf has a fixed random direction, so that distance grows with the share of trees that part two rows."""
    points, trees = np.zeros((len(table), _TREE_WIDTH), np.float32), 0
    for booster in gbdt.boosters:
        found = booster.predict(padded(table), num_iteration=_ROUNDS, pred_leaf=True)
        for leaves in np.reshape(found, (len(table), -1)).T:
            # The legacy generator's numbers are the same in every version of NumPy.
            directions = np.random.RandomState(trees).standard_normal((leaves.max() + 1, _TREE_WIDTH))
            points += directions.astype(np.float32)[leaves]
            trees += 1
    return points / np.float32((trees * _TREE_WIDTH) ** 0.5)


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
    groups, spreads = [points], [_spread(points)]
    # Below this, points differ only by rounding.
    while len(groups) < count and max(spreads) > 1e-9 * len(points):
        widest = int(np.argmax(spreads))
        group, _ = groups.pop(widest), spreads.pop(widest)
        centred = group - group.mean(0)
        axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        side = centred @ axis * np.sign(axis[np.abs(axis).argmax()]) > 0
        groups += [group[side], group[~side]]
        spreads += map(_spread, groups[-2:])
    return np.array([group.mean(0) for group in groups])


def _spread(points: Array) -> float:
    return float(points.var(0).sum()) * len(points)
