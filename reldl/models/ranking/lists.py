"""The lists of items that a ranking predicts, and those of its baselines."""

import numpy as np

from reldl.models.ranking.candidates import blocks
from reldl.models.ranking.history import InteractionHistory
from reldl.utils.jit import Array

LISTED = np.dtype([("item", np.int64), ("score", np.float64)])
"""A place in a list. An empty one has the item -1 and the score 0."""


def empty_lists(count: int, k: int) -> Array:
    return np.full((count, k), np.array((-1, 0.0), LISTED))


def baseline_lists(history: InteractionHistory, seeds: Array, k: int) -> dict[str, Array]:
    """The most popular items of the last horizon; and each seed's most frequent, filled up with those."""
    own_items = {"popularity": 0}
    if history.spec.is_personal and history.spec.repeats:
        own_items["own_history"] = k
    lists = {name: empty_lists(len(seeds), k) for name in own_items}
    for indices, block in blocks(history, seeds):
        for name, count in own_items.items():
            positions = block.with_popular(block.frequent(count), k)
            filled_first = np.argsort(positions < 0, kind="stable")[:, :k]
            positions = np.take_along_axis(positions, filled_first, 1)
            lists[name]["item"][indices] = block.nodes(positions)
            lists[name]["score"][indices] = positions >= 0
    return lists
