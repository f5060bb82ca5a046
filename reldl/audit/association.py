"""How much one column says about another."""

import numpy as np
from scipy.stats import rankdata

from reldl.graph.kernel import Array

FEWEST_ROWS = 30
"""Below this, only exact matches count as evidence."""


def group_numbers(numbers: Array) -> Array:
    """Codes from 1 for ranges of about equal size, where a frequent value has its own; 0 for NaN."""
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = np.unique(known)
    if len(edges) > (count := _most_groups(len(numbers))):
        edges = np.unique(known[np.linspace(0, len(known) - 1, count + 1).astype(int)])
    frequent = np.searchsorted(known, edges, "right") - np.searchsorted(known, edges) > 1
    codes = np.searchsorted(edges[:-1], numbers) + np.searchsorted(edges[frequent], numbers, "right")
    return np.where(np.isnan(numbers), 0, codes + 1)


def group_values(values: Array, missing: Array) -> Array:
    """Codes from 2 for the most frequent values, 1 for all others and 0 for missing ones."""
    _, inverse, counts = np.unique(values[~missing], return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    codes = np.zeros(len(values), np.int64)
    codes[~missing] = np.where((rank < 2 * _most_groups(len(values))) & (counts > 1), rank + 2, 1)[inverse]
    return codes


def _most_groups(rows: int) -> int:
    return min(max(rows // 20, 4), 128)


def explained(target: Array, groups: Array) -> float:
    """The share of the target's variance that the groups explain, less what as many would by chance.

    The target is `[rows]` or `[rows, parts]`.
    """
    sizes = np.bincount(groups)
    spare = len(target) - np.count_nonzero(sizes)
    if spare < 2:
        return 0.0
    parts = target.reshape(len(target), -1).astype(float)
    parts = parts - parts.mean(0)
    total = np.square(parts).sum()
    if total < 1e-12:
        return 0.0
    between = sum((np.bincount(groups, part) ** 2 / sizes.clip(1)).sum() for part in parts.T)
    return float(1 - (1 - between / total) * (len(target) - 1) / spare)


def indicators(groups: Array, most: int = 16) -> Array:
    """`[rows, groups]` flags for the largest groups."""
    largest = np.argsort(-np.bincount(groups), kind="stable")[:most]
    flags: Array = groups[:, None] == largest
    return flags


def ranks(values: Array) -> Array:
    """Each column's ranks, centred and of unit length, so that a dot product is Spearman's correlation."""
    centred = rankdata(values, axis=0) - (len(values) + 1) / 2
    scaled: Array = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return scaled
