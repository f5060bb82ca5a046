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
_MOST_METAPATHS = 8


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
        """Model files name a metapath by this text, so it must not change."""
        steps = [f"{link.child} by {link.name}" for link in reversed(self.to_entity or ())] or [self.table]
        return " > ".join([*steps, *(f"{link.parent} via {link.name}" for link in self.to_target)])


def metapaths_between(schema: Schema, entity: str, target: str) -> list[Metapath]:
    """The shortest first. There is always one, if only the items' own arrival."""
    personal = []
    for table in schema:
        for to_entity in _chains(schema, table.name, entity):
            for to_target in _chains(schema, table.name, target):
                # Two chains that start with the same link are an event of the parent, not of this table.
                if to_entity[:1] != to_target[:1]:
                    personal.append(Metapath(table.name, to_entity, to_target))
    general = [Metapath(link.child, None, (link,)) for link in schema.links if link.parent == target]
    metapaths = personal or general or [Metapath(target, None, ())]
    return sorted(metapaths, key=lambda metapath: (len(metapath.links), str(metapath)))[:_MOST_METAPATHS]


def _chains(schema: Schema, start: str, end: str, most: int = _LONGEST_CHAIN) -> Iterator[tuple[Link, ...]]:
    """Every way from one table to another through at most `most` parents."""
    if start == end:
        yield ()
    if most:
        for link in schema[start].links:
            for rest in _chains(schema, link.parent, end, most - 1):
                yield link, *rest


class Interactions:
    """A metapath's events, by entity and by item. One is visible once its rows are, and its item exists.

    Attributes:
        by_entity: The events of each entity node, oldest first.
        items: The item of each of those.
        by_item: The events of each item node, oldest first.
        repeats: A running total over `by_item` of the events whose entity had met the item before.
        quick_repeats: Likewise, of those that came within a horizon of the time before.
        prints: Likewise, of the fingerprints of the events' rows.
        sorted_times: The times of all events.
    """

    def __init__(self, snapshot: Snapshot, metapath: Metapath, entity: str, target: str, unit: int) -> None:
        make = partial(_events, snapshot, metapath, entity, target, unit)
        arrays = snapshot.memoize_arrays(("ranking events", metapath), make, unit)
        entity_starts, entity_times, item_starts, item_times, *others = arrays
        self.by_entity = EventIndex(entity_starts, entity_times)
        self.by_item = EventIndex(item_starts, item_times)
        self.items, self.sorted_times, self.repeats, self.quick_repeats, self.prints = others

    def before(self, owners: Array, limits: Array) -> tuple[Array, Array, Array]:
        """Every event of these entity nodes before their limits: whose it is, its item and its time."""
        query_ids, events = self.by_entity.before(owners, limits)
        return query_ids, self.items[events], self.by_entity.times[events]


def births(snapshot: Snapshot, target: str) -> Array:
    """The instant after which each node of the target exists."""
    rows = graph_of(snapshot).nodes[target].rows
    return snapshot.memoize_arrays(("births", target), lambda: [(snapshot.exists_from(target)[rows],)])[0]


def _events(snapshot: Snapshot, metapath: Metapath, entity: str, target: str, unit: int) -> Chunks:
    """The arrays of `Interactions`, in the order in which it unpacks them."""
    graph = graph_of(snapshot)
    owners, times = _follow(graph, metapath.to_entity or (), graph.nodes[metapath.table].times)
    items, times = _follow(graph, metapath.to_target, times)
    columns = {
        "owner": owners if metapath.to_entity is not None else np.full(len(owners), -1),
        "item": items,
        "time": np.maximum(times, at_parents(births(snapshot, target), items, NEVER, NEVER)),
        "content": at_parents(graph.nodes[target].fingerprints, items, 0, 0),
        "print": graph.nodes[metapath.table].fingerprints,
    }
    time = pl.col("time")
    events = pl.DataFrame(columns).filter(time != NEVER)
    by_entity = events.filter(pl.col("owner") >= 0).sort("owner", "time", "content")
    by_item = events.sort("item", "owner", "time")
    pair = by_item.select(pl.struct("item", "owner").rle_id()).to_series()
    earlier = pl.when(pair == pair.shift()).then(time.shift()).otherwise(NEVER)
    # Rows of one occasion share the time of the occasion before, which is NEVER for the first.
    earlier = pl.when(earlier != time).then(earlier).forward_fill()
    by_item = by_item.with_columns(repeat=earlier < time, quick=(earlier < time) & (earlier + unit > time))
    by_item = by_item.sort("item", "time")
    yield (
        # One more, for the blank node of an entity that is not yet visible.
        _running_total(np.bincount(by_entity["owner"], minlength=len(graph.nodes[entity]) + 1)),
        by_entity["time"].to_numpy(),
        _running_total(np.bincount(by_item["item"], minlength=len(graph.nodes[target]))),
        by_item["time"].to_numpy(),
        by_entity["item"].to_numpy().astype(np.int32),
        events["time"].sort().to_numpy(),
        _running_total(by_item["repeat"].cast(pl.Int64).to_numpy()),
        _running_total(by_item["quick"].cast(pl.Int64).to_numpy()),
        _running_total(by_item["print"].to_numpy()),
    )


def _follow(graph: Graph, links: tuple[Link, ...], times: Array) -> tuple[Array, Array]:
    """Where the links lead from each node, and the latest time on the way."""
    nodes = np.arange(len(times))
    for link in links:
        nodes = at_parents(graph.edges[link].parents, nodes, -1, -1)
        times = np.maximum(times, at_parents(graph.nodes[link.parent].times, nodes, NEVER, NEVER))
    return nodes, times


def _running_total(values: Array) -> Array:
    return np.concatenate([np.zeros(1, values.dtype), values.cumsum()])
