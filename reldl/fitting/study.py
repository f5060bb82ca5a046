"""Everything that a fit prepares once, however many models it then trains."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import torch

from reldl.fitting.selection import choose
from reldl.graph.kernel import Array
from reldl.inputs import Inputs
from reldl.labels.examples import Labels
from reldl.nn.config import GNN
from reldl.scoring.neural import Frame, Neural
from reldl.scoring.scorer import Parts
from reldl.scoring.summaries import Summaries
from reldl.snapshot.snapshot import Snapshot
from reldl.times import DAY
from reldl.training.control import Control, Curve
from reldl.training.devices import repeatable
from reldl.training.examples import Examples
from reldl.training.loop import train_network
from reldl.training.objectives import fit_objective
from reldl.training.trees import Trees, train_trees

_HALF_LIFE = 0.3
"""As a share of the training period."""
_PLENTY = 20_000
_TREES_TIME = 0.35


@dataclass(frozen=True)
class Recipe:
    """Which parts to train, and how."""

    network: GNN | None
    trees: Trees | None


class Study:
    def __init__(
        self,
        inputs: Inputs,
        snapshot: Snapshot,
        labels: Labels,
        summarised: bool,
        seed: int,
        device: torch.device,
    ) -> None:
        task, training = inputs.task, labels.of("train")
        self.inputs, self.labels, self.revealed = inputs, labels, inputs.revealed(snapshot)
        weights = (
            np.ones(len(labels.rows))
            if labels.weights is None
            else labels.weights / labels.weights[training].mean()
        )
        if labels.kind == "multiclass":
            # A class that training never saw has no output to learn with.
            weights = weights * (labels.targets >= 0)
        self.objective = fit_objective(labels.kind, task.metric, labels.targets[training], weights[training])
        unit = task.horizon.longest or max(int(np.ptp(labels.cutoffs[training])) // 50, DAY)
        self.frame = Frame(self.revealed.schema, task.entity, self.objective.outputs, unit, seed, device)
        self.summaries = Summaries(inputs, unit, [])
        if summarised:
            self.summaries = choose(
                self.summaries, snapshot, labels, training, weights, self._seen_until(training), seed
            )
        seeds = inputs.seeds(snapshot, labels.rows, labels.cutoffs)
        self.examples = Examples(
            seeds, self.summaries(snapshot, labels.rows, labels.cutoffs), labels.targets, weights
        )

    def split(self, name: str) -> Examples:
        return self.examples[_run(self.labels.of(name))]

    def train(
        self, recipe: Recipe, training: Array, validation: Examples | None, control: Control
    ) -> tuple[Parts, dict[str, Curve]]:
        """Train the recipe's parts on the examples at `training`. Trees go first, being the quicker."""
        examples, forest, neural, curves = self.examples[_run(training)], None, None, {}
        examples = replace(examples, weights=_recent_first(examples.weights, self.labels.cutoffs[training]))
        if recipe.trees:
            # Without validation the rounds are fixed, and the trees may take what they need.
            with control.share((_TREES_TIME if recipe.network else 0.9) if validation else 1):
                forest, curves["trees"] = train_trees(
                    self.objective, examples, validation, recipe.trees, control
                )
        if recipe.network and not (forest and control.must_stop()):
            # An interrupt while the tables are being encoded must not lose the trees.
            with control.interruptible() if forest else nullcontext():
                neural, curves["network"] = self._train_network(
                    recipe.network, examples, validation, self._seen_until(training), control
                )
        return Parts(neural, forest), curves

    def _train_network(
        self, config: GNN, examples: Examples, validation: Examples | None, until: int, control: Control
    ) -> tuple[Neural, Curve]:
        with repeatable(control.seed, self.frame.device):
            sample = examples.at_most(8192, control.seed).summaries
            neural = Neural.untrained(self.frame, config, self.revealed, until, sample)
            return neural, train_network(
                neural.network,
                neural.loader(self.revealed),
                self.objective,
                neural.prepared(examples),
                validation and neural.prepared(validation),
                config,
                control,
                to_score=len(self.examples) - len(examples),
            )

    def _seen_until(self, training: Array) -> int:
        """Statistics are fitted on the rows that the latest of these examples could see."""
        return int(self.inputs.task.inputs_end(self.labels.cutoffs[training].max(keepdims=True))[0])


def _run(places: Array) -> slice:
    """Labels are in order of split, so a split is a slice, which copies nothing."""
    return slice(places[0], places[-1] + 1)


def _recent_first(weights: Array, cutoffs: Array) -> Array:
    """Weigh older cutoffs less, as far as labels can be spared: the next will be most like the latest."""
    ages = (cutoffs.max() - cutoffs) / max(np.ptp(cutoffs), 1)
    tilted: Array = weights * 0.5 ** (ages / _HALF_LIFE * min(len(weights) / _PLENTY, 1))
    return tilted / float(tilted.mean())
