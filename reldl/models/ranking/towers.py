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
from reldl.models.ranking.history import SLATE, InteractionHistory, Scope, pairs_in
from reldl.models.ranking.network import Items, RankingNetwork, SlateBatch
from reldl.models.ranking.slates import CandidateBlock, best
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.loader import Loader
from reldl.nn.config import GNN
from reldl.utils.jit import Array
from reldl.utils.processes import torch_state

_LATEST = 48
_ITEMS_AT_ONCE = 2**14


@dataclass(frozen=True, kw_only=True)
class RankingFrame(NetworkContext):
    scope: Scope


class SlateLoader(Loader):
    """Adds to each batch the items of its seeds' slates, and those of their latest events."""

    def __init__(
        self, plain: Loader, frames: dict[str, TensorFrame], history: InteractionHistory, merge: bool
    ) -> None:
        super().__init__(plain.sampler, frames, plain.unit, plain.device, merge)
        self._history, self._target = history, history.scope.target

    def batch(self, seeds: Array, summaries: Array) -> SlateBatch:
        pairs, met = self._history.of_pairs(seeds)
        latest = self._latest(seeds)
        known = latest < len(self._history.nodes)
        return SlateBatch(
            **vars(super().batch(seeds[:, : SLATE.start].copy(), summaries)),
            latest=self._table(self._target, _visits(latest.ravel(), np.zeros(latest.size, int), ALONE)),
            latest_shares=self._tensor((known / known.sum(2, keepdims=True).clip(1)).astype(np.float32)),
            filled=self._tensor(seeds[:, SLATE] >= 0),
            items=self.items(*pairs_in(seeds)),
            met=self._tensor(np.flatnonzero(met)),
            pairs=self._tensor(pairs[met]),
        )

    def items(self, nodes: Array, cutoffs: Array) -> Items:
        rows = self._table(self._target, _visits(nodes, cutoffs, LINKED))
        return Items(rows, self._tensor(self._history.of_items(nodes, cutoffs)))

    def _latest(self, seeds: Array) -> Array:
        """`[seeds, routes, events]`, filled up with the blank node."""
        found = np.full((len(seeds), len(self._history.events), _LATEST), len(self._history.nodes))
        for i, events in enumerate(self._history.events):
            places = events.by_entity.ends(seeds[:, NODE], seeds[:, CUTOFF])[:, None] - 1 - np.arange(_LATEST)
            known = places >= events.by_entity.starts[seeds[:, NODE], None]
            found[:, i][known] = events.items[places[known]]
        return found


class Towers(FittedGNN):
    frame: RankingFrame
    network: RankingNetwork

    def __post_init__(self) -> None:
        super().__post_init__()
        stats = {table: encoding.stats for table, encoding in self.encodings.items()}
        self.network = RankingNetwork(self.frame.schema, self.frame.scope, stats, self.config)
        self.network.to(self.frame.device)

    @classmethod
    def untrained(
        cls, frame: NetworkContext, config: GNN, snapshot: Snapshot, until: int, summaries: Array
    ) -> Self:
        assert isinstance(frame, RankingFrame)
        encodings = FittedGNN.untrained(frame, config, snapshot, until, summaries).encodings
        if (target := frame.scope.target) not in encodings:
            encodings[target] = TableEncoding.fit(snapshot, target, until, config.text)
        return cls(frame, config, encodings, [])

    def loader(self, snapshot: Snapshot, graph: Graph | None = None) -> SlateLoader:
        plain, history = super().loader(snapshot, graph), InteractionHistory(snapshot, self.frame.scope)
        return SlateLoader(plain, self._encoded[snapshot], history, self.config.is_heavy)


class Retriever:
    """Finds the items whose vectors best match a seed's. It keeps those of one cutoff at a time."""

    def __init__(self, towers: Towers, snapshot: Snapshot) -> None:
        self._network, self._loader = towers.network.eval(), towers.loader(snapshot)
        self._vectors: dict[int, Tensor] = {}

    @torch_state.held()
    @torch.no_grad()
    def __call__(self, block: CandidateBlock, chosen: Array, count: int) -> Array:
        """`chosen`, and then the best of the other items."""
        if (cutoff := int(block.seeds[0, CUTOFF])) not in self._vectors:
            self._vectors.clear()
            parts = np.split(block.catalogue, range(_ITEMS_AT_ONCE, len(block.catalogue), _ITEMS_AT_ONCE))
            self._vectors[cutoff] = torch.cat([self._item_vectors(x, cutoff) for x in parts])
        batch = self._loader.batch(block.seeds, np.zeros((len(block.seeds), 0), np.float32))
        entities, items = self._network.entity_tower(batch), self._vectors[cutoff]
        return np.hstack([chosen, best(lambda rows: entities[rows] @ items.T, block.taken(chosen), count)])

    def _item_vectors(self, nodes: Array, cutoff: int) -> Tensor:
        return self._network.item_tower(self._loader.items(nodes, np.full(len(nodes), cutoff)))[1]


def _visits(nodes: Array, cutoffs: Array, reach: int) -> Array:
    return np.column_stack([nodes, cutoffs, np.full(len(nodes), reach)]).astype(np.int64)
