"""Mini-batches for a PyG model of the user's own."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch_frame import stype
from torch_geometric.data import HeteroData

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.tables import TableEncoding
from reldl.features.graph.graph import Relation, relations_into
from reldl.features.graph.sampler import Sample, Sampler, tables_of
from reldl.features.graph.walk import CUTOFF, NODE, distinct
from reldl.utils.jit import Array
from reldl.utils.times import DAY, NEVER

EdgeType = tuple[str, str, str]


def edge_type(relation: Relation) -> EdgeType:
    name = relation.link.name
    return relation.source, name if relation.from_children else f"rev_{name}", relation.target


class GraphLoader:
    """Yields `HeteroData` batches, in which each seed has a subgraph of its own. See `DatabaseGraph.loader`.

    Attributes:
        col_stats: By table and column, the statistics that pytorch-frame's encoders take.
        col_names_dict: By table and type, the columns of its TensorFrame.
        classes: What the class numbers of a multiclass `y`, or the columns of a multilabel one, stand for.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        sampler: Sampler,
        seeds: Array,
        per_seed: Mapping[str, Array],
        classes: list[Any],
        until: int,
        batch_size: int,
        shuffler: np.random.Generator | None,
    ) -> None:
        self._sampler, self._seeds, self._per_seed = sampler, seeds, per_seed
        self._batch_size, self._shuffler = batch_size, shuffler
        tables, nodes = tables_of(sampler.hops[-1]), sampler.graph.nodes
        self._relations = [
            x for t in tables for x in relations_into(snapshot.schema, t) if x.source in tables
        ]
        encodings = {table: TableEncoding.fit(snapshot, table, until) for table in tables}
        # After each table's nodes comes a blank one, for entities that are not yet visible.
        self._rows = {table: np.append(nodes[table].rows, len(nodes[table])) for table in tables}
        self._times = {x: np.append(nodes[x].times, NEVER) for x in tables if snapshot.schema[x].is_timed}
        self._frames = {x: encodings[x].encode(snapshot.frames[x], self._rows[x]) for x in tables}
        self.col_stats = {table: col_stats(encoding) for table, encoding in encodings.items()}
        self.col_names_dict: dict[str, dict[stype, list[str]]] = {
            table: frame.col_names_dict for table, frame in self._frames.items()
        }
        self.classes = classes

    def metadata(self) -> tuple[list[str], list[EdgeType]]:
        """The node types and edge types that every batch has, in this order, even where some are empty."""
        return list(self._frames), [edge_type(relation) for relation in self._relations]

    def __len__(self) -> int:
        return math.ceil(len(self._seeds) / self._batch_size)

    def __iter__(self) -> Iterator[HeteroData]:
        count = len(self._seeds)
        order = self._shuffler.permutation(count) if self._shuffler else np.arange(count)
        for start in range(0, count, self._batch_size):
            yield self._batch(order[start : start + self._batch_size])

    def _batch(self, places: Array) -> HeteroData:
        entity, data = self._sampler.entity, HeteroData()
        sample = self._sampler.sample(self._seeds[places])
        members, edges = _unroll(sample, entity)
        for table, frame in self._frames.items():
            owners, visits = members[table][:, 0], sample.visits[table][members[table][:, 1]]
            nodes, store = visits[:, NODE], data.get_node_store(table)
            blank = nodes == len(frame) - 1
            store.num_nodes = len(nodes)
            store.tf = frame[torch.tensor(nodes)]
            store.batch = torch.tensor(owners)
            store.n_id = torch.tensor(np.where(blank, -1, self._rows[table][nodes]), dtype=torch.int64)
            if table in self._times:
                # A row that is scored as of its own date counts from the day's start, so would be negative.
                ages = np.where(blank, 0, visits[:, CUTOFF] - self._times[table][nodes]).clip(min=0)
                store.age = torch.tensor(ages / DAY, dtype=torch.float32)
        for relation in self._relations:
            data[edge_type(relation)].edge_index = torch.tensor(
                edges.get(relation, np.empty((2, 0), np.int64))
            )
        per_seed = {name: torch.tensor(values[places]) for name, values in self._per_seed.items()}
        data.get_node_store(entity).update(
            {"batch_size": len(places), "input_id": torch.tensor(places), **per_seed}
        )
        return data


def col_stats(encoding: TableEncoding) -> dict[str, Any]:
    return {column: stats for group in encoding.stats.values() for column, stats in group.items()}


def _unroll(sample: Sample, entity: str) -> tuple[dict[str, Array], dict[Relation, Array]]:
    """Each table's members, as rows of (seed, visit), and each relation's `[2, edges]` index into them.

    A sample's seeds share visits, and it has other edges for each layer. PyG's models run every layer on the
    same edges, and merging them would let a row's neighbours depend on the other seeds of its batch.
    So each seed gets its own members, which gather neighbours once, in the hop after they are found.
    """
    members = {table: np.empty((0, 2), np.int64) for table in sample.visits}
    members[entity] = np.column_stack([np.arange(len(sample.seeds)), sample.seeds])
    done, edges = dict.fromkeys(members, 0), defaultdict(list)
    for block in sample.blocks:
        found = {table: len(x) for table, x in members.items()}
        for relation, (offsets, sources) in block.edges.items():
            fresh = np.arange(done[relation.target], found[relation.target])
            seeds, visits = members[relation.target][fresh].T
            counts = offsets[visits + 1] - offsets[visits]
            picks = np.arange(counts.sum()) + np.repeat(offsets[visits] + counts - counts.cumsum(), counts)
            known, heard = (
                members[relation.source],
                np.column_stack([np.repeat(seeds, counts), sources[picks]]),
            )
            codes, places = distinct(np.concatenate([known, heard]) @ [2**32, 1])
            members[relation.source] = np.column_stack(np.divmod(codes, 2**32))
            edges[relation].append(np.stack([places[len(known) :], np.repeat(fresh, counts)]))
        done = found
    return members, {relation: np.hstack(parts) for relation, parts in edges.items()}
