"""Rows that repeat a value: how they group, what else they share, and whether their labels are alike."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from reldl.task.kinds.arrays import Array

_CONSTANT = 0.9
"""How far beyond chance a group's rows must agree in a column, from 0 to 1. Some cells are mistyped."""
_DEVIATIONS = 4
_MOST_CLASSES = 4


class Repeats:
    """Rows grouped by equal values. Groups are numbered in order of value."""

    def __init__(self, values: Array) -> None:
        _, self.groups, self.sizes = np.unique(values, return_inverse=True, return_counts=True)

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        """A missing value counts as one more value."""
        if cells.dtype in (pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String)
        return cls(cells.rank("dense").fill_null(0).to_numpy().astype(np.int64))

    def __len__(self) -> int:
        return len(self.sizes)

    def __and__(self, other: "Repeats") -> "Repeats":
        """The rows that agree in both."""
        return Repeats(self.groups * len(other) + other.groups)

    @cached_property
    def pairs(self) -> int:
        """How many pairs of rows share a group."""
        return int(self.sizes @ (self.sizes - 1)) // 2

    @property
    def chance(self) -> float:
        """That any two rows share a group."""
        count = len(self.groups)
        return self.pairs / max(count * (count - 1) / 2, 1)

    @property
    def repeated_share(self) -> float:
        """Of rows that are not alone in their group."""
        return float(self.sizes[self.sizes > 1].sum() / len(self.groups))

    @property
    def typical_size(self) -> float:
        """Of the group of a row that is drawn at random."""
        return float(self.sizes @ self.sizes / len(self.groups))

    def determines(self, other: "Repeats") -> bool:
        """Whether the other's values vary, but hardly within these groups."""
        if not self.pairs or other.chance > _CONSTANT:
            return False
        agreement = (self & other).pairs / self.pairs
        return (agreement - other.chance) / (1 - other.chance) >= _CONSTANT

    def likeness(self, measures: Sequence[Array]) -> float:
        """The intraclass correlation of the measure that has the most: 1 if it is constant within groups.

        Each group is compared with the next in order of value. So a price that rises with a floor area does not
        make the houses of one area alike. It is 0 unless it is beyond chance.
        """
        freedom = len(self.groups) - len(self)
        if not freedom or len(self) < 2:
            return 0.0
        noise = 1 / self.sizes[1:] + 1 / self.sizes[:-1]
        beyond_chance = 1 + _DEVIATIONS * np.sqrt(3 / len(self) + 2 / freedom)
        most = 0.0
        for values in measures:
            means = np.bincount(self.groups, values) / self.sizes
            within = np.square(values - means[self.groups]).sum() / freedom
            steps = np.square(np.diff(means))
            if (steps / noise).mean() > beyond_chance * within:
                between = max((steps / noise - within).sum() / (2 / noise).sum(), 0)
                most = max(most, between / (between + within))
        return float(most)


def label_measures(labels: pl.Series) -> list[Array]:
    """Labels as numbers to compare: their ranks, or a flag for each of the commonest classes."""
    if labels.dtype.is_numeric() or labels.dtype == pl.Boolean:
        return [labels.cast(pl.Float64).rank().to_numpy()]
    if labels.dtype.is_nested():
        commonest = labels.explode().drop_nulls().value_counts(name="rows").sort("rows", labels.name)
        return [
            labels.list.contains(item).to_numpy() * 1.0 for item in commonest[labels.name][-_MOST_CLASSES:]
        ]
    classes = Repeats.of(labels)
    return [
        (classes.groups == index) * 1.0 for index in np.argsort(classes.sizes, kind="stable")[-_MOST_CLASSES:]
    ]
