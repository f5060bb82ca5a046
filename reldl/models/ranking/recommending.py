"""From seeds to their best items."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reldl.data.snapshot.snapshot import Snapshot
from reldl.models.ranking.history import SLATE, InteractionHistory, Scope, pairs_in
from reldl.models.ranking.slates import OWN, POPULAR, RETRIEVED, blocks
from reldl.models.ranking.towers import Retriever, Towers
from reldl.models.scoring.scorer import Parts, Scorer
from reldl.utils.jit import Array

LISTED = np.dtype([("item", np.int64), ("score", np.float64)])
"""A place in a list. An empty one has the item -1 and the score 0."""

_AT_ONCE = 512


@dataclass(frozen=True)
class Rankers(Parts):
    """Beside a network, the trees judge only the pairs that have met, since they read no item's columns."""

    scope: Scope

    def outputs(
        self, snapshot: Snapshot, seeds: Array, summaries: Array
    ) -> tuple[Tensor | None, Tensor | None]:
        network = self.gnn.outputs(snapshot, seeds, summaries) if self.gnn else None
        if not self.gbdt:
            return network, None
        history, filled = InteractionHistory(snapshot, self.scope), seeds[:, SLATE] >= 0
        trees = torch.zeros(len(seeds), 1, filled.shape[1]) if network is None else network.clone()
        for start in range(0, len(seeds), _AT_ONCE):
            table, met = tree_inputs(history, seeds[start : start + _AT_ONCE])
            whose, slots = np.nonzero(filled[start : start + _AT_ONCE])
            if (judged := met | (network is None)).any():
                trees[start + whose[judged], 0, slots[judged]] = self.gbdt.outputs(table[judged])[:, 0]
        return network, trees


def tree_inputs(history: InteractionHistory, seeds: Array) -> tuple[Array, Array]:
    """The features of the slates' pairs and of their items, and whether each pair has met before."""
    pairs, met = history.of_pairs(seeds)
    return np.hstack([pairs, history.of_items(*pairs_in(seeds))]), met


def recommend(scorer: Scorer, snapshot: Snapshot, seeds: Array, k: int) -> dict[str, Array]:
    """`[seeds, k]` lists, by the "model" and, if it has both, by its "network" and its "trees"."""
    parts = scorer.parts
    assert isinstance(parts, Rankers)
    history = InteractionHistory(snapshot, parts.scope)
    retriever = Retriever(parts.gnn, snapshot) if isinstance(parts.gnn, Towers) else None
    names = ["model", "network", "trees"] if parts.gnn and parts.gbdt else ["model"]
    found = {name: empty_lists(len(seeds), k) for name in names}
    for part, block in blocks(history, seeds):
        places = block.with_popular(block.own(max(OWN, k)), max(POPULAR, k))
        if retriever:
            places = retriever(block, places, max(RETRIEVED, k))
        items = block.nodes(places)
        outputs = parts.outputs(
            snapshot, np.hstack([block.seeds, items]), np.zeros((len(part), 0), np.float32)
        )
        for name, logits in zip(names, (scorer.blend(*outputs), *outputs), strict=False):
            assert logits is not None
            scores = scorer.objective.predictions(logits).numpy() * (items >= 0)
            order = np.lexsort([places, -scores, items < 0])[:, :k]
            found[name]["item"][part] = np.take_along_axis(items, order, 1)
            found[name]["score"][part] = np.take_along_axis(scores, order, 1)
    return found


def baselines(history: InteractionHistory, seeds: Array, k: int) -> dict[str, Array]:
    """The most popular items of the last horizon; and each seed's most frequent, filled up with those."""
    names = ["popularity"] + ["own_history"] * (history.scope.is_personal and history.scope.repeats)
    found = {name: empty_lists(len(seeds), k) for name in names}
    for part, block in blocks(history, seeds):
        for name in names:
            places = block.with_popular(block.frequent(k * (name == "own_history")), k)
            places = np.take_along_axis(places, np.argsort(places < 0, kind="stable")[:, :k], 1)
            found[name]["item"][part], found[name]["score"][part] = block.nodes(places), places >= 0
    return found


def empty_lists(count: int, k: int) -> Array:
    return np.full((count, k), np.array((-1, 0.0), LISTED))
