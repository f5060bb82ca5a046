"""Everything that a fit prepares once, however many models it then trains."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import torch

from reldl.database import Database
from reldl.distributed import Workers
from reldl.fitting.selection import choose
from reldl.graph.kernel import Array
from reldl.inputs import Inputs
from reldl.labels.clocks import has_time
from reldl.labels.examples import Labels
from reldl.labels.labelling import span_of
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.plans.plan import Plan, Trained
from reldl.scoring.neural import Frame, Neural
from reldl.scoring.scorer import Parts, Scorer
from reldl.scoring.summaries import Summaries
from reldl.times import DAY
from reldl.training.checkpoints import Checkpoint, Slot
from reldl.training.control import Control, Curve
from reldl.training.devices import repeatable
from reldl.training.examples import Examples
from reldl.training.loop import Lesson, train_network
from reldl.training.objectives import fit_objective
from reldl.training.trees import Forest, Trees, train_trees

_HALF_LIFE = 0.3
"""As a share of the training period."""
_PLENTY = 20_000
_TREES_TIME = 0.35

Outputs = tuple[torch.Tensor | None, torch.Tensor | None]
"""Of the network and of the trees."""


@dataclass(frozen=True)
class Recipe:
    """Which parts to train, and how."""

    network: GNN | None
    trees: Trees | None


class Study:
    neural_type = Neural

    def __init__(
        self,
        inputs: Inputs,
        db: Database,
        labels: Labels,
        summarised: bool,
        seed: int,
        device: torch.device,
        workers: Workers | None,
        checkpoint: Checkpoint,
        plans: Sequence[Plan] = (),
    ) -> None:
        task, training, snapshot = inputs.task, labels.of("train"), inputs.snapshot(db)
        self.db, self.workers, self.checkpoint, self.plans = db, workers, checkpoint, plans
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
        for plan in sorted(plans, key=lambda x: x.needs_network):  # The network reads the first summaries.
            self.summaries = plan.summaries(self)
        seeds = inputs.seeds(snapshot, labels.rows, labels.cutoffs)
        self.examples = Examples(
            seeds, self.summaries(snapshot, labels.rows, labels.cutoffs), labels.targets, weights
        )

    def split(self, name: str) -> Examples:
        return self.examples[_run(self.labels.of(name))]

    def outputs(self, parts: Parts, split: str) -> Outputs:
        examples = self.split(split)
        return parts.outputs(self.revealed, examples.seeds, examples.summaries)

    def held_out(self, scorer: Scorer, split: str, outputs: Outputs | None = None) -> dict[str, Array]:
        """What the model and each of its parts predict for a split, whose `outputs` may be known already."""
        network, trees = outputs or self.outputs(scorer.parts, split)
        columns = {"model": scorer.blend(network, trees)}
        if network is not None and trees is not None:
            columns |= {"network": network, "trees": trees}
        return {name: scorer.objective.predictions(x).numpy() for name, x in columns.items()}

    def tables(self, scorer: Scorer) -> set[str]:
        """Those that the model reads."""
        return self.summaries.tables.union(scorer.parts.neural.encodings if scorer.parts.neural else ())

    def train(
        self, recipe: Recipe, training: Array, validation: Examples | None, control: Control
    ) -> Trained:
        """Train the recipe's parts on the examples at `training`, and then any further rounds of the plans."""
        examples = self.examples[_run(training)]
        examples = replace(examples, weights=_recent_first(examples.weights, self.labels.cutoffs[training]))
        train = partial(self._train_parts, validation, self._seen_until(training), control)
        rounds = [plan for plan in self.plans if plan.is_second_round]
        with control.share(1 / (1 + len(rounds))):
            trained = train(recipe, examples, self.plans)
        for plan in rounds:
            cuts = control.cuts
            with control.interruptible():
                if not control.must_stop():
                    second = plan.again(self, recipe, examples, trained, train)
                    # A round that was cut short must not replace a finished model.
                    trained = second if control.cuts == cuts else trained
        return trained

    def _train_parts(
        self,
        validation: Examples | None,
        until: int,
        control: Control,
        recipe: Recipe,
        examples: Examples,
        plans: Sequence[Plan],
    ) -> Trained:
        """Trees go first, being the quicker."""
        forest, neural, curves = None, None, {}
        if recipe.trees:
            # Without validation the rounds are fixed, and the trees may take what they need.
            with control.share((_TREES_TIME if recipe.network else 0.9) if validation else 1):
                forest, curves["trees"] = self._train_trees(recipe.trees, examples, validation, control)
        if recipe.network and not (forest and control.must_stop()):
            # An interrupt while the tables are being encoded must not lose the trees.
            with control.interruptible() if forest else nullcontext():
                neural, curves["network"] = self._train_network(
                    recipe.network, examples, validation, until, control, plans
                )
        return Parts(neural, forest), curves

    def _train_trees(
        self, config: Trees, examples: Examples, validation: Examples | None, control: Control
    ) -> tuple[Forest, Curve]:
        finished, cuts = self.checkpoint.slot("trees", [config, len(examples)]), control.cuts
        if stored := finished.read():
            return Forest.from_dict(stored[0]["forest"]), Curve(**stored[0]["curve"])
        forest, curve = train_trees(self.objective, examples, validation, config, control)
        if control.cuts == cuts:
            finished.write({"forest": forest.to_dict(), "curve": asdict(curve)}, {})
        return forest, curve

    def _train_network(
        self,
        config: GNN,
        examples: Examples,
        validation: Examples | None,
        until: int,
        control: Control,
        plans: Sequence[Plan],
    ) -> tuple[Neural, Curve]:
        with repeatable(control.seed, self.frame.device):
            sample, cuts = examples.at_most(8192, control.seed).summaries, control.cuts
            neural = self.neural_type.untrained(self.frame, config, self.revealed, until, sample)
            for plan in plans:
                neural = plan.network(neural, self)
            # The statistics tell apart text embedders whose code is the same.
            settings = [config, len(examples), neural.to_dict() if self.checkpoint.folder else None]
            finished, running = (self.checkpoint.slot(name, settings) for name in ("network", "running"))
            if stored := finished.read():
                neural.network.load_state_dict(stored[1])
                return neural, Curve(**stored[0])
            lesson = Lesson(
                self.objective,
                neural.prepared(examples),
                validation and neural.prepared(validation),
                to_score=len(self.examples) - len(examples),
                gap=self._label_lag if config.across else 0,
            )
            for plan in plans:
                lesson = plan.lesson(lesson, self)
            learner = next(filter(None, (plan.learner(neural, self) for plan in plans)), neural.network)
        curve = self._teach(neural, cast(Network, learner), lesson, control, running)
        if control.cuts == cuts:
            finished.write(asdict(curve), neural.network.state_dict())
            running.clear()
        return neural, curve

    def _teach(self, neural: Neural, learner: Network, lesson: Lesson, control: Control, slot: Slot) -> Curve:
        # Made first in either case, so that workers find a snapshot's tables encoded already.
        loader = neural.loader(self.revealed)
        if not self.workers:
            return train_network(learner, loader, lesson, control, slot)
        from reldl.distributed.training import train_on

        return train_on(self.workers, self.db, self.inputs, neural, lesson, control, slot)

    @property
    def _label_lag(self) -> int:
        """The lead time, and how long the rows that make a label take to arrive."""
        task, snapshot = self.inputs.task, self.inputs.snapshot(self.db)
        span = span_of(task, snapshot) if has_time(snapshot) else None
        return task.gap.longest + (span.end - span.complete if span else 0)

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
