"""The temporal neighbour sampler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from reldl.data.schema import Schema
from reldl.features.graph.context import child_ranges
from reldl.features.graph.graph import Graph, Nodes, Relation, relations_into
from reldl.features.graph.walk import (
    ALONE,
    LINKED,
    OWN,
    distinct,
    packed,
    pick_children,
    pick_parents,
    unpacked,
)
from reldl.utils.jit import Array

Strategy = Literal["recent", "uniform"]
Hop = dict[str, list[Relation]]
"""The tables that gather messages in one step, each with its relations."""
_Indices = TypeVar("_Indices")


def plan_hops(schema: Schema, entity: str, depth: int) -> list[Hop]:
    """The tables and relations within reach, from the entity outwards. Each hop includes the one before."""
    hops, tables = [], [entity]
    for _ in range(depth):
        hops.append({table: relations_into(schema, table) for table in tables})
        tables = tables_of(hops[-1])
    return hops


def tables_of(hop: Hop) -> list[str]:
    """The tables whose rows a hop reads."""
    return list(dict.fromkeys([*hop, *(relation.source for into in hop.values() for relation in into)]))


def seed_visits(table: Nodes, rows: Array, cutoffs: Array, own: Array | bool = False) -> Array:
    """The visits of snapshot rows at cutoffs. One not yet visible gets the blank node past the last.

    `own` marks the rows that are scored as of their own time, and so see themselves.
    """
    nodes = table.of_row[rows]
    visible = own | (table.times[nodes] < cutoffs)
    reach = np.where(visible, np.where(own, OWN, LINKED), ALONE)
    return np.column_stack([np.where(visible, nodes, len(table)), cutoffs, reach]).astype(np.int64)


@dataclass(frozen=True)
class Block(Generic[_Indices]):
    """The edges that one layer works on."""

    targets: dict[str, int]
    """How many of each table's visits, counted from its first, gather messages."""
    edges: dict[Relation, tuple[_Indices, _Indices]]
    """`(offsets, sources)`: target `i` hears the visits `sources[offsets[i]:offsets[i + 1]]`."""


@dataclass(frozen=True)
class Sample:
    visits: dict[str, Array]
    blocks: list[Block[Array]]
    """From the seeds outwards; layers run in the opposite order."""
    seeds: Array
    """Each seed's place among the entity table's visits."""


class Sampler:
    """Finds what each seed may see: rows from strictly before its cutoff, at every hop.

    A visit's neighbours in a block depend on that visit and the block's fan-out alone, so sharing
    visits between seeds never changes a score.
    """

    def __init__(
        self,
        graph: Graph,
        entity: str,
        neighbors: Sequence[int],
        strategy: Strategy = "recent",
        seed: int = 0,
    ) -> None:
        self.graph, self.entity, self.neighbors = graph, entity, neighbors
        self.hops = plan_hops(graph.schema, entity, len(neighbors))
        self._seed = seed if strategy == "uniform" else -1

    def sample(self, seeds: Array) -> Sample:
        asked, cutoffs = packed(seeds)
        first, places = distinct(asked)
        codes, blocks = {self.entity: first}, []
        visits = {self.entity: unpacked(first, cutoffs)}
        for hop, k in zip(self.hops, self.neighbors, strict=True):
            targets, edges = {table: len(codes[table]) for table in hop}, {}
            picked: dict[str, dict[Relation, tuple[Array, Array]]] = {table: {} for table in tables_of(hop)}
            for table, into in hop.items():
                for relation in into:
                    picked[relation.source][relation] = self._pick(relation, visits[table], codes[table], k)
            for table, along in picked.items():
                known = codes.get(table, first[:0])
                codes[table], sources = distinct(np.concatenate([known, *(x for _, x in along.values())]))
                visits[table], start = unpacked(codes[table], cutoffs), len(known)
                for relation, (offsets, found) in along.items():
                    edges[relation] = offsets, sources[start : start + len(found)]
                    start += len(found)
            blocks.append(Block(targets, edges))
        return Sample(visits, blocks, places)

    def _pick(self, relation: Relation, visits: Array, codes: Array, k: int) -> tuple[Array, Array]:
        link, source = relation.link, self.graph.nodes[relation.source]
        edges = self.graph.edges[link]
        if not relation.from_children:
            return pick_parents(visits, codes, edges.parents, source.times)
        ranges = child_ranges(self.graph, link, visits)
        inherits = link in self.graph.schema[link.child].time_from
        return pick_children(
            visits, codes, ranges, inherits, edges.children, source.fingerprints, k, self._seed
        )
