"""Trees on the most useful columns of a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.errors import check_count
from reldl.graph.kernel import Array
from reldl.training.boosters import lightgbm_calls
from reldl.training.control import Control
from reldl.training.examples import Examples
from reldl.training.objectives import Objective
from reldl.training.trees import Forest, Trees, train_trees, usefulness

FEWEST_ROWS = 30
"""From fewer, nothing is learnt."""
_MOST_FEATURES = 48
_SAMPLE = 4096


@dataclass(frozen=True)
class Learnt:
    objective: Objective
    features: Array
    forest: Forest

    @classmethod
    def fit(
        cls,
        objective: Objective,
        table: Array,
        labels: Array,
        checked: Array,
        config: Trees,
        control: Control,
    ) -> Self:
        """Learn from the rows that are not `checked`, until the loss on those stops falling."""
        examples = Examples(np.arange(len(labels)), table, labels, np.ones(len(labels)))
        features = np.arange(table.shape[1])
        if len(features) > _MOST_FEATURES:
            gains = usefulness(examples[~checked].at_most(_SAMPLE, control.seed), control.seed)
            features = np.argsort(-gains, kind="stable")[:_MOST_FEATURES]
        examples = Examples(examples.seeds, table[:, features], labels, examples.weights)
        forest, _ = train_trees(objective, examples[~checked], examples[checked], config, control)
        # A fit takes Ctrl-C as "good enough", but here most of the work may be still to do.
        if control.interrupted:
            raise KeyboardInterrupt
        return cls(objective, features, forest)

    def __call__(self, table: Array) -> Array:
        return self.objective.predictions(self.forest.outputs(table[:, self.features])).numpy()


def control_for(seed: int, progress: bool | None) -> Control:
    check_count("seed", seed)
    lightgbm_calls()  # If it is missing, say so before any work.
    return Control(int(seed), progress)
