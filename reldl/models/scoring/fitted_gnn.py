"""A network with all that it needs to read a snapshot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch_frame import TensorFrame

from reldl.data.schema import Schema
from reldl.data.snapshot.arrays import Chunks
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.columns import Number
from reldl.features.encoding.embedders import embedder_for
from reldl.features.encoding.tables import TableEncoding
from reldl.features.graph.build import graph_of
from reldl.features.graph.graph import Graph
from reldl.features.graph.sampler import Sampler, plan_hops, tables_of
from reldl.features.linking.candidates import identities
from reldl.models.training.devices import check_reachable, repeatable
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import TrainingData
from reldl.models.training.loader import Loader, resident
from reldl.models.training.loop import outputs_for
from reldl.models.training.retrieval import AttachStamps, AttendToExamples, window_ends
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.nn.own import Own
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.processes import torch_state
from reldl.utils.threads import run_all

_SCALED_AT_ONCE = 4096


@dataclass(frozen=True)
class NetworkContext:
    """What every network of one model has in common."""

    schema: Schema
    """That of the point-in-time tables."""
    entity: str
    outputs: int
    unit: int
    """The scale of ages."""
    seed: int
    device: torch.device


@dataclass
class FittedGNN:
    """A `Network`, with the statistics that turn a snapshot's tables and aggregates into its inputs.

    `untrained` fits those statistics and draws the first weights. `loader` then makes batches for the
    training loop, and `outputs` scores seeds. A file holds `to_dict` and the network's `state_dict`.

    Every `snapshot` here must be one that `FeaturePipeline.point_in_time` returned.
    """

    context: NetworkContext
    config: GNN
    encodings: dict[str, TableEncoding]
    scales: list[Number]
    """One for each feature that the network reads: the first so many."""
    network: Network = field(init=False)

    def __post_init__(self) -> None:
        context = self.context
        stats = {table: encoding.stats for table, encoding in self.encodings.items()}
        self.network = Network(
            context.schema, context.entity, stats, len(self.scales), self.config, context.outputs
        )
        self.network.to(context.device)
        self._encoded: WeakKeyDictionary[Snapshot, dict[str, TensorFrame]] = WeakKeyDictionary()

    @classmethod
    def untrained(
        cls, context: NetworkContext, config: GNN, snapshot: Snapshot, until: int, features: Array
    ) -> Self:
        """Fit the statistics of the tables within reach on their rows before `until`, and of the features."""
        config.check_tables([table.name for table in context.schema])
        tables = tables_of(plan_hops(context.schema, context.entity, len(config.neighbors))[-1])
        version = until, config.text == "hashed" or embedder_for(config.text)
        encodings = {}
        for table in tables:
            fit = partial(TableEncoding.fit, snapshot, table, until, config.text)
            encodings[table] = snapshot.memoize(("encoding", table), fit, version)
        scales = [Number.fit(pl.Series(column)) for column in features[:, : config.aggregates].T]
        return cls(context, config, encodings, scales)

    def loader(self, snapshot: Snapshot, graph: Graph | None = None) -> Loader:
        """A loader over a snapshot, which is encoded once. A `graph` may link the same nodes otherwise."""
        graph = graph or graph_of(snapshot)
        context = self.context
        check_reachable(context.device.type)
        if snapshot not in self._encoded:
            self._encode_tables(snapshot)
        sampler = Sampler(graph, context.entity, self.config.neighbors, self.config.sampling, context.seed)
        hooks = [AttachStamps(_contents(snapshot, context.entity))] if self.config.across else []
        return Loader(
            sampler, self._encoded[snapshot], context.unit, context.device, self.config.is_heavy, hooks
        )

    def with_own_hooks(
        self, data: TrainingData, snapshot: Snapshot, label_lag: Callable[[], int]
    ) -> TrainingData:
        """Add the training hooks that the settings call for.

        `label_lag` gives how long beyond the horizon a label may take to be known.
        """
        if not self.config.across:
            return data
        times = graph_of(snapshot).nodes[self.context.entity].times
        # The scale of ages is the horizon, if the task has one.
        hidden_until = window_ends(data.examples.seeds, times, self.context.unit, label_lag())
        return data.with_hook(
            AttendToExamples(data.objective, data.examples, hidden_until, self.context.seed)
        )

    @torch_state.held()  # A text model needs this lock, which must be taken before the snapshot's.
    def _encode_tables(self, snapshot: Snapshot) -> None:
        if snapshot in self._encoded:  # Another thread was first.
            return
        frames = {}
        for table, encoding in self.encodings.items():
            arrays = snapshot.memoize_arrays(
                ("encoded", table), partial(_encode, snapshot, table, encoding), encoding
            )
            frames[table] = encoding.assemble(arrays, snapshot.frames[table].height + 1)
        self._encoded[snapshot] = resident(frames, self.context.device)

    def scaled(self, features: Array) -> Array:
        """The features that the network reads, as normal scores."""
        scaled = np.empty((len(features), len(self.scales)), np.float32)
        if not self.scales:
            return scaled

        def fill(start: int) -> None:
            rows = slice(start, start + _SCALED_AT_ONCE)
            columns = features[rows, : len(self.scales)].T.astype(np.float64, order="C")
            scores = [scale.normal_scores(column) for scale, column in zip(self.scales, columns, strict=True)]
            scaled[rows] = np.array(scores).T

        starts = range(0, len(scaled), _SCALED_AT_ONCE)
        # A single slice is not worth a thread.
        size = len(scaled) if len(starts) > 1 else 0
        run_all((partial(fill, start) for start in starts), size)
        return scaled

    def prepared(self, examples: Examples) -> Examples:
        """The examples, with their features as the network reads them."""
        return replace(examples, features=self.scaled(examples.features))

    def outputs(self, snapshot: Snapshot, seeds: Array, features: Array) -> Tensor:
        """`[seeds, outputs]`, from unscaled features."""
        return outputs_for(self.network, self.loader(snapshot), seeds, self.scaled(features))

    def to_dict(self) -> dict[str, Any]:
        """Everything but the weights, as JSON values."""
        return {
            "config": self.config.to_dict(),
            "encodings": {table: encoding.to_dict() for table, encoding in self.encodings.items()},
            "scales": [scale.to_dict() for scale in self.scales],
        }

    @classmethod
    def from_dict(
        cls, stored: Mapping[str, Any], weights: Mapping[str, Tensor], context: NetworkContext, own: Own
    ) -> Self:
        # New layers draw weights, which must leave the caller's random numbers alone.
        with repeatable(context.seed, torch.device("cpu")):
            config = GNN.from_dict(stored["config"], own)
            encodings = {
                table: TableEncoding.from_dict(stats, context.schema.inputs(table), config.text)
                for table, stats in stored["encodings"].items()
            }
            scales = [Number.from_dict(scale) for scale in stored["scales"]]
            gnn = cls(context, config, encodings, scales)
        try:
            gnn.network.load_state_dict(weights)
        except RuntimeError as error:
            culprits = " or ".join(f"`{option}`" for option in config.own if option != "text") or "network"
            raise Error(
                f"The {culprits} does not fit the model's weights. Pass the one that it was fitted with. "
                f"{' '.join(str(error).split()):.400}"
            ) from None
        return gnn


def _contents(snapshot: Snapshot, table: str) -> Array:
    """Hashes of the nodes' own inputs, and then one for the blank row. Fingerprints would change with links."""
    rows = graph_of(snapshot).nodes[table].rows
    return snapshot.memoize(
        ("contents", table), lambda: np.append(identities(snapshot, table)[rows], np.uint64(0))
    )


def _encode(snapshot: Snapshot, table: str, encoding: TableEncoding) -> Chunks:
    """The table's nodes in order, and then its blank row."""
    nodes = graph_of(snapshot).nodes[table]
    return encoding.parts(snapshot.frames[table], np.append(nodes.rows, np.int32(len(nodes))))
