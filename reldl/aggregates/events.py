"""The rows along a path, listed for each anchor row in the order in which they became visible."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from reldl.aggregates.paths import Anchor, Path
from reldl.graph.build import adjacency
from reldl.graph.context import child_ranges
from reldl.graph.graph import Graph
from reldl.graph.kernel import Array, kernel
from reldl.graph.walk import ALONE, CUTOFF, NODE, REACH
from reldl.times import ALWAYS, NEVER


@dataclass(frozen=True)
class Events:
    """Anchor node `a` has the events `starts[a]:starts[a + 1]`."""

    starts: Array
    nodes: Array
    """In the path's last table."""
    times: Array


def events_along(graph: Graph, path: Path) -> Events:
    """An event is visible once every row on its way is.

    Rows that inherit their time from the anchor row are part of it and count as static, so that a
    row labelled as of its own time has its own lines.
    """
    last = graph.nodes[path.down[-1].child]
    owners, way = np.arange(len(last)), []
    for link in reversed(path.down):
        way.append((link, _at(graph.nodes[link.child].times, owners, NEVER)))
        owners = _at(graph.edges[link].parents, owners, -1)
    anchor_times = _at(graph.nodes[path.anchor.table].times, owners, NEVER)
    times, inherits = np.full(len(last), ALWAYS), path.anchor.parent is None
    for link, step_times in reversed(way):
        inherits &= link in graph.schema[link.child].time_from
        times = np.maximum(
            times, np.where(step_times == anchor_times, ALWAYS, step_times) if inherits else step_times
        )
    nodes, content = np.arange(len(last)), {"own": last.fingerprints}
    if path.up:
        nodes, parents = graph.edges[path.up].parents, graph.nodes[path.up.parent]
        times = np.maximum(times, _at(parents.times, nodes, NEVER))
        content["parent"] = _at(parents.fingerprints, nodes, 0)
    order = np.arange(len(last))
    # Nodes are in the order of their own times already, which is nearly always that of the events.
    if not ((times == last.times) | (times == NEVER)).all():
        keys = pl.DataFrame({"time": times, **content})
        order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy().astype(np.int64)
    owners = np.where(times == NEVER, -1, owners).astype(np.int64)
    _, starts, places = adjacency(owners, order, np.arange(len(graph.nodes[path.anchor.table])))
    return Events(starts, nodes[order[places]].astype(np.int32), times[order[places]])


def anchor_nodes(graph: Graph, anchor: Anchor, seeds: Array) -> Array:
    """Each seed's node in the anchor's table, or -1 if none is visible."""
    nodes = np.where(seeds[:, REACH] == ALONE, -1, seeds[:, NODE])
    if anchor.parent is None:
        return nodes
    ranges, children = (
        np.column_stack([nodes.clip(0), nodes + 1]),
        np.arange(len(graph.edges[anchor.parent].parents)),
    )
    if anchor.latest:
        ranges, children = child_ranges(graph, anchor.latest, seeds), graph.edges[anchor.latest].children
    parents, times = graph.edges[anchor.parent].parents, graph.nodes[anchor.table].times
    prints = graph.nodes[anchor.parent.child].fingerprints
    return _last_parents(
        ranges, seeds[:, CUTOFF].copy(), children.astype(np.int32, copy=False), prints, parents, times
    )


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
    found: Array = np.append(values, values.dtype.type(otherwise))[places]
    return found
