"""The rows along a path, listed for each anchor row in the order in which they became visible."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from reldl.data.snapshot.arrays import Chunks, slices
from reldl.data.snapshot.keys import at_parents
from reldl.features.aggregates.event_index import EventIndex
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.graph.build import grouped
from reldl.features.graph.context import child_ranges
from reldl.features.graph.graph import Graph
from reldl.features.graph.visits import Visits
from reldl.features.graph.walk import ALONE
from reldl.utils.jit import Array, kernel
from reldl.utils.times import ALWAYS, NEVER


@dataclass(frozen=True)
class PathEvents(EventIndex):
    """The owners are the nodes of the anchor's table."""

    nodes: Array
    """Each event's node in the table whose columns are aggregated."""


def events_along(graph: Graph, path: Path) -> Chunks:
    """The arrays of the path's `PathEvents`, in the order of its fields."""
    last = graph.nodes[path.down[-1].child]
    owners = np.empty(len(last), np.int32)
    times = np.empty(len(last), np.int64)
    for part in slices(len(last)):
        owners[part], times[part] = _owners_and_times(graph, path, np.arange(part.start, part.stop))

    order = _time_order(graph, path, times)
    owner_count = len(graph.nodes[path.anchor.table])
    starts, positions = grouped(owners if order is None else owners[order], owner_count)
    for part in slices(len(positions)):
        events = positions[part] if order is None else order[positions[part]].astype(np.int32)
        nodes = graph.edges[path.up].parents[events] if path.up else events
        # The chunks of each array are joined, so only the first holds `starts`.
        yield starts[:0] if part.start else starts, times[events], nodes


def _time_order(graph: Graph, path: Path, times: Array) -> Array | None:
    """The order of the events. None if it is that of the nodes, which follow their own times; it nearly always is."""
    last = graph.nodes[path.down[-1].child]
    if ((times == last.times) | (times == NEVER)).all():
        return None
    keys = {"time": times, "own": last.fingerprints}
    if path.up:
        keys["parent"] = _at(graph.nodes[path.up.parent].fingerprints, graph.edges[path.up].parents, 0)
    return pl.DataFrame(keys).select(pl.arg_sort_by(list(keys))).to_series().to_numpy()


def _owners_and_times(graph: Graph, path: Path, nodes: Array) -> tuple[Array, Array]:
    """An event is visible once every row on its way is. One that never is has no owner.

    Rows that inherit their time from the anchor row are part of it and count as static, so that a
    row labelled as of its own time has its own lines.
    """
    owners = nodes
    steps = []
    for link in reversed(path.down):
        steps.append((link, _at(graph.nodes[link.child].times, owners, NEVER)))
        owners = _at(graph.edges[link].parents, owners, -1)
    anchor_times = _at(graph.nodes[path.anchor.table].times, owners, NEVER)

    times = np.full(len(nodes), ALWAYS)
    inherits = path.anchor.parent is None
    for link, step_times in reversed(steps):
        inherits &= link in graph.schema[link.child].time_from
        visible_after = np.where(step_times == anchor_times, ALWAYS, step_times) if inherits else step_times
        times = np.maximum(times, visible_after)
    if path.up:
        parents = graph.edges[path.up].parents[nodes]
        times = np.maximum(times, _at(graph.nodes[path.up.parent].times, parents, NEVER))
    return np.where(times == NEVER, -1, owners), times


def anchor_nodes(graph: Graph, anchor: Anchor, seeds: Array) -> Array:
    """Each seed's node in the anchor's table, or -1 unless it and every row on the way are visible."""
    visits = Visits.of(seeds)
    nodes = np.where(visits.reaches == ALONE, -1, visits.nodes)
    if anchor.parent is None:
        return nodes
    if not anchor.latest:
        for link in anchor.ups:
            nodes = _at(graph.edges[link].parents, nodes, -1).astype(np.int64)
            nodes = np.where(_at(graph.nodes[link.parent].times, nodes, NEVER) < visits.cutoffs, nodes, -1)
        return nodes
    parents = graph.edges[anchor.parent].parents
    times = graph.nodes[anchor.table].times
    ranges = child_ranges(graph, anchor.latest, seeds)
    children = graph.edges[anchor.latest].children
    fingerprints = graph.nodes[anchor.parent.child].fingerprints
    return _last_parents(ranges, visits.cutoffs.copy(), children, fingerprints, parents, times)


@kernel
def _last_parents(
    ranges: Array, cutoffs: Array, children: Array, fingerprints: Array, parents: Array, times: Array
) -> Array:
    """The visible parent of each range's last child; -1 if that child's duplicates disagree about it."""
    last_parents = np.full(len(ranges), -1, np.int64)
    for i in range(len(ranges)):
        first = ranges[i, 0]
        end = ranges[i, 1]
        for position in range(end - 1, first - 1, -1):
            if fingerprints[children[position]] != fingerprints[children[end - 1]]:
                break
            parent = parents[children[position]]
            if (
                parent < 0
                or times[parent] >= cutoffs[i]
                or (position < end - 1 and parent != last_parents[i])
            ):
                last_parents[i] = -1
                break
            last_parents[i] = parent
    return last_parents


def _at(values: Array, indices: Array, otherwise: int) -> Array:
    """`values[indices]`, with `otherwise` for -1."""
    return at_parents(values, indices, otherwise, otherwise)
