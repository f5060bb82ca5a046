"""How much one column says about another."""

from typing import NamedTuple

import numpy as np

from reldl.utils.jit import Array

FEWEST_ROWS = 30
"""Below this, only exact matches count as evidence."""


def group_numbers(numbers: Array) -> Array:
    """Ascending codes from 1 for ranges of about equal size, where a frequent value has its own; 0 for NaN."""
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = np.unique(known)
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
    sizes = np.bincount(groups)
    spare = len(target) - np.count_nonzero(sizes)
    if spare < 2:
        return 0.0
    parts = (target if target.ndim == 2 else target[:, None]).astype(float)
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
    """Centred and of unit length, so that a dot product is Spearman's correlation. NaN counts as zero."""
    _, inverse, counts = np.unique(
        np.nan_to_num(values.astype(float)), return_inverse=True, return_counts=True
    )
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
    def of(cls, outcome: Array, column: Array, youngest_first: Array) -> "Youth":
        young = youngest_first[: len(youngest_first) // 4]
        if not len(young):
            return cls(0.0, 0.0)
        scale = np.sqrt(len(outcome) / np.arange(1, len(young) + 1))
        shortfalls = [-_unit(x.astype(float))[young].cumsum() * scale for x in (outcome, column)]
        clearest = shortfalls[0].argmax()
        return cls(shortfalls[0][clearest], shortfalls[1][clearest])

    @property
    def foretells(self) -> bool:
        return self.outcome > 3 and self.column < 0.4 * self.outcome

    @property
    def follows(self) -> bool:
        return self.outcome > 4 and self.column > max(3.5, 0.4 * self.outcome)
