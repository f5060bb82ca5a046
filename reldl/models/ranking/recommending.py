"""Lists of items, the features of pairs, and the lists of the baselines."""

import numpy as np

from reldl.models.ranking.history import InteractionHistory, pairs_in
from reldl.models.ranking.slates import blocks
from reldl.utils.jit import Array

LISTED = np.dtype([("item", np.int64), ("score", np.float64)])
"""A place in a list. An empty one has the item -1 and the score 0."""


def pair_features(history: InteractionHistory, seeds: Array) -> tuple[Array, Array]:
    """The features of the slates' pairs and of their items, and whether each pair has met before."""
    pairs, met = history.of_pairs(seeds)
    return np.hstack([pairs, history.of_items(*pairs_in(seeds))]), met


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
