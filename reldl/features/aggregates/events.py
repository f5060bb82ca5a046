"""The rows along a path, listed for each anchor row in the order in which they became visible."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from reldl.data.snapshot.arrays import Chunks, slices
from reldl.data.snapshot.keys import at_parents
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.graph.build import grouped
from reldl.features.graph.context import child_ranges
from reldl.features.graph.graph import Graph
from reldl.features.graph.walk import ALONE, CUTOFF, NODE, REACH
from reldl.utils.jit import Array, kernel
from reldl.utils.times import ALWAYS, NEVER


@dataclass(frozen=True)
class Events:
    """Anchor node `a` has the events `starts[a]:starts[a + 1]`."""

    starts: Array
    nodes: Array
    """In the path's last table."""
    times: Array


def events_along(graph: Graph, path: Path) -> Chunks:
    """The arrays of the path's `Events`."""
    last = graph.nodes[path.down[-1].child]
    owners, times = np.empty(len(last), np.int32), np.empty(len(last), np.int64)
    for part in slices(len(last)):
        owners[part], times[part] = _owners_and_times(graph, path, np.arange(part.start, part.stop))
    order = None
    # Nodes are in the order of their own times already, which is nearly always that of the events.
    if not ((times == last.times) | (times == NEVER)).all():
        keys = {"time": times, "own": last.fingerprints}
        if path.up:
            keys["parent"] = _at(graph.nodes[path.up.parent].fingerprints, graph.edges[path.up].parents, 0)
        order = pl.DataFrame(keys).select(pl.arg_sort_by(list(keys))).to_series().to_numpy()
    starts, places = grouped(owners if order is None else owners[order], len(graph.nodes[path.anchor.table]))
    for part in slices(len(places)):
        found = places[part] if order is None else order[places[part]].astype(np.int32)
        nodes = graph.edges[path.up].parents[found] if path.up else found
        yield starts[:0] if part.start else starts, nodes, times[found]


def _owners_and_times(graph: Graph, path: Path, nodes: Array) -> tuple[Array, Array]:
    """An event is visible once every row on its way is. One that never is has no owner.

    Rows that inherit their time from the anchor row are part of it and count as static, so that a
    row labelled as of its own time has its own lines.
    """
    owners, way = nodes, []
    for link in reversed(path.down):
        way.append((link, _at(graph.nodes[link.child].times, owners, NEVER)))
        owners = _at(graph.edges[link].parents, owners, -1)
    anchor_times = _at(graph.nodes[path.anchor.table].times, owners, NEVER)
    times, inherits = np.full(len(nodes), ALWAYS), path.anchor.parent is None
    for link, step_times in reversed(way):
        inherits &= link in graph.schema[link.child].time_from
        times = np.maximum(
            times, np.where(step_times == anchor_times, ALWAYS, step_times) if inherits else step_times
        )
    if path.up:
        parents = graph.edges[path.up].parents[nodes]
        times = np.maximum(times, _at(graph.nodes[path.up.parent].times, parents, NEVER))
    return np.where(times == NEVER, -1, owners), times


def anchor_nodes(graph: Graph, anchor: Anchor, seeds: Array) -> Array:
    """Each seed's node in the anchor's table, or -1 if none is visible."""
    nodes = np.where(seeds[:, REACH] == ALONE, -1, seeds[:, NODE])
    if anchor.parent is None:
        return nodes
    parents, times = graph.edges[anchor.parent].parents, graph.nodes[anchor.table].times
    if not anchor.latest:
        nodes = _at(parents, nodes, -1).astype(np.int64)
        return np.where(_at(times, nodes, NEVER) < seeds[:, CUTOFF], nodes, -1)
    ranges, children = child_ranges(graph, anchor.latest, seeds), graph.edges[anchor.latest].children
    prints = graph.nodes[anchor.parent.child].fingerprints
    return _last_parents(ranges, seeds[:, CUTOFF].copy(), children, prints, parents, times)


@kernel
def _last_parents(
    ranges: Array, cutoffs: Array, children: Array, prints: Array, parents: Array, times: Array
) -> Array:
    """The visible parent of each range's last child; -1 if that child's twins disagree about it."""
    found = np.full(len(ranges), -1, np.int64)
    for i in range(len(ranges)):
        first, end = ranges[i, 0], ranges[i, 1]
        for place in range(end - 1, first - 1, -1):
            if prints[children[place]] != prints[children[end - 1]]:
                break
            parent = parents[children[place]]
            if parent < 0 or times[parent] >= cutoffs[i] or (place < end - 1 and parent != found[i]):
                found[i] = -1
                break
            found[i] = parent
    return found


def _at(values: Array, places: Array, otherwise: int) -> Array:
    """`values[places]`, with `otherwise` for -1."""
    return at_parents(values, places, otherwise, otherwise)
