"""The ways in which rows tie an entity to an item, and the events along them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema
from reldl.data.snapshot.arrays import Chunks
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.event_index import EventIndex
from reldl.features.graph.build import graph_of
from reldl.features.graph.graph import Graph
from reldl.utils.jit import Array
from reldl.utils.times import NEVER

_LONGEST_CHAIN = 3
_MOST_ROUTES = 8


@dataclass(frozen=True)
class Metapath:
    """Each row of `table` is an event. From it, one chain of parents leads to an entity and one to an item."""

    table: str
    to_entity: tuple[Link, ...] | None
    """None if the events belong to no entity, and tell only how popular an item is."""
    to_target: tuple[Link, ...]

    @property
    def links(self) -> tuple[Link, ...]:
        return *(self.to_entity or ()), *self.to_target

    @property
    def tables(self) -> set[str]:
        return {self.table, *(link.parent for link in self.links)}

    def __str__(self) -> str:
        steps = [f"{link.child} by {link.name}" for link in reversed(self.to_entity or ())] or [self.table]
        return " > ".join([*steps, *(f"{link.parent} via {link.name}" for link in self.to_target)])


def routes_between(schema: Schema, entity: str, target: str) -> list[Metapath]:
    """The shortest first. There is always one, if only the items' own arrival."""
    personal = [
        Metapath(table.name, ours, theirs)
        for table in schema
        for ours in _chains(schema, table.name, entity)
        for theirs in _chains(schema, table.name, target)
        if ours[:1] != theirs[:1]
    ]
    general = [Metapath(link.child, None, (link,)) for link in schema.links if link.parent == target]
    routes = personal or general or [Metapath(target, None, ())]
    return sorted(routes, key=lambda x: (len(x.links), str(x)))[:_MOST_ROUTES]


def _chains(schema: Schema, start: str, end: str, most: int = _LONGEST_CHAIN) -> Iterator[tuple[Link, ...]]:
    if start == end:
        yield ()
    for link in schema[start].links if most else ():
        yield from ((link, *rest) for rest in _chains(schema, link.parent, end, most - 1))


class Interactions:
    """A route's events, by entity and by item. One is visible once its rows are, and its item exists."""

    def __init__(self, snapshot: Snapshot, route: Metapath, entity: str, target: str, unit: int) -> None:
        make = partial(_events, snapshot, route, entity, target, unit)
        kept = snapshot.memoize_arrays(("ranking events", route), make, unit)
        self.by_entity, self.by_item = EventIndex(*kept[:2]), EventIndex(*kept[2:4])
        self.items, self.sorted_times = kept[4:6]
        # Running totals over `by_item`. A quick repeat comes within `unit` of the time before.
        self.repeats, self.quick_repeats, self.prints = kept[6:]

    def before(self, owners: Array, limits: Array) -> tuple[Array, Array, Array]:
        """Every event of these entity nodes before their limits: whose it is, its item and its time."""
        query_ids, events = self.by_entity.before(owners, limits)
        return query_ids, self.items[events], self.by_entity.times[events]


def births(snapshot: Snapshot, target: str) -> Array:
    """The instant after which each node of the target exists."""
    rows = graph_of(snapshot).nodes[target].rows
    return snapshot.memoize_arrays(("births", target), lambda: [(snapshot.exists_from(target)[rows],)])[0]


def _events(snapshot: Snapshot, route: Metapath, entity: str, target: str, unit: int) -> Chunks:
    graph = graph_of(snapshot)
    owners, times = _follow(graph, route.to_entity or (), graph.nodes[route.table].times)
    items, times = _follow(graph, route.to_target, times)
    columns = {
        "owner": owners if route.to_entity is not None else np.full(len(owners), -1),
        "item": items,
        "time": np.maximum(times, at_parents(births(snapshot, target), items, NEVER, NEVER)),
        "content": at_parents(graph.nodes[target].fingerprints, items, 0, 0),
        "print": graph.nodes[route.table].fingerprints,
    }
    time = pl.col("time")
    events = pl.DataFrame(columns).filter(time != NEVER)
    ours = events.filter(pl.col("owner") >= 0).sort("owner", "time", "content")
    theirs = events.sort("item", "owner", "time")
    pair = theirs.select(pl.struct("item", "owner").rle_id()).to_series()
    earlier = pl.when(pair == pair.shift()).then(time.shift()).otherwise(NEVER)
    # Rows of one occasion share the time of the occasion before, which is NEVER for the first.
    earlier = pl.when(earlier != time).then(earlier).forward_fill()
    theirs = theirs.with_columns(repeat=earlier < time, quick=(earlier < time) & (earlier + unit > time))
    theirs = theirs.sort("item", "time")
    yield (
        # One more, for the blank node of an entity that is not yet visible.
        _running(np.bincount(ours["owner"], minlength=len(graph.nodes[entity]) + 1)),
        ours["time"].to_numpy(),
        _running(np.bincount(theirs["item"], minlength=len(graph.nodes[target]))),
        theirs["time"].to_numpy(),
        ours["item"].to_numpy().astype(np.int32),
        events["time"].sort().to_numpy(),
        *(_running(theirs[x].cast(pl.Int64).to_numpy()) for x in ("repeat", "quick")),
        _running(theirs["print"].to_numpy()),
    )


def _follow(graph: Graph, links: tuple[Link, ...], times: Array) -> tuple[Array, Array]:
    """Where the links lead from each node, and the latest time on the way."""
    nodes = np.arange(len(times))
    for link in links:
        nodes = at_parents(graph.edges[link].parents, nodes, -1, -1)
        times = np.maximum(times, at_parents(graph.nodes[link.parent].times, nodes, NEVER, NEVER))
    return nodes, times


def _running(values: Array) -> Array:
    return np.concatenate([np.zeros(1, values.dtype), values.cumsum()])
