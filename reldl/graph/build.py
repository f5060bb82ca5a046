"""From a snapshot to its graph."""

import numpy as np
import polars as pl

from reldl.graph.fingerprints import fingerprints
from reldl.graph.graph import Edges, Graph, Nodes
from reldl.graph.kernel import Array, kernel
from reldl.snapshot.snapshot import Snapshot


def graph_of(snapshot: Snapshot) -> Graph:
    """The snapshot's graph, built once."""
    return snapshot.remember("graph", lambda: _build(snapshot))


def _build(snapshot: Snapshot) -> Graph:
    nodes = {name: _sorted(snapshot.times(name), x) for name, x in fingerprints(snapshot).items()}
    edges = {
        link: Edges(*adjacency(snapshot.parents(link), nodes[link.child].rows, nodes[link.parent].of_row))
        for link in snapshot.schema.links
    }
    return Graph(snapshot.schema, nodes, edges)


def _sorted(times: Array, hashes: Array) -> Nodes:
    order = pl.DataFrame({"time": times, "hash": hashes}).select(pl.arg_sort_by("time", "hash"))
    rows = order.to_series().to_numpy().astype(np.int64)
    return Nodes(rows, times[rows], hashes[rows])


@kernel
def adjacency(parent_rows: Array, child_rows: Array, parent_nodes: Array) -> tuple[Array, Array, Array]:
    """A counting sort by parent, which keeps each parent's children in time order."""
    parents = np.full(len(child_rows), -1, np.int32)
    starts = np.zeros(len(parent_nodes) + 1, np.int64)
    for child, row in enumerate(child_rows):
        if parent_rows[row] >= 0:
            parents[child] = parent_nodes[parent_rows[row]]
            starts[parents[child] + 1] += 1
    starts = np.cumsum(starts)
    children, free = np.empty(starts[-1], np.int32), starts[:-1].copy()
    for child, parent in enumerate(parents):
        if parent >= 0:
            children[free[parent]] = child
            free[parent] += 1
    return parents, starts, children
