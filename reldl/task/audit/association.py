"""How much one column says about another."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from reldl.utils.jit import Array

FEWEST_ROWS = 30
"""Below this, only exact matches count as evidence."""


def group_numbers(numbers: Array) -> Array:
    """Ascending codes from 1 for ranges of about equal size, where a frequent value has its own; 0 for NaN."""
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = known[np.diff(known, prepend=-np.inf) > 0]
    if len(edges) > (count := _most_groups(len(numbers))):
        edges = np.unique(known[np.linspace(0, len(known) - 1, count + 1).astype(int)])
    frequent = np.searchsorted(known, edges, "right") - np.searchsorted(known, edges) > 1
    codes = np.searchsorted(edges[:-1], numbers) + np.searchsorted(edges[frequent], numbers, "right")
    return np.where(np.isnan(numbers), 0, codes + 1)


def group_values(values: Array, missing: Array) -> Array:
    """Codes from 2 for the most frequent values, in that order; 1 for all others and 0 for missing ones."""
    _, inverse, counts = np.unique(values[~missing], return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    codes = np.zeros(len(values), np.int64)
    codes[~missing] = np.where((rank < 2 * _most_groups(len(values))) & (counts > 1), rank + 2, 1)[inverse]
    return codes


def _most_groups(rows: int) -> int:
    return min(max(rows // 20, 4), 128)


def group_means(target: Array, groups: Array) -> Array:
    """For each row, the mean of the target in its group."""
    means: Array = (np.bincount(groups, target) / np.bincount(groups).clip(1))[groups]
    return means


def explained(target: Array, groups: Array) -> float:
    """The share of the target's variance that the groups explain, less what as many would by chance.

    The target is `[rows]` or `[rows, parts]`.
    """
    parts = (target if target.ndim == 2 else target[:, None]).astype(float)
    if len(parts) < 2 or parts.var(0).sum() * len(parts) < 1e-12:
        return 0.0
    variances = parts.var(0)
    return float(explained_each(parts - parts.mean(0), groups) @ variances / variances.sum())


def explained_each(targets: Array, groups: Array) -> Array:
    """Like `explained`, for each column of `[rows, targets]` alone."""
    rows = len(groups)
    sizes = np.bincount(groups)
    spare = rows - np.count_nonzero(sizes)
    if spare < 2:
        return np.zeros(targets.shape[1])
    members = csc_array((np.ones(rows, targets.dtype), groups, np.arange(rows + 1)), (len(sizes), rows))
    sums = members @ targets
    correction = sums.sum(0) ** 2 / rows
    total = (np.einsum("ij,ij->j", targets, targets) - correction).clip(1e-12)
    between = (sums**2 / sizes.clip(1)[:, None]).sum(0) - correction
    shares: Array = 1 - (1 - between / total) * (rows - 1) / spare
    return shares


def indicators(groups: Array, most: int = 16) -> Array:
    """`[rows, groups]` flags for the largest groups."""
    largest = np.argsort(-np.bincount(groups), kind="stable")[:most]
    flags: Array = groups[:, None] == largest
    return flags


def ranks(values: Array) -> Array:
    """Centred and of unit length, so that a dot product is Spearman's correlation. NaN counts as zero."""
    known = np.where(np.isnan(values), 0, values)
    _, inverse, counts = np.unique(known, return_inverse=True, return_counts=True)
    return _unit((counts.cumsum() - (counts - 1) / 2)[inverse])


def _unit(values: Array) -> Array:
    centred = values - values.mean() if len(values) else values
    scaled: Array = centred / max(float(np.linalg.norm(centred)), 1e-9)
    return scaled


class Youth(NamedTuple):
    """How far the youngest rows fall short in an outcome and in a column that matches it, in standard errors.

    They have had no time for the outcome. A column written afterwards falls short with it. A plan, a
    price or a trait that drives the outcome is there from the start.
    """

    outcome: float
    column: float

    @classmethod
    def of(cls, outcome: Array, column: Array) -> "Youth":
        """Both are given youngest first."""
        young = np.arange(len(outcome) // 4)
        if not len(young):
            return cls(0.0, 0.0)
        scale = np.sqrt(len(outcome) / np.arange(1, len(young) + 1))
        shortfalls = [-_unit(x.astype(float))[young].cumsum() * scale for x in (outcome, column)]
        clearest = shortfalls[0].argmax()
        return cls(shortfalls[0][clearest], shortfalls[1][clearest])

    @property
    def foretells(self) -> bool:
        return self.outcome > 3 and self.column < 0.4 * self.outcome
