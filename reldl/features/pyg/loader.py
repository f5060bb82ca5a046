"""Mini-batches for a PyG model of the user's own."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_frame import stype
from torch_geometric.data import HeteroData

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.tables import TableEncoding
from reldl.features.graph.graph import Relation, relations_into
from reldl.features.graph.sampler import Sample, Sampler, tables_of
from reldl.features.graph.visits import Visits
from reldl.features.graph.walk import distinct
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

    Examples:
        >>> loader = db.graph().loader(task, "val", batch_size=16)
        >>> for batch in loader:
        ...     seeds = batch["customers"]
        ...     assert len(seeds.y) == seeds.batch_size <= 16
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
        self._sampler = sampler
        self._seeds = seeds
        self._per_seed = per_seed
        self._batch_size = batch_size
        self._shuffler = shuffler
        tables = tables_of(sampler.hops[-1])
        self._relations = []
        for table in tables:
            into = relations_into(snapshot.schema, table)
            self._relations += [relation for relation in into if relation.source in tables]

        encodings = {table: TableEncoding.fit(snapshot, table, until) for table in tables}
        self._rows = {}
        self._times = {}
        self._frames = {}
        for table, encoding in encodings.items():
            # After each table's nodes comes a blank one, for entities that are not yet visible.
            nodes = sampler.graph.nodes[table]
            self._rows[table] = np.append(nodes.rows, len(nodes))
            self._frames[table] = encoding.encode(snapshot.frames[table], self._rows[table])
            if snapshot.schema[table].is_timed:
                self._times[table] = np.append(nodes.times, NEVER)
        self.col_stats = {table: col_stats(encoding) for table, encoding in encodings.items()}
        self.col_names_dict: dict[str, dict[stype, list[str]]] = {
            table: frame.col_names_dict for table, frame in self._frames.items()
        }
        self.classes = classes

    def metadata(self) -> tuple[list[str], list[EdgeType]]:
        """The node types and edge types that every batch has, in this order, even where some are empty.

        Returns:
            The two lists, as PyG's `to_hetero` and `HGTConv` take them.

        Examples:
            >>> node_types, edge_types = db.graph().loader(task).metadata()
            >>> node_types[0]
            'customers'
        """
        return list(self._frames), [edge_type(relation) for relation in self._relations]

    def __len__(self) -> int:
        return math.ceil(len(self._seeds) / self._batch_size)

    def __iter__(self) -> Iterator[HeteroData]:
        count = len(self._seeds)
        order = self._shuffler.permutation(count) if self._shuffler else np.arange(count)
        for start in range(0, count, self._batch_size):
            yield self._batch(order[start : start + self._batch_size])

    def _batch(self, indices: Array) -> HeteroData:
        entity = self._sampler.entity
        sample = self._sampler.sample(self._seeds[indices])
        members, edges = _unroll(sample, entity)
        data = HeteroData()
        for table, frame in self._frames.items():
            visits = Visits.of(sample.visits[table][members[table].visit_ids])
            is_blank = visits.nodes == len(frame) - 1
            store = data.get_node_store(table)
            store.num_nodes = len(visits.nodes)
            store.tf = frame[torch.tensor(visits.nodes)]
            store.batch = torch.tensor(members[table].seed_ids)
            store.n_id = torch.tensor(
                np.where(is_blank, -1, self._rows[table][visits.nodes]), dtype=torch.int64
            )
            if table in self._times:
                # A row that is scored as of its own date counts from the day's start, so would be negative.
                ages = np.where(is_blank, 0, visits.cutoffs - self._times[table][visits.nodes]).clip(min=0)
                store.age = torch.tensor(ages / DAY, dtype=torch.float32)
        no_edges = np.empty((2, 0), np.int64)
        for relation in self._relations:
            data[edge_type(relation)].edge_index = torch.tensor(edges.get(relation, no_edges))
        per_seed = {name: torch.tensor(values[indices]) for name, values in self._per_seed.items()}
        data.get_node_store(entity).update(
            {"batch_size": len(indices), "input_id": torch.tensor(indices), **per_seed}
        )
        return data


def col_stats(encoding: TableEncoding) -> dict[str, Any]:
    return {column: stats for group in encoding.stats.values() for column, stats in group.items()}


class _Members(NamedTuple):
    """One table's nodes in a batch. Each is a visit of the sample, in the subgraph of one seed."""

    seed_ids: Array
    visit_ids: Array

    def codes(self) -> Array:
        """Each as one integer."""
        codes: Array = self.seed_ids.astype(np.int64) << 32 | self.visit_ids
        return codes


def _unroll(sample: Sample, entity: str) -> tuple[dict[str, _Members], dict[Relation, Array]]:
    """Each table's members, and each relation's `[2, edges]` index into them.

    A sample's seeds share visits, and it has other edges for each layer. PyG's models run every layer on the
    same edges, and merging them would let a row's neighbours depend on the other seeds of its batch.
    So each seed gets its own members, which gather neighbours once, in the hop after they are found.
    """
    members = dict.fromkeys(sample.visits, _Members(np.empty(0, np.int64), np.empty(0, np.int64)))
    members[entity] = _Members(np.arange(len(sample.seeds)), sample.seeds)
    gathered = dict.fromkeys(members, 0)
    edges = defaultdict(list)
    for block in sample.blocks:
        reached = {table: len(known.seed_ids) for table, known in members.items()}
        for relation, (offsets, sources) in block.edges.items():
            targets = np.arange(gathered[relation.target], reached[relation.target])
            seed_ids = members[relation.target].seed_ids[targets]
            visit_ids = members[relation.target].visit_ids[targets]
            counts = offsets[visit_ids + 1] - offsets[visit_ids]
            picks = np.arange(counts.sum()) + np.repeat(offsets[visit_ids] + counts - counts.cumsum(), counts)
            neighbours = _Members(np.repeat(seed_ids, counts), sources[picks])

            known = members[relation.source].codes()
            codes, member_ids = distinct(np.concatenate([known, neighbours.codes()]))
            members[relation.source] = _Members(*np.divmod(codes, 2**32))
            edges[relation].append(np.stack([member_ids[len(known) :], np.repeat(targets, counts)]))
        gathered = reached
    return members, {relation: np.hstack(parts) for relation, parts in edges.items()}
