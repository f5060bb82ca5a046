"""From a snapshot to its graph."""

from functools import cache, partial

import numpy as np

from reldl.data.schema import Link
from reldl.data.snapshot.arrays import Chunks
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.fingerprints import fingerprints
from reldl.features.graph.graph import Edges, Graph, Nodes
from reldl.utils.jit import Array, inverse, kernel

_SHORT_RUN = 96


def graph_of(snapshot: Snapshot) -> Graph:
    """The snapshot's graph, built once."""
    return snapshot.memoize("graph", lambda: _build(snapshot))


def _build(snapshot: Snapshot) -> Graph:
    # Computed only if some table's nodes are not in the cache.
    hashes = cache(partial(fingerprints, snapshot))

    def sorted_rows(name: str) -> Chunks:
        times = snapshot.times(name)
        row_hashes = hashes().pop(name)
        rows = time_order(times, row_hashes)
        return [(rows, times[rows], row_hashes[rows])]

    def adjacency(link: Link) -> Chunks:
        parent = nodes[link.parent]
        parents = _parent_nodes(snapshot.parents(link), nodes[link.child].rows, inverse(parent.rows))
        return [(parents, *grouped(parents, len(parent)))]

    nodes = {
        table: Nodes(*snapshot.memoize_arrays(("nodes", table), partial(sorted_rows, table)))
        for table in snapshot.schema.tables
    }
    edges = {
        link: Edges(*snapshot.memoize_arrays(("edges", link), partial(adjacency, link)))
        for link in snapshot.schema.links
    }
    return Graph(snapshot.schema, nodes, edges)


def time_order(times: Array, row_hashes: Array) -> Array:
    """The positions in order of time, and then of fingerprint. Most tables are stored in order of time."""
    order = np.arange(len(times), dtype=np.int32)
    if (times[1:] < times[:-1]).any():
        order[:] = np.argsort(times)
    for start, stop in _order_short_ties(order, times, row_hashes):
        order[start:stop] = order[start:stop][np.argsort(row_hashes[order[start:stop]])]
    return order


@kernel
def _order_short_ties(order: Array, times: Array, row_hashes: Array) -> list[tuple[int, int]]:
    """Sort each short run of one time in place. The long ones are returned, since NumPy sorts them faster."""
    long_runs = []
    start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and times[order[stop]] == times[order[start]]:
            stop += 1
        if stop - start > _SHORT_RUN:
            long_runs.append((start, stop))
        else:
            for i in range(start + 1, stop):
                moved = order[i]
                at = i
                while at > start and row_hashes[order[at - 1]] > row_hashes[moved]:
                    order[at] = order[at - 1]
                    at -= 1
                order[at] = moved
        start = stop
    return long_runs


@kernel
def _parent_nodes(parent_rows: Array, child_rows: Array, node_of_row: Array) -> Array:
    parents = np.empty(len(child_rows), np.int32)
    for child, row in enumerate(child_rows):
        parents[child] = node_of_row[parent_rows[row]] if parent_rows[row] >= 0 else -1
    return parents


@kernel
def grouped(parents: Array, count: int) -> tuple[Array, Array]:
    """`Edges.starts` and `children`, by a counting sort, which keeps each parent's children in time order."""
    starts = np.zeros(count + 2, np.int64)
    for parent in parents:
        if parent >= 0:
            starts[parent + 2] += 1
    for parent in range(count):
        starts[parent + 2] += starts[parent + 1]
    children = np.empty(starts[-1], np.int32)
    for child, parent in enumerate(parents):
        if parent >= 0:
            children[starts[parent + 1]] = child
            starts[parent + 1] += 1
    return starts[:-1], children
