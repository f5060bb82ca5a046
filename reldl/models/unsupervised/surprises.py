"""How badly each cell is reconstructed by trees that never saw its row."""

from dataclasses import replace

import numpy as np

from reldl.data.snapshot.cells import as_text
from reldl.models.training.budget import Budget
from reldl.models.training.trees import Trees
from reldl.models.unsupervised.cells import Cells
from reldl.models.unsupervised.learning import FEWEST_ROWS
from reldl.models.unsupervised.reconstruction import CellFeatures, Reconstruction
from reldl.models.unsupervised.surroundings import Surroundings, VisibleRows
from reldl.utils.jit import Array

_MOST_CLASSES = 8
_TREES = Trees(leaves=15, learning_rate=0.2, min_examples=20, max_rounds=80)
_DEGREES = 4
"""Of freedom, of the t distribution that residuals are taken to follow."""
_LEAST_SCALE = 0.02


class Surprise:
    """Gives each cell of a column its negative log likelihood, on a scale where a sure one is about 0."""

    def __init__(
        self, around: Surroundings, column: str, sample: VisibleRows, context: Array, budget: Budget
    ) -> None:
        series = around.snapshot.frames[around.table][column]
        if around.snapshot.schema[around.table].types[column].kind == "number":
            self._cells = _tamed(Cells.numbers(series), around.seen)
        else:
            self._cells = Cells.categories(series, around.seen, _MOST_CLASSES)
        self._rarities = _rarities(self._cells)
        self._features_of = CellFeatures(around, self._cells)
        # One model for each half of the rows, which learns from the other half.
        self._models: list[Reconstruction] = []

        is_known = ~np.isnan(self._cells.labels[sample.rows])
        rows = sample.rows[is_known]
        halves = sample.folds[is_known] % 2
        if np.bincount(halves, minlength=2).min() < FEWEST_ROWS // 2:
            return
        features = self._features_of(sample, context)[is_known]
        self._models = [
            Reconstruction.fit(self._cells, self._features_of, rows, features, halves == half, _TREES, budget)
            for half in (0, 1)
        ]
        # The floor keeps rounding from counting as a surprise in a column that is all but determined.
        self._scale = max(float(np.abs(self._errors(rows, features, halves)).mean()), _LEAST_SCALE)

    def __call__(self, view: VisibleRows, context: Array) -> Array:
        surprises = self._rarities[view.rows]
        if self._models:
            is_known = ~np.isnan(self._cells.labels[view.rows])
            features = self._features_of(view, context)[is_known]
            errors = self._errors(view.rows[is_known], features, view.folds[is_known] % 2)
            if self._cells.classes is None:
                errors = (_DEGREES + 1) / 2 * np.log1p((errors / self._scale) ** 2 / _DEGREES)
            surprises[is_known] += errors
        return surprises

    def _errors(self, rows: Array, features: Array, halves: Array) -> Array:
        """A number's residual, or the negative log probability of a class."""
        errors = np.zeros(len(rows))
        for half, model in enumerate(self._models):
            in_half = halves == half
            if not in_half.any():
                continue
            labels = self._cells.labels[rows[in_half]]
            predictions = model(features[in_half])
            if self._cells.classes is None:
                errors[in_half] = labels - predictions
            else:
                probabilities = predictions[np.arange(len(labels)), labels.astype(int)]
                errors[in_half] = -np.log(probabilities + 1e-6)
        return errors


def _tamed(cells: Cells, rows: Array) -> Cells:
    """Linear in the middle and logarithmic in the tails, so that wild values do not rule the training."""
    known = cells.labels[cells.known(rows)]
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9]) if len(known) else (0, 0, 1)
    spread = (high - low) or np.abs(known - middle).mean() or 1.0
    return replace(cells, labels=np.arcsinh((cells.labels - middle) / spread))


def _rarities(cells: Cells) -> Array:
    """The surprise that the trees do not give: that a cell is missing, or which of the rarer classes it is."""
    is_missing = np.isnan(cells.labels)
    rarities = np.zeros(len(is_missing))
    if is_missing.any():
        rarities[is_missing] = -np.log(is_missing.mean())
    if cells.classes is not None and (is_rare := cells.labels == len(cells.classes)).any():
        codes = as_text(cells.source).filter(is_rare).rank("dense").to_numpy()
        rarities[is_rare] = -np.log(np.bincount(codes)[codes] / len(codes))
    return rarities
