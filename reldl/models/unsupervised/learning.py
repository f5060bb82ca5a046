"""Trees on the most useful columns of a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.models.fitting.selection import most_useful
from reldl.models.training.boosters import lightgbm_calls
from reldl.models.training.budget import Budget
from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Objective
from reldl.models.training.trees import FittedGBDT, Trees, train_trees
from reldl.utils.jit import Array
from reldl.utils.validation import check_count

FEWEST_ROWS = 30
"""From fewer, nothing is learnt."""
_MOST_FEATURES = 48
_SAMPLE = 4096


@dataclass(frozen=True)
class SelectiveTrees:
    """Boosted trees that read only the most useful of the features that they are given."""

    objective: Objective
    selected: Array
    """The positions of those features."""
    gbdt: FittedGBDT

    @classmethod
    def fit(
        cls,
        objective: Objective,
        features: Array,
        labels: Array,
        is_validation: Array,
        config: Trees,
        budget: Budget,
    ) -> Self:
        """Learn from the other rows, until the loss on those for validation stops falling."""
        examples = Examples(np.arange(len(labels)), features, labels, np.ones(len(labels)))
        selected = np.arange(features.shape[1])
        if len(selected) > _MOST_FEATURES:
            sample = examples[~is_validation].at_most(_SAMPLE, budget.seed)
            selected = most_useful(sample, _MOST_FEATURES, budget.seed)
        examples = Examples(examples.seeds, features[:, selected], labels, examples.weights)
        gbdt, _ = train_trees(objective, examples[~is_validation], examples[is_validation], config, budget)
        # A fit takes Ctrl-C as "good enough", but here most of the work may be still to do.
        if budget.interrupted:
            raise KeyboardInterrupt
        return cls(objective, selected, gbdt)

    def __call__(self, features: Array) -> Array:
        return self.objective.predictions(self.gbdt.outputs(features[:, self.selected])).numpy()


def budget_for(seed: int, progress: bool | None) -> Budget:
    check_count("seed", seed)
    lightgbm_calls()  # If it is missing, say so before any work.
    return Budget(int(seed), progress)
