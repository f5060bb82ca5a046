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
    hops = []
    tables = [entity]
    for _ in range(depth):
        hops.append({table: relations_into(schema, table) for table in tables})
        tables = tables_of(hops[-1])
    return hops


def tables_of(hop: Hop) -> list[str]:
    """The tables whose rows a hop reads."""
    sources = [relation.source for relations in hop.values() for relation in relations]
    return list(dict.fromkeys([*hop, *sources]))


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
    """`(offsets, sources)`: target `i` gets messages from the visits `sources[offsets[i]:offsets[i + 1]]`."""


@dataclass(frozen=True)
class Sample:
    """The subgraph around a batch of seeds."""

    visits: dict[str, Array]
    """By table, `[visits, 3]`. `Visits.of` names the columns."""
    blocks: list[Block[Array]]
    """From the seeds outwards; layers run in the opposite order."""
    seeds: Array
    """Each seed's index among the entity table's visits."""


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
        self.graph = graph
        self.entity = entity
        self.neighbors = neighbors
        self.hops = plan_hops(graph.schema, entity, len(neighbors))
        self._seed = seed if strategy == "uniform" else -1

    def sample(self, seeds: Array) -> Sample:
        seed_codes, cutoffs = packed(seeds)
        distinct_seeds, seed_indices = distinct(seed_codes)
        codes = {self.entity: distinct_seeds}
        visits = {self.entity: unpacked(distinct_seeds, cutoffs)}
        blocks = []
        for hop, k in zip(self.hops, self.neighbors, strict=True):
            targets = {table: len(codes[table]) for table in hop}
            picked: dict[str, dict[Relation, tuple[Array, Array]]] = {table: {} for table in tables_of(hop)}
            for table, relations in hop.items():
                for relation in relations:
                    picked[relation.source][relation] = self._pick(relation, visits[table], codes[table], k)

            # Each table's new visits go after those that it has, which keep their indices.
            edges = {}
            for table, by_relation in picked.items():
                known = codes.get(table, distinct_seeds[:0])
                new = [neighbours for _, neighbours in by_relation.values()]
                codes[table], indices = distinct(np.concatenate([known, *new]))
                visits[table] = unpacked(codes[table], cutoffs)
                start = len(known)
                for relation, (offsets, neighbours) in by_relation.items():
                    edges[relation] = offsets, indices[start : start + len(neighbours)]
                    start += len(neighbours)
            blocks.append(Block(targets, edges))
        return Sample(visits, blocks, seed_indices)

    def _pick(self, relation: Relation, visits: Array, codes: Array, k: int) -> tuple[Array, Array]:
        """The neighbours of each visit along the relation, as segment offsets and codes."""
        link = relation.link
        source = self.graph.nodes[relation.source]
        edges = self.graph.edges[link]
        if not relation.from_children:
            return pick_parents(visits, codes, edges.parents, source.times)
        ranges = child_ranges(self.graph, link, visits)
        inherits = link in self.graph.schema[link.child].time_from
        return pick_children(
            visits, codes, ranges, inherits, edges.children, source.fingerprints, k, self._seed
        )
