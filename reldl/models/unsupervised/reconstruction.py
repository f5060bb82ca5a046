"""Predicting a column's cells from everything else that their rows may see."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.models.training.budget import Budget
from reldl.models.training.objectives import Mean, Multiclass
from reldl.models.training.trees import Trees
from reldl.models.unsupervised.cells import Cells
from reldl.models.unsupervised.gaussian import Gaussian
from reldl.models.unsupervised.learning import SelectiveTrees
from reldl.models.unsupervised.surroundings import Surroundings, VisibleRows
from reldl.utils.jit import Array

_MOST_LINEAR = 32


class CellFeatures:
    """The inputs from which a column is reconstructed. None of them reads the cell in question."""

    def __init__(self, around: Surroundings, cells: Cells) -> None:
        inputs, own = around.snapshot.schema.inputs(around.table), [str(x.measure.column) for x in around.own]
        self._around, self._hidden = around, [i for i, x in enumerate(own) if x == cells.name]
        self._groupings = [x for x in around.groupings if cells.name not in x]
        # A column that arrives late may not have been there yet on the earlier rows either.
        self._measures = cells.measures() if cells.name in inputs and self._groupings else []
        self.numbers = np.flatnonzero([inputs[x].kind == "number" for x in own if x != cells.name])
        """Which inputs are the row's own numbers."""

    def __call__(self, view: VisibleRows, context: Array) -> Array:
        parts = [np.delete(context, self._hidden, 1).T]
        for grouping in self._groupings:
            activity, means = self._around.peers(view, grouping, self._measures)
            parts += [np.array(activity), *means]
        return np.concatenate(parts, dtype=np.float32).T


@dataclass(frozen=True)
class _Line:
    columns: Array
    gaussian: Gaussian
    low: float
    high: float

    @classmethod
    def fit(cls, table: Array, labels: Array, numbers: Array) -> Self:
        known = np.ma.masked_invalid(table[:, numbers].astype(np.float64))
        strengths = np.abs((labels - labels.mean()) @ ((known - known.mean(0)) / known.std(0)).filled(0))
        columns = numbers[np.argsort(-strengths, kind="stable")[:_MOST_LINEAR]]
        gaussian = Gaussian.fit(np.column_stack([table[:, columns], labels]))
        return cls(columns, gaussian, labels.min(), labels.max())

    def __call__(self, table: Array) -> Array:
        return self.gaussian.last_given(table[:, self.columns]).clip(self.low, self.high)


@dataclass(frozen=True)
class Reconstruction:
    """Trees on the clues. For a number they also read a linear guess, and start from it where it is close."""

    trees: SelectiveTrees
    line: _Line | None = None
    from_line: bool = False

    @classmethod
    def fit(
        cls,
        cells: Cells,
        clues: CellFeatures,
        rows: Array,
        table: Array,
        checked: Array,
        config: Trees,
        budget: Budget,
    ) -> Self:
        """`table` holds the clues of `rows`, whose cells are known. Those `checked` say when to stop."""
        labels = cells.labels[rows]
        if cells.classes is not None:
            labels = labels.astype(np.int64)
            counts = np.bincount(labels[~checked], minlength=len(cells.classes) + 1) + 0.1
            classes = Multiclass(np.log(counts / counts.sum()).tolist())
            return cls(SelectiveTrees.fit(classes, table, labels, checked, config, budget))
        line = _Line.fit(table[~checked], labels[~checked], clues.numbers)
        guesses = line(table)
        from_line = bool((labels - guesses)[checked].var() < labels[checked].var() / 2)
        left = labels - guesses * from_line
        mean = Mean(left[~checked].mean(), left[~checked].std() or 1.0, -np.inf, np.inf)
        return cls(
            SelectiveTrees.fit(mean, _beside(guesses, table), left, checked, config, budget), line, from_line
        )

    def __call__(self, table: Array) -> Array:
        """`[rows]` numbers, or `[rows, classes + 1]` probabilities."""
        if not self.line:
            return self.trees(table)
        guesses = self.line(table)
        found: Array = self.trees(_beside(guesses, table)) + guesses * self.from_line
        return found.clip(self.line.low, self.line.high)


def _beside(guesses: Array, table: Array) -> Array:
    return np.column_stack([guesses.astype(np.float32), table])
