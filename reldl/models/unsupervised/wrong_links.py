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
        frame = around.snapshot.frames[around.table]
        self._around = around
        self._link = link
        self._parents = around.snapshot.parents(link)
        self._measures = [measured(frame[column], Measure(column)) for column in _columns(around, "number")]
        self._joint: list[Grouping] = [((link,), column) for column in _columns(around, "category")]
        self._joint += [((link,), (other,)) for other in around.links if other != link]
        self._dangling_log_odds = -np.log((self._parents == ABSENT).mean() or 1)
        self._models = self._fit(sample, context, budget)

    def __call__(self, view: VisibleRows, context: Array) -> Array:
        parents = view.parents[self._link]
        features = self._features(view, context)
        log_odds = np.where(parents == ABSENT, self._dangling_log_odds, -np.inf)
        for half, model in enumerate(self._models):
            in_half = (parents >= 0) & (view.folds % 2 == half)
            if in_half.any():
                probabilities = model(features[in_half]).clip(1e-9, 1 - 1e-9)
                log_odds[in_half] = np.log(probabilities / (1 - probabilities))
        return log_odds

    def _fit(self, real: VisibleRows, context: Array, budget: Budget) -> list[SelectiveTrees]:
        """One model for each half of the rows, which learns from the other half. None if the rows are too few."""
        around = self._around
        link = self._link
        donors = around.view(self._donors(real.rows, budget.seed))
        fakes = real.relinked(link, donors, dates=link in around.snapshot.schema[around.table].time_from)
        is_linked = real.parents[link] >= 0
        is_changed = fakes.parents[link] != real.parents[link]
        is_kept = np.concatenate([is_linked, is_linked & is_changed])
        labels = np.repeat([0, 1], len(real.rows))[is_kept]
        halves = np.tile(real.folds % 2, 2)[is_kept]
        if np.bincount(2 * labels + halves, minlength=4).min() < FEWEST_ROWS // 2:
            return []
        parts = [self._features(real, context), self._features(fakes, around.context(fakes))]
        features = np.concatenate(parts)[is_kept]
        return [
            SelectiveTrees.fit(Binary([0.0]), features, labels, halves == half, _TREES, budget)
            for half in (0, 1)
        ]

    def _donors(self, rows: Array, seed: int) -> Array:
        """Rows whose parents are random: for half in proportion to their children, for half evenly."""
        random = np.random.default_rng([seed, 1])
        seen = self._around.seen
        linked = seen[self._parents[seen] >= 0]
        if not len(linked):
            return rows
        _, firsts = np.unique(self._parents[linked], return_index=True)
        one_for_each_parent = linked[np.sort(firsts)]
        evenly = random.random(len(rows)) < 0.5
        return np.where(
            evenly, random.choice(one_for_each_parent, len(rows)), random.choice(linked, len(rows))
        )

    def _features(self, view: VisibleRows, context: Array) -> Array:
        """The context, how far the row is from the parent's other children, and how many are like it."""
        siblings = self._around.peers(view, ((self._link,),), self._measures)
        parts = [context.T, np.array(siblings.activity)]
        for values, means in zip(self._measures, siblings.means, strict=True):
            parts.append(np.abs(means - values[view.rows]))
        for grouping in self._joint:
            alike = self._around.peers(view, grouping, []).activity
            share_alike = alike[0] / (siblings.activity[0] + 1)
            parts.append(np.array([*alike, share_alike]))
        return np.concatenate(parts, dtype=np.float32).T


def _columns(around: Surroundings, kind: str) -> list[str]:
    inputs = around.snapshot.schema.inputs(around.table)
    return [column for column, declared in inputs.items() if declared.kind == kind][:_MOST_COLUMNS]
