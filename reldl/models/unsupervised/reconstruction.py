"""Predicting a column's cells from everything else that their rows may see."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.models.fitting.selection import highest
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
    """The features from which a column is reconstructed. None of them reads the cell in question.

    Attributes:
        numbers: The positions of the features that are the row's own numbers.
    """

    def __init__(self, around: Surroundings, cells: Cells) -> None:
        inputs = around.snapshot.schema.inputs(around.table)
        own_columns = [str(feature.measure.column) for feature in around.own]
        self._around = around
        self._hidden = [position for position, column in enumerate(own_columns) if column == cells.name]
        self._groupings = [grouping for grouping in around.groupings if cells.name not in grouping]
        # A column that arrives late may not have been there yet on the earlier rows either.
        self._measures = cells.measures() if cells.name in inputs and self._groupings else []
        shown = [column for column in own_columns if column != cells.name]
        self.numbers = np.flatnonzero([inputs[column].kind == "number" for column in shown])

    def __call__(self, view: VisibleRows, context: Array) -> Array:
        """`[rows, features]`: the context without the column, and what the peers say."""
        parts = [np.delete(context, self._hidden, 1).T]
        for grouping in self._groupings:
            peers = self._around.peers(view, grouping, self._measures)
            parts += [np.array(peers.activity), *peers.means]
        return np.concatenate(parts, dtype=np.float32).T


@dataclass(frozen=True)
class _LinearGuess:
    """A number from those of the row's other numbers that are most correlated with it."""

    columns: Array
    gaussian: Gaussian
    low: float
    high: float

    @classmethod
    def fit(cls, features: Array, labels: Array, numbers: Array) -> Self:
        known = np.ma.masked_invalid(features[:, numbers].astype(np.float64))
        standardised = ((known - known.mean(0)) / known.std(0)).filled(0)
        covariances = np.abs((labels - labels.mean()) @ standardised)
        columns = numbers[highest(covariances, _MOST_LINEAR)]
        gaussian = Gaussian.fit(np.column_stack([features[:, columns], labels]))
        return cls(columns, gaussian, labels.min(), labels.max())

    def __call__(self, features: Array) -> Array:
        return self.gaussian.last_given(features[:, self.columns]).clip(self.low, self.high)


@dataclass(frozen=True)
class Reconstruction:
    """Trees that predict a cell. For a number they also read a linear guess, and start from it where it is close."""

    trees: SelectiveTrees
    linear: _LinearGuess | None = None
    starts_from_guess: bool = False

    @classmethod
    def fit(
        cls,
        cells: Cells,
        features_of: CellFeatures,
        rows: Array,
        features: Array,
        is_validation: Array,
        config: Trees,
        budget: Budget,
    ) -> Self:
        """`features` are those of `rows`, whose cells are known. The validation rows say when to stop."""
        labels = cells.labels[rows]
        is_training = ~is_validation
        if cells.classes is not None:
            labels = labels.astype(np.int64)
            counts = np.bincount(labels[is_training], minlength=len(cells.classes) + 1) + 0.1
            classes = Multiclass(np.log(counts / counts.sum()).tolist())
            return cls(SelectiveTrees.fit(classes, features, labels, is_validation, config, budget))

        linear = _LinearGuess.fit(features[is_training], labels[is_training], features_of.numbers)
        guesses = linear(features)
        is_close = bool((labels - guesses)[is_validation].var() < labels[is_validation].var() / 2)
        targets = labels - guesses if is_close else labels
        mean = Mean(targets[is_training].mean(), targets[is_training].std() or 1.0, -np.inf, np.inf)
        trees = SelectiveTrees.fit(mean, _beside(guesses, features), targets, is_validation, config, budget)
        return cls(trees, linear, starts_from_guess=is_close)

    def __call__(self, features: Array) -> Array:
        """`[rows]` numbers, or `[rows, classes + 1]` probabilities."""
        if not self.linear:
            return self.trees(features)
        guesses = self.linear(features)
        predictions = self.trees(_beside(guesses, features)).astype(np.float64)
        if self.starts_from_guess:
            predictions += guesses
        return predictions.clip(self.linear.low, self.linear.high)


def _beside(guesses: Array, features: Array) -> Array:
    return np.column_stack([guesses.astype(np.float32), features])
