"""The rows behind one entity's aggregates, each with a rough share of their effects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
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


class _Step(NamedTuple):
    """One table along a path, with the node there of each event at the path's end."""

    table: str
    nodes: Array


def rows_behind(
    point_in_time: Snapshot, features: Sequence[Feature], effects: Array, seed: Array, unit: int
) -> Iterator[Credit]:
    """Every row that the features read for a visible seed, or would read if one of those were gone."""
    graph = graph_of(point_in_time)
    by_path = defaultdict(list)
    for feature, effect in zip(features, effects, strict=True):
        if feature.is_aggregate:
            by_path[feature.path].append((feature, abs(effect)))
    for path, weighed in by_path.items():
        total = sum(weight for _, weight in weighed)
        anchors = anchor_nodes(graph, path.anchor, seed[None])
        anchors = anchors[anchors >= 0]
        yield Credit(path.anchor.table, anchors, np.full(len(anchors), total))
        for count in range(len(path.anchor.further)):
            between = replace(path.anchor, further=path.anchor.further[:count])
            nodes = anchor_nodes(graph, between, seed[None])
            nodes = nodes[nodes >= 0]
            yield Credit(between.table, nodes, np.full(len(nodes), total))
        if path.down:
            steps = _follow(graph, path, anchors, seed)
            shares = sum(
                weight * _shares(point_in_time, feature, steps, seed[CUTOFF], unit)
                for feature, weight in weighed
            )
            for step in steps:
                yield Credit(step.table, step.nodes, np.asarray(shares))
        if path.anchor.latest:
            children, stand_ins = _stand_ins(graph, path.anchor, seed)
            is_latest = children == children.max(initial=0)
            yield Credit(path.anchor.latest.child, children, total * is_latest)
            for stand_in in stand_ins[:, None]:
                for step in [_Step(path.anchor.table, stand_in), *_follow(graph, path, stand_in, seed)]:
                    yield Credit(step.table, step.nodes, np.zeros(len(step.nodes)))


def rows_counted(graph: Graph, entity: str, seed: Array) -> Iterator[Credit]:
    """The seed's own children, which a network counts even where it does not read them."""
    for link in graph.schema.links:
        if link.parent == entity:
            nodes = _children(graph, link, seed[None])[0]
            yield Credit(link.child, nodes, np.zeros(len(nodes)))


def spanned(starts: Array, ends: Array) -> Array:
    """The positions in each of the ranges, one after another."""
    sizes = ends - starts
    positions: Array = np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes)
    return positions


def _stand_ins(graph: Graph, anchor: Anchor, seed: Array) -> tuple[Array, Array]:
    """The children, and the last few of their parents, one of which takes over if the latest is removed."""
    assert anchor.latest and anchor.parent
    children = _children(graph, anchor.latest, seed[None])[0]
    parents, first_seen = np.unique(graph.edges[anchor.parent].parents[children[::-1]], return_index=True)
    parents = parents[np.argsort(first_seen)[:_STAND_INS]]
    return children, parents[_visible(graph, anchor.table, parents, seed)]


def _follow(graph: Graph, path: Path, anchors: Array, seed: Array) -> list[_Step]:
    """The steps from the anchors to each of the latest events, oldest first."""
    steps: list[_Step] = []
    nodes = anchors
    reach = LINKED if path.anchor.parent else seed[REACH]
    for link in path.down:
        visits = np.tile(seed, (len(nodes), 1))
        visits[:, NODE] = nodes
        visits[:, REACH] = reach
        nodes, parent_ids = _children(graph, link, visits)
        steps = [_Step(step.table, step.nodes[parent_ids]) for step in steps]
        steps.append(_Step(link.child, nodes))
        if link not in graph.schema[link.child].time_from:
            reach = LINKED
    if path.up:
        parents = graph.edges[path.up].parents[nodes]
        steps.append(_Step(path.up.parent, parents))
        is_visible = _visible(graph, path.up.parent, parents, seed)
        steps = [_Step(step.table, step.nodes[is_visible]) for step in steps]
    return steps


def _children(graph: Graph, link: Link, visits: Array) -> tuple[Array, Array]:
    """The latest visible children of the visits, and the position of each one's parent among them."""
    starts, ends = child_ranges(graph, link, visits).T
    starts = np.maximum(starts, ends - _MOST_EVENTS)
    children = graph.edges[link].children[spanned(starts, ends)]
    kept = np.argsort(children)[-_MOST_EVENTS:]
    return children[kept], np.repeat(np.arange(len(visits)), ends - starts)[kept]


def _visible(graph: Graph, table: str, nodes: Array, seed: Array) -> Array:
    seen: Array = nodes >= 0
    seen[seen] = graph.nodes[table].times[nodes[seen]] < seed[CUTOFF]
    return seen


def _shares(point_in_time: Snapshot, feature: Feature, steps: list[_Step], cutoff: int, unit: int) -> Array:
    """How a feature's effect divides among the events: within its window, and most to unusual values."""
    graph = graph_of(point_in_time)
    window = WINDOWS[feature.window]
    column = feature.measure.column
    child, events = steps[len(feature.path.down) - 1]
    weights = np.ones(len(events))
    if window.rows == TIED:
        times = graph.nodes[child].times[events]
        weights *= times == times[-1:]
    elif window.rows:
        weights[: -window.rows] = 0
    elif window.horizons:
        weights *= graph.nodes[child].times[events] >= cutoff - round(window.horizons * unit)
    table, nodes = steps[-1]
    if column and weights.any() and point_in_time.schema[table].types[column].kind != "text":
        cells = point_in_time.frames[table][column].gather(graph.nodes[table].rows[nodes])
        values = np.nan_to_num(measured(cells, feature.measure)).astype(np.float64)
        distances = np.abs(values - values.mean())
        weights *= 1 + distances / (distances.mean() or 1)
    shares: Array = weights / (weights.sum() or 1)
    return shares
