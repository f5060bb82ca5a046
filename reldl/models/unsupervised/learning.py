"""Trees on the most useful columns of a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.models.training.boosters import lightgbm_calls
from reldl.models.training.budget import Budget
from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Objective
from reldl.models.training.trees import FittedGBDT, Trees, train_trees, usefulness
from reldl.utils.jit import Array
from reldl.utils.validation import check_count

FEWEST_ROWS = 30
"""From fewer, nothing is learnt."""
_MOST_FEATURES = 48
_SAMPLE = 4096


@dataclass(frozen=True)
class Learnt:
    objective: Objective
    features: Array
    gbdt: FittedGBDT

    @classmethod
    def fit(
        cls,
        objective: Objective,
        table: Array,
        labels: Array,
        checked: Array,
        config: Trees,
        budget: Budget,
    ) -> Self:
        """Learn from the rows that are not `checked`, until the loss on those stops falling."""
        examples = Examples(np.arange(len(labels)), table, labels, np.ones(len(labels)))
        features = np.arange(table.shape[1])
        if len(features) > _MOST_FEATURES:
            gains = usefulness(examples[~checked].at_most(_SAMPLE, budget.seed), budget.seed)
            features = np.argsort(-gains, kind="stable")[:_MOST_FEATURES]
        examples = Examples(examples.seeds, table[:, features], labels, examples.weights)
        gbdt, _ = train_trees(objective, examples[~checked], examples[checked], config, budget)
        # A fit takes Ctrl-C as "good enough", but here most of the work may be still to do.
        if budget.interrupted:
            raise KeyboardInterrupt
        return cls(objective, features, gbdt)

    def __call__(self, table: Array) -> Array:
        return self.objective.predictions(self.gbdt.outputs(table[:, self.features])).numpy()


def control_for(seed: int, progress: bool | None) -> Budget:
    check_count("seed", seed)
    lightgbm_calls()  # If it is missing, say so before any work.
    return Budget(int(seed), progress)
