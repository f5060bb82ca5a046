"""The rows behind one entity's aggregates, each with a rough share of their effects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reldl.data.schema import Link
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.events import anchor_nodes
from reldl.features.aggregates.features import Feature, measured
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.aggregates.windows import TIED, WINDOWS
from reldl.features.graph.build import graph_of
from reldl.features.graph.context import child_ranges
from reldl.features.graph.graph import Graph
from reldl.features.graph.walk import CUTOFF, LINKED, NODE, REACH
from reldl.utils.jit import Array

_MOST_EVENTS = 4096
_STAND_INS = 3


class Credit(NamedTuple):
    """Nodes of one table, with how much each is expected to matter."""

    table: str
    nodes: Array
    amounts: Array


def rows_behind(
    point_in_time: Snapshot, features: Sequence[Feature], effects: Array, seed: Array, unit: int
) -> Iterator[Credit]:
    """Every row that the features read for a visible seed, or would read if one of those were gone."""
    graph, by_path = graph_of(point_in_time), defaultdict(list)
    for feature, effect in zip(features, effects, strict=True):
        if feature.is_aggregate:
            by_path[feature.path].append((feature, abs(effect)))
    for path, weighed in by_path.items():
        anchor, total = path.anchor, sum(weight for _, weight in weighed)
        found = anchor_nodes(graph, anchor, seed[None])
        found = found[found >= 0]
        yield Credit(anchor.table, found, np.full(len(found), total))
        if path.down:
            way = _follow(graph, path, found, seed)
            shares = sum(weight * _shares(point_in_time, x, way, seed[CUTOFF], unit) for x, weight in weighed)
            yield from (Credit(table, nodes, np.asarray(shares)) for table, nodes in way)
        if anchor.latest:
            latest, stand_ins = _stand_ins(graph, anchor, seed)
            yield Credit(anchor.latest.child, latest, total * (latest == latest.max(initial=0)))
            for node in stand_ins[:, None]:
                way = [(anchor.table, node), *_follow(graph, path, node, seed)]
                yield from (Credit(table, nodes, np.zeros(len(nodes))) for table, nodes in way)


def rows_counted(graph: Graph, entity: str, seed: Array) -> Iterator[Credit]:
    """The seed's own children, which a network counts even where it does not read them."""
    for link in graph.schema.links:
        if link.parent == entity:
            nodes = _children(graph, link, seed[None])[0]
            yield Credit(link.child, nodes, np.zeros(len(nodes)))


def spanned(starts: Array, ends: Array) -> Array:
    """The positions in each of the ranges, one after another."""
    sizes = ends - starts
    places: Array = np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes)
    return places


def _stand_ins(graph: Graph, anchor: Anchor, seed: Array) -> tuple[Array, Array]:
    """The children, and the last few of their parents, one of which takes over if the latest is removed."""
    assert anchor.latest and anchor.parent
    children = _children(graph, anchor.latest, seed[None])[0]
    parents, places = np.unique(graph.edges[anchor.parent].parents[children[::-1]], return_index=True)
    parents = parents[np.argsort(places)[:_STAND_INS]]
    return children, parents[_visible(graph, anchor.table, parents, seed)]


def _follow(graph: Graph, path: Path, anchors: Array, seed: Array) -> list[tuple[str, Array]]:
    """For each step of the path, its table and the node there of each of the latest events, oldest first."""
    way: list[tuple[str, Array]] = []
    nodes, reach = anchors, LINKED if path.anchor.parent else seed[REACH]
    for link in path.down:
        visits = np.tile(seed, (len(nodes), 1))
        visits[:, NODE], visits[:, REACH] = nodes, reach
        nodes, owners = _children(graph, link, visits)
        way = [*((table, x[owners]) for table, x in way), (link.child, nodes)]
        reach = reach if link in graph.schema[link.child].time_from else LINKED
    if path.up:
        parents = graph.edges[path.up].parents[nodes]
        seen = _visible(graph, path.up.parent, parents, seed)
        way = [(table, x[seen]) for table, x in (*way, (path.up.parent, parents))]
    return way


def _children(graph: Graph, link: Link, visits: Array) -> tuple[Array, Array]:
    """The latest visible children of the visits, and whose each is."""
    starts, ends = child_ranges(graph, link, visits).T
    starts = np.maximum(starts, ends - _MOST_EVENTS)
    children = graph.edges[link].children[spanned(starts, ends)]
    kept = np.argsort(children)[-_MOST_EVENTS:]
    return children[kept], np.repeat(np.arange(len(visits)), ends - starts)[kept]


def _visible(graph: Graph, table: str, nodes: Array, seed: Array) -> Array:
    seen: Array = nodes >= 0
    seen[seen] = graph.nodes[table].times[nodes[seen]] < seed[CUTOFF]
    return seen


def _shares(
    point_in_time: Snapshot, feature: Feature, way: list[tuple[str, Array]], cutoff: int, unit: int
) -> Array:
    """How a feature's effect divides among the events: within its window, and most to unusual values."""
    graph = graph_of(point_in_time)
    window = WINDOWS[feature.window]
    column = feature.measure.column
    child, events = way[len(feature.path.down) - 1]
    weights = np.ones(len(events))
    if window.rows == TIED:
        times = graph.nodes[child].times[events]
        weights *= times == times[-1:]
    elif window.rows:
        weights[: -window.rows] = 0
    elif window.horizons:
        weights *= graph.nodes[child].times[events] >= cutoff - round(window.horizons * unit)
    table, nodes = way[-1]
    if column and weights.any() and point_in_time.schema[table].types[column].kind != "text":
        cells = point_in_time.frames[table][column].gather(graph.nodes[table].rows[nodes])
        values = np.nan_to_num(measured(cells, feature.measure)).astype(np.float64)
        distances = np.abs(values - values.mean())
        weights *= 1 + distances / (distances.mean() or 1)
    shares: Array = weights / (weights.sum() or 1)
    return shares
