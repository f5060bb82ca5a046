"""The graph as users hold it, and its export to PyG."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, get_args

import numpy as np

from reldl.data.reader import Reader
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.features.graph.sampler import Sampler, Strategy
from reldl.features.pipeline import FeaturePipeline
from reldl.task.audit.review import review
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.entities import as_frame, cutoffs_in, key_columns_in, rows_of
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label
from reldl.task.task import Task, task_on
from reldl.utils.errors import Error, unknown
from reldl.utils.jit import Array
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, Moment, to_instant
from reldl.utils.validation import check_count

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

    from reldl.features.pyg.loader import GraphLoader


class _PreparedTask(NamedTuple):
    """What the loaders of one task share."""

    pipeline: FeaturePipeline
    source: Snapshot
    """The rows before the audit."""
    labels: Labels


class _Examples(NamedTuple):
    rows: Array
    cutoffs: Array
    targets: dict[str, Array]
    """By their names in a batch: `y` and `weight`, where there are any."""


class DatabaseGraph:
    """A database as a graph: one node type a table, and one edge type for each direction of each link.

    `Database.graph` returns one. Use it to train a PyTorch Geometric model of your own.

    Examples:
        >>> graph = db.graph()
        >>> graph.num_nodes["customers"]
        300
        >>> ("orders", "customer_id", "customers") in graph.num_edges
        True
    """

    def __init__(self, db: Reader) -> None:
        self._db = db
        self._snapshot = db.snapshot()
        self._prepared: dict[Task, _PreparedTask] = {}

    @property
    def num_nodes(self) -> dict[str, int]:
        """Counts by table."""
        return {table.name: self._snapshot.frames[table.name].height for table in self._snapshot.schema}

    @property
    def num_edges(self) -> dict[tuple[str, str, str], int]:
        """Counts by (child table, link, parent table). Each edge also has its reverse."""
        return {
            (link.child, link.name, link.parent): int((self._snapshot.parents(link) >= 0).sum())
            for link in self._snapshot.schema.links
        }

    def to_pyg(self, until: Moment | None = None) -> "HeteroData":
        """Export every row and link, with column statistics fitted on the rows from before `until`.

        Node `i` is the table's row `i`. Each node type has `tf`, a TensorFrame, and its `col_stats`;
        a timed one also has `time`, in microseconds since 1970. A row is visible at a cutoff if its
        time is strictly less. Edge types are `(child, link, parent)` and `(parent, "rev_" + link, child)`.
        Columns and links that the audit leaves out, or that are `known_at` a later time, are not exported.
        Edges that the schema declares with `shared` or `nearest` come as further node types.

        Args:
            until: Statistics and built edges are fitted on the rows before this. By default, on all.

        Returns:
            The whole graph as PyG's `HeteroData`.

        Examples:
            >>> data = db.graph().to_pyg(until="2023-09-01")
            >>> data["customers"].num_nodes
            300
            >>> ("customers", "rev_customer_id", "orders") in data.edge_types
            True
        """
        from reldl.features.pyg.whole_graph import to_hetero_data

        check_process()
        limit = NEVER if until is None else to_instant(until, "`until`")
        source = self._snapshot
        pipeline = FeaturePipeline.after_audit(source, review(source))
        audited = pipeline.restrict(source)
        late_tables = pipeline.point_in_time_schema.tables.keys() - source.frames.keys()
        point_in_time = pipeline.fit_edges(audited, limit).point_in_time(audited)
        tables = [name for name in point_in_time.schema.tables if name not in late_tables]
        return to_hetero_data(point_in_time, tables, limit)

    def loader(
        self,
        task: Task,
        examples: object = "train",
        *,
        neighbors: Sequence[int] = (16, 8),
        batch_size: int = 256,
        shuffle: bool = False,
        until: Moment | None = None,
        strategy: Strategy = "recent",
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

        Returns:
            A `GraphLoader`, which can be iterated over any number of times.

        Examples:
            >>> loader = db.graph().loader(task, "train", neighbors=[8, 4], batch_size=32)
            >>> batch = next(iter(loader))
            >>> batch["customers"].y.shape
            torch.Size([32])
        """
        from reldl.features.pyg.loader import GraphLoader

        _check_sizes(neighbors, batch_size, seed)
        if strategy not in get_args(Strategy):
            raise unknown("strategy", strategy, get_args(Strategy))
        pipeline, source, labels = self._prepare(task)
        if isinstance(examples, str):
            rows, cutoffs, targets = _split(labels, examples)
        else:
            rows, cutoffs, targets = _unlabelled(source, pipeline, examples)
        inputs = pipeline.transform(pipeline.restrict(source), rows, cutoffs)
        return GraphLoader(
            inputs.point_in_time,
            Sampler(graph_of(inputs.point_in_time), pipeline.task.entity, neighbors, strategy, seed),
            inputs.seeds,
            per_seed={"seed_time": cutoffs, **targets},
            classes=labels.classes,
            until=pipeline.task.trained_until(labels) if until is None else to_instant(until, "`until`"),
            batch_size=batch_size,
            shuffler=np.random.default_rng(seed) if shuffle else None,
        )

    def __repr__(self) -> str:
        nodes = self.num_nodes
        edges = self.num_edges
        return (
            f"<graph of {sum(nodes.values()):,} rows in {len(nodes)} tables, "
            f"{sum(edges.values()):,} edges in {len(edges)} links>"
        )

    def _prepare(self, given: Task) -> _PreparedTask:
        task = task_on(self._db, given)
        if given not in self._prepared:
            source = task.snapshot(self._db)
            labels = label(task, source)
            if not len(labels.of("train")):
                raise Error(
                    "The task has no training labels, which the audit and the statistics need. Add some."
                )
            pipeline = FeaturePipeline.after_audit(source, review(source, task, labels), task)
            pipeline = pipeline.fit_edges(pipeline.restrict(source), task.trained_until(labels))
            self._prepared[given] = _PreparedTask(pipeline, source, labels)
        return self._prepared[given]


def _split(labels: Labels, split: str) -> _Examples:
    if labels.task_kind.has_target:
        raise Error(
            "A ranking's labels are lists, which make no `y`. Give `examples` as a frame of keys and `cutoff`."
        )
    indices = labels.of(split)
    if not len(indices):
        raise unknown("split", split, labels.splits.unique(maintain_order=True))
    is_class_index = np.issubdtype(labels.targets.dtype, np.integer)
    targets = {"y": labels.targets[indices].astype(np.int64 if is_class_index else np.float32)}
    if labels.weights is not None:
        targets["weight"] = labels.weights[indices].astype(np.float32)
    return _Examples(labels.rows[indices], labels.cutoffs[indices], targets)


def _unlabelled(source: Snapshot, pipeline: FeaturePipeline, examples: object) -> _Examples:
    task = pipeline.task
    frame = as_frame(examples)
    if frame is None or not (task.per_row or "cutoff" in frame.columns):
        raise Error(
            f"`examples` must be the name of a split, or a frame with the key of {task.entity!r} and `cutoff`."
        )
    keys = key_columns_in(frame, source.schema, task.entity, "`examples`")
    rows = rows_of(source, task.entity, keys, "`examples` holds")
    cutoffs = own_cutoffs(source, task.entity)[rows] if task.per_row else cutoffs_in(frame, "`examples`")
    return _Examples(rows, cutoffs, {})


def _check_sizes(neighbors: Sequence[int], batch_size: int, seed: int) -> None:
    if not isinstance(neighbors, Sequence) or not neighbors:
        raise Error(f"`neighbors` is {neighbors!r}. Give one count for each hop, such as [16, 8].")
    for hop, count in enumerate(neighbors):
        check_count(f"neighbors[{hop}]", count, least=1)
    check_count("batch_size", batch_size, least=1)
    check_count("seed", seed)
