"""A ranking network with all that it needs to read a snapshot."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch_frame import TensorFrame

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.tables import TableEncoding
from reldl.features.graph.graph import Graph
from reldl.features.graph.walk import ALONE, CUTOFF, LINKED, NODE
from reldl.models.ranking.candidates import CandidateBlock, best_untaken
from reldl.models.ranking.history import CANDIDATES, VISIT, InteractionHistory, RankingSpec, candidates_in
from reldl.models.ranking.network import CandidateBatch, Items, RankingNetwork
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.loader import Loader
from reldl.nn.config import GNN
from reldl.utils.jit import Array
from reldl.utils.processes import torch_state

_LATEST = 48
"""An entity's taste comes from the items of so many of its latest events."""
_ITEMS_AT_ONCE = 2**14


@dataclass(frozen=True, kw_only=True)
class RankingContext(NetworkContext):
    """What every network of one ranking model has in common."""

    spec: RankingSpec

    @classmethod
    def of(cls, plain: NetworkContext, spec: RankingSpec) -> Self:
        return cls(**vars(plain), spec=spec)


class CandidateLoader(Loader):
    """Adds to each batch its seeds' candidates, and the items of their latest events."""

    def __init__(
        self, plain: Loader, frames: dict[str, TensorFrame], history: InteractionHistory, merge: bool
    ) -> None:
        super().__init__(plain.sampler, frames, plain.unit, plain.device, merge)
        self._history = history
        self._target = history.spec.target

    def batch(self, seeds: Array, features: Array) -> CandidateBatch:
        pairs, met = self._history.of_pairs(seeds)
        latest = self._latest(seeds)
        known = latest < len(self._history.nodes)
        entities = super().batch(seeds[:, VISIT].copy(), features)
        return CandidateBatch(
            **vars(entities),
            latest=self._table(self._target, _visits(latest.ravel(), np.zeros(latest.size, int), ALONE)),
            latest_shares=self._tensor((known / known.sum(2, keepdims=True).clip(1)).astype(np.float32)),
            filled=self._tensor(seeds[:, CANDIDATES] >= 0),
            items=self.items(*candidates_in(seeds)),
            met=self._tensor(np.flatnonzero(met)),
            pairs=self._tensor(pairs[met]),
        )

    def items(self, nodes: Array, cutoffs: Array) -> Items:
        rows = self._table(self._target, _visits(nodes, cutoffs, LINKED))
        return Items(rows, self._tensor(self._history.of_items(nodes, cutoffs)))

    def _latest(self, seeds: Array) -> Array:
        """`[seeds, metapaths, events]`: the items of the latest events, filled up with the blank node."""
        history = self._history
        latest = np.full((len(seeds), len(history.events), _LATEST), len(history.nodes))
        for metapath, events in enumerate(history.events):
            starts = events.by_entity.starts[seeds[:, NODE]]
            ends = events.by_entity.ends(seeds[:, NODE], seeds[:, CUTOFF])
            indices = ends[:, None] - 1 - np.arange(_LATEST)
            known = indices >= starts[:, None]
            latest[:, metapath][known] = events.items[indices[known]]
        return latest


class Towers(FittedGNN):
    """A fitted network whose seeds end with candidate items, and whose outputs have one logit for each."""

    context: RankingContext
    network: RankingNetwork

    def __post_init__(self) -> None:
        super().__post_init__()
        stats = {table: encoding.stats for table, encoding in self.encodings.items()}
        self.network = RankingNetwork(self.context.schema, self.context.spec, stats, self.config)
        self.network.to(self.context.device)

    @classmethod
    def untrained(
        cls, context: NetworkContext, config: GNN, snapshot: Snapshot, until: int, features: Array
    ) -> Self:
        assert isinstance(context, RankingContext)
        encodings = FittedGNN.untrained(context, config, snapshot, until, features).encodings
        target = context.spec.target
        if target not in encodings:
            encodings[target] = TableEncoding.fit(snapshot, target, until, config.text)
        return cls(context, config, encodings, [])

    def loader(self, snapshot: Snapshot, graph: Graph | None = None) -> CandidateLoader:
        plain = super().loader(snapshot, graph)
        history = InteractionHistory(snapshot, self.context.spec)
        return CandidateLoader(plain, self._encoded[snapshot], history, self.config.is_heavy)


class Retriever:
    """Finds the items whose vectors best match a seed's. It keeps those of one cutoff at a time."""

    def __init__(self, towers: Towers, snapshot: Snapshot) -> None:
        self._network = towers.network.eval()
        self._loader = towers.loader(snapshot)
        self._vectors: dict[int, Tensor] = {}

    @torch_state.held()
    @torch.no_grad()
    def __call__(self, block: CandidateBlock, chosen: Array, count: int) -> Array:
        """`chosen`, and then the best of the other items."""
        items = self._catalogue_vectors(block)
        batch = self._loader.batch(block.seeds, np.zeros((len(block.seeds), 0), np.float32))
        entities = self._network.entity_tower(batch)
        retrieved = best_untaken(lambda rows: entities[rows] @ items.T, block.taken(chosen), count)
        return np.hstack([chosen, retrieved])

    def _catalogue_vectors(self, block: CandidateBlock) -> Tensor:
        cutoff = int(block.seeds[0, CUTOFF])
        if cutoff not in self._vectors:
            self._vectors.clear()
            chunks = []
            for start in range(0, len(block.catalogue), _ITEMS_AT_ONCE):
                nodes = block.catalogue[start : start + _ITEMS_AT_ONCE]
                _, vectors = self._network.item_tower(self._loader.items(nodes, np.full(len(nodes), cutoff)))
                chunks.append(vectors)
            self._vectors[cutoff] = torch.cat(chunks)
        return self._vectors[cutoff]


def _visits(nodes: Array, cutoffs: Array, reach: int) -> Array:
    return np.column_stack([nodes, cutoffs, np.full(len(nodes), reach)]).astype(np.int64)
