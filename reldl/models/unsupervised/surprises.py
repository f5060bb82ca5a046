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
        self._clues, self._models = CellFeatures(around, self._cells), []
        labels, halves = self._cells.labels[sample.rows], sample.folds % 2
        known = ~np.isnan(labels)
        if np.bincount(halves[known], minlength=2).min() < FEWEST_ROWS // 2:
            return
        rows, table, halves = sample.rows[known], self._clues(sample, context)[known], halves[known]
        self._models = [
            Reconstruction.fit(self._cells, self._clues, rows, table, halves == half, _TREES, budget)
            for half in (0, 1)
        ]
        # The floor keeps rounding from counting as a surprise in a column that is all but determined.
        self._scale = max(float(np.abs(self._misses(rows, table, halves)).mean()), 0.02)

    def __call__(self, view: VisibleRows, context: Array) -> Array:
        found, known = self._rarities[view.rows], ~np.isnan(self._cells.labels[view.rows])
        if self._models:
            table = self._clues(view, context)[known]
            misses = self._misses(view.rows[known], table, view.folds[known] % 2)
            if self._cells.classes is None:
                misses = (_DEGREES + 1) / 2 * np.log1p((misses / self._scale) ** 2 / _DEGREES)
            found[known] += misses
        return found

    def _misses(self, rows: Array, table: Array, halves: Array) -> Array:
        """A number's residual, or the negative log probability of a class."""
        labels, misses = self._cells.labels[rows], np.zeros(len(rows))
        for half, model in enumerate(self._models):
            if (mine := halves == half).any():
                found = model(table[mine])
                if found.ndim == 1:
                    misses[mine] = labels[mine] - found
                else:
                    misses[mine] = -np.log(found[np.arange(len(found)), labels[mine].astype(int)] + 1e-6)
        return misses


def _tamed(cells: Cells, rows: Array) -> Cells:
    """Linear in the middle and logarithmic in the tails, so that wild values do not rule the training."""
    known = cells.labels[cells.known(rows)]
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9]) if len(known) else (0, 0, 1)
    spread = (high - low) or np.abs(known - middle).mean() or 1.0
    return replace(cells, labels=np.arcsinh((cells.labels - middle) / spread))


def _rarities(cells: Cells) -> Array:
    """The surprise that the trees do not give: that a cell is missing, or which of the rarer classes it is."""
    missing = np.isnan(cells.labels)
    found = missing * -np.log(missing.mean() or 1)
    if cells.classes is not None and (rare := cells.labels == len(cells.classes)).any():
        ranks = as_text(cells.source).filter(rare).rank("dense").to_numpy()
        found[rare] = -np.log(np.bincount(ranks)[ranks] / len(ranks))
    return np.asarray(found)
