"""The graph as users hold it, and its export to PyG."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.linking.linker import Linker
from reldl.task.audit.point_in_time import to_point_in_time
from reldl.task.audit.review import Review, review
from reldl.task.labels import Task
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.entities import as_frame, cutoffs_in, key_columns_in, rows_of
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label
from reldl.task.labels.task import task_on
from reldl.utils.errors import Error, unknown
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, Duration, Moment, to_instant

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

    from reldl.data.reader import Reader
    from reldl.features.graph.sampler import Strategy
    from reldl.features.pyg.loader import GraphLoader
    from reldl.utils.validation import check_count
from reldl.utils.jit import Array


class DatabaseGraph:
    """A database as a graph: one node type a table, and one edge type for each direction of each link."""

    def __init__(self, db: "Reader") -> None:
        self._db, self._snapshot = db, db.snapshot()
        self._prepared: dict[Task, tuple[Task, Snapshot, Labels, Snapshot]] = {}

    @property
    def num_nodes(self) -> dict[str, int]:
        """Counts by table."""
        return {table.name: self._snapshot.frames[table.name].height for table in self._snapshot.schema}

    @property
    def num_edges(self) -> dict[tuple[str, str, str], int]:
        """Counts by (child table, link, parent table). Each edge also has its reverse."""
        snapshot = self._snapshot
        return {
            (x.child, x.name, x.parent): int((snapshot.parents(x) >= 0).sum()) for x in snapshot.schema.links
        }

    def to_pyg(self, until: Moment | None = None) -> "HeteroData":
        """Export every row and link, with column statistics fitted on the rows from before `until`.

        Node `i` is the table's row `i`. Each node type has `tf`, a TensorFrame, and its `col_stats`;
        a timed one also has `time`, in microseconds since 1970. A row is visible at a cutoff if its
        time is strictly less. Edge types are `(child, link, parent)` and `(parent, "rev_" + link, child)`.
        Columns and links that the audit leaves out, or that are `known_at` a later time, are not exported.
        Edges that the schema declares with `shared` or `nearest` come as further node types.
        """
        import torch
        from torch_geometric.data import HeteroData

        from reldl.features.encoding.tables import TableEncoding
        from reldl.features.graph.graph import Relation
        from reldl.features.pyg.loader import col_stats, edge_type

        check_process()
        limit = NEVER if until is None else to_instant(until, "`until`")
        audited, data = _audited(self._snapshot, review(self._snapshot), Duration()), HeteroData()
        snapshot = Linker.fit(audited, limit).link(self._snapshot, audited, None)
        late = audited.frames.keys() - self._snapshot.frames.keys()
        for name in (x for x in snapshot.schema.tables if x not in late):
            encoding, height = TableEncoding.fit(snapshot, name, limit), snapshot.frames[name].height
            nodes = data.get_node_store(name)
            nodes.num_nodes = height
            nodes.tf = encoding.encode(snapshot.frames[name], np.arange(height))
            nodes.col_stats = col_stats(encoding)
            if snapshot.schema[name].is_timed:
                nodes.time = torch.tensor(snapshot.times(name))
            for link in snapshot.schema[name].links:
                parents = snapshot.parents(link)
                edges = torch.from_numpy(np.stack([np.flatnonzero(parents >= 0), parents[parents >= 0]]))
                data[edge_type(Relation(link, True))].edge_index = edges
                data[edge_type(Relation(link, False))].edge_index = edges.flip(0)
        return data

    def loader(
        self,
        task: Task,
        examples: object = "train",
        *,
        neighbors: Sequence[int] = (16, 8),
        batch_size: int = 256,
        shuffle: bool = False,
        until: Moment | None = None,
        strategy: "Strategy" = "recent",
        seed: int = 0,
    ) -> "GraphLoader":
        """Mini-batches of `HeteroData` for a PyG model of your own, under the time rules and audit of `fit`.

        Each node type has `tf`, `n_id` (its row), `batch` (its seed) and, if timed, `age` in days. The seeds
        are the entity's first `batch_size` nodes; that type also has their `input_id`, `seed_time` and `y`.

        Args:
            task: Gives the entity, the labels, and what must be hidden.
            examples: "train", "val" or "test"; or, to score, a frame of key column(s) and `cutoff`.
            neighbors: For each hop, the most children that a row gathers over each link.
            batch_size: How many seeds a batch has.
            shuffle: Whether each pass takes the seeds in a new order.
            until: Statistics are fitted on the rows before this. By default, those that training sees.
            strategy: Which children to take: the most "recent", or a "uniform" draw.
            seed: For shuffling and drawing.
        """
        from reldl.features.graph.build import graph_of
        from reldl.features.graph.sampler import Sampler, Strategy, seed_visits
        from reldl.features.pyg.loader import GraphLoader

        _check_sizes(neighbors, batch_size, seed)
        if strategy not in get_args(Strategy):
            raise unknown("strategy", strategy, get_args(Strategy))
        task, source, labels, snapshot = self._prepare(task)
        if isinstance(examples, str):
            rows, per_seed = _split(labels, examples)
        else:
            rows, per_seed = _unlabelled(source, task, examples)
        graph, own = graph_of(snapshot), task.per_row & (source.times(task.entity)[rows] != NEVER)
        seeds = seed_visits(graph.nodes[task.entity], rows, task.inputs_end(per_seed["seed_time"]), own)
        return GraphLoader(
            snapshot,
            Sampler(graph, task.entity, neighbors, strategy, seed),
            seeds,
            per_seed,
            labels.classes,
            task.trained_until(labels) if until is None else to_instant(until, "`until`"),
            batch_size,
            np.random.default_rng(seed) if shuffle else None,
        )

    def __repr__(self) -> str:
        nodes, edges = self.num_nodes, self.num_edges
        return (
            f"<graph of {sum(nodes.values()):,} rows in {len(nodes)} tables, "
            f"{sum(edges.values()):,} edges in {len(edges)} links>"
        )

    def _prepare(self, given: Task) -> tuple[Task, Snapshot, Labels, Snapshot]:
        """The rows as stored, the labels, and the rows as a model may see them. A task's loaders share these."""
        task = task_on(self._db, given)
        if given not in self._prepared:
            source = task.snapshot(self._db)
            labels = label(task, source)
            if not len(labels.of("train")):
                raise Error(
                    "The task has no training labels, which the audit and the statistics need. Add some."
                )
            audited = _audited(source, review(source, task, labels), task.horizon)
            linker = Linker.fit(audited, task.trained_until(labels))
            self._prepared[given] = task, source, labels, linker.link(source, audited, task)
        return self._prepared[given]


def _audited(snapshot: Snapshot, decided: Review, horizon: Duration) -> Snapshot:
    return to_point_in_time(snapshot.under(decided.apply(snapshot.schema)), decided.outcomes, horizon)


def _split(labels: Labels, split: str) -> tuple["Array", dict[str, "Array"]]:
    """The split's rows, and what goes with each."""
    if labels.kind == "ranking":
        raise Error(
            "A ranking's labels are lists, which make no `y`. Give `examples` as a frame of keys and `cutoff`."
        )
    places = labels.of(split)
    if not len(places):
        raise unknown("split", split, labels.splits.unique(maintain_order=True))
    y = labels.targets[places].astype(np.int64 if labels.kind == "multiclass" else np.float32)
    weight = {} if labels.weights is None else {"weight": labels.weights[places].astype(np.float32)}
    return labels.rows[places], {"seed_time": labels.cutoffs[places], "y": y, **weight}


def _unlabelled(snapshot: Snapshot, task: Task, examples: object) -> tuple["Array", dict[str, "Array"]]:
    frame, what = as_frame(examples), "`examples`"
    if frame is None or not (task.per_row or "cutoff" in frame.columns):
        raise Error(
            f"{what} must be the name of a split, or a frame with the key of {task.entity!r} and `cutoff`."
        )
    keys = key_columns_in(frame, snapshot.schema, task.entity, what)
    rows = rows_of(snapshot, task.entity, keys, f"{what} holds")
    return rows, {
        "seed_time": own_cutoffs(snapshot, task.entity)[rows] if task.per_row else cutoffs_in(frame, what)
    }


def _check_sizes(neighbors: Sequence[int], batch_size: int, seed: int) -> None:
    if not isinstance(neighbors, Sequence) or not neighbors:
        raise Error(f"`neighbors` is {neighbors!r}. Give one count for each hop, such as [16, 8].")
    for hop, count in enumerate(neighbors):
        check_count(f"neighbors[{hop}]", count, least=1)
    check_count("batch_size", batch_size, least=1)
    check_count("seed", seed)
