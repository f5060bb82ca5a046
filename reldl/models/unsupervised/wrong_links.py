"""Whether a row fits its parents: trees that tell real rows from copies with one link changed."""

import numpy as np

from reldl.data.schema import Link
from reldl.data.snapshot.keys import ABSENT
from reldl.features.aggregates.features import Measure, measured
from reldl.models.training.budget import Budget
from reldl.models.training.objectives import Binary
from reldl.models.training.trees import Trees
from reldl.models.unsupervised.learning import FEWEST_ROWS, SelectiveTrees
from reldl.models.unsupervised.surroundings import Grouping, Surroundings, VisibleRows
from reldl.utils.jit import Array

_TREES = Trees(leaves=15, learning_rate=0.15, min_examples=20, max_rounds=150)
_MOST_COLUMNS = 16


class WrongLink:
    """Gives each row the log of how much likelier it is with one link drawn at random than as a real row."""

    def __init__(
        self, around: Surroundings, link: Link, sample: VisibleRows, context: Array, budget: Budget
    ) -> None:
        frame, inputs = around.snapshot.frames[around.table], around.snapshot.schema.inputs(around.table)
        numbers, categories = (
            [x for x, y in inputs.items() if y.kind == kind][:_MOST_COLUMNS]
            for kind in ("number", "category")
        )
        self._around, self._link, self._parents = around, link, around.snapshot.parents(link)
        self._measures = [measured(frame[x], Measure(x)) for x in numbers]
        self._joint: list[Grouping] = [((link,), x) for x in categories]
        self._joint += [((link,), (x,)) for x in around.links if x != link]
        self._dangling = -np.log((self._parents == ABSENT).mean() or 1)

        donors = around.view(self._donors(sample.rows, budget.seed))
        fakes = sample.relinked(link, donors, link in around.snapshot.schema[around.table].time_from)
        linked = sample.parents[link] >= 0
        kept = np.concatenate([linked, linked & (fakes.parents[link] != sample.parents[link])])
        labels, halves = np.repeat([0, 1], len(linked))[kept], np.tile(sample.folds % 2, 2)[kept]
        self._models = []
        if np.bincount(2 * labels + halves, minlength=4).min() >= FEWEST_ROWS // 2:
            parts = [self._clues(sample, context), self._clues(fakes, around.context(fakes))]
            table, objective = np.concatenate(parts)[kept], Binary([0.0])
            self._models = [
                SelectiveTrees.fit(objective, table, labels, halves == x, _TREES, budget) for x in (0, 1)
            ]

    def __call__(self, view: VisibleRows, context: Array) -> Array:
        parents, table = view.parents[self._link], self._clues(view, context)
        found = np.where(parents == ABSENT, self._dangling, -np.inf)
        for half, model in enumerate(self._models):
            if (mine := (parents >= 0) & (view.folds % 2 == half)).any():
                chances = model(table[mine]).clip(1e-9, 1 - 1e-9)
                found[mine] = np.log(chances / (1 - chances))
        return found

    def _donors(self, rows: Array, seed: int) -> Array:
        """Rows whose parents are random: for half in proportion to their children, for half evenly."""
        random, seen = np.random.default_rng([seed, 1]), self._around.seen
        linked = seen[self._parents[seen] >= 0]
        if not len(linked):
            return rows
        firsts = linked[np.sort(np.unique(self._parents[linked], return_index=True)[1])]
        evenly = random.random(len(rows)) < 0.5
        return np.where(evenly, random.choice(firsts, len(rows)), random.choice(linked, len(rows)))

    def _clues(self, view: VisibleRows, context: Array) -> Array:
        """The context, how far the row is from the parent's other children, and how many are like it."""
        activity, means = self._around.peers(view, ((self._link,),), self._measures)
        gaps = (np.abs(mean - x[view.rows]) for x, mean in zip(self._measures, means, strict=True))
        parts = [context.T, np.array(activity), *gaps]
        for grouping in self._joint:
            alike = self._around.peers(view, grouping, []).activity
            parts.append(np.array([*alike, alike[0] / (activity[0] + 1)]))
        return np.concatenate(parts, dtype=np.float32).T
