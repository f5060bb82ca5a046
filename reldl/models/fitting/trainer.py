"""Everything that a fit prepares once, however many models it then trains."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import torch

from reldl.data.reader import Reader
from reldl.features.inputs import Inputs
from reldl.models.distributed import Workers
from reldl.models.fitting.plan import Plan, Trained
from reldl.models.fitting.selection import choose
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.scoring.scorer import Parts, Scorer
from reldl.models.scoring.summaries import Summaries
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import Checkpoint, CheckpointFile
from reldl.models.training.devices import repeatable
from reldl.models.training.examples import Examples
from reldl.models.training.loop import TrainingData, train_network
from reldl.models.training.objectives import fit_objective
from reldl.models.training.trees import FittedGBDT, Trees, train_trees
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import span_of
from reldl.utils.jit import Array
from reldl.utils.times import DAY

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


class Trainer:
    gnn_type = FittedGNN

    def __init__(
        self,
        inputs: Inputs,
        db: Reader,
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
        self.inputs, self.labels, self.point_in_time = inputs, labels, inputs.point_in_time(snapshot)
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
        self.frame = NetworkContext(
            self.point_in_time.schema, task.entity, self.objective.outputs, unit, seed, device
        )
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
        return parts.outputs(self.point_in_time, examples.seeds, examples.summaries)

    def held_out(self, scorer: Scorer, split: str, outputs: Outputs | None = None) -> dict[str, Array]:
        """What the model and each of its parts predict for a split, whose `outputs` may be known already."""
        network, trees = outputs or self.outputs(scorer.parts, split)
        columns = {"model": scorer.blend(network, trees)}
        if network is not None and trees is not None:
            columns |= {"network": network, "trees": trees}
        return {name: scorer.objective.predictions(x).numpy() for name, x in columns.items()}

    def tables(self, scorer: Scorer) -> set[str]:
        """Those that the model reads."""
        return self.summaries.tables.union(scorer.parts.gnn.encodings if scorer.parts.gnn else ())

    def train(self, recipe: Recipe, training: Array, validation: Examples | None, budget: Budget) -> Trained:
        """Train the recipe's parts on the examples at `training`, and then any further rounds of the plans."""
        examples = self.examples[_run(training)]
        examples = replace(examples, weights=_recent_first(examples.weights, self.labels.cutoffs[training]))
        train = partial(self._train_parts, validation, self._seen_until(training), budget)
        rounds = [plan for plan in self.plans if plan.is_second_round]
        with budget.share(1 / (1 + len(rounds))):
            trained = train(recipe, examples, self.plans)
        for plan in rounds:
            cuts = budget.cuts
            with budget.interruptible():
                if not budget.must_stop():
                    second = plan.again(self, recipe, examples, trained, train)
                    # A round that was cut short must not replace a finished model.
                    trained = second if budget.cuts == cuts else trained
        return trained

    def _train_parts(
        self,
        validation: Examples | None,
        until: int,
        budget: Budget,
        recipe: Recipe,
        examples: Examples,
        plans: Sequence[Plan],
    ) -> Trained:
        """Trees go first, being the quicker."""
        gbdt, gnn, curves = None, None, {}
        if recipe.trees:
            # Without validation the rounds are fixed, and the trees may take what they need.
            with budget.share((_TREES_TIME if recipe.network else 0.9) if validation else 1):
                gbdt, curves["trees"] = self._train_trees(recipe.trees, examples, validation, budget)
        if recipe.network and not (gbdt and budget.must_stop()):
            # An interrupt while the tables are being encoded must not lose the trees.
            with budget.interruptible() if gbdt else nullcontext():
                gnn, curves["network"] = self._train_network(
                    recipe.network, examples, validation, until, budget, plans
                )
        return Parts(gnn, gbdt), curves

    def _train_trees(
        self, config: Trees, examples: Examples, validation: Examples | None, budget: Budget
    ) -> tuple[FittedGBDT, Curve]:
        finished, cuts = self.checkpoint.slot("trees", [config, len(examples)]), budget.cuts
        if stored := finished.read():
            return FittedGBDT.from_dict(stored[0]["forest"]), Curve(**stored[0]["curve"])
        gbdt, curve = train_trees(self.objective, examples, validation, config, budget)
        if budget.cuts == cuts:
            finished.write({"forest": gbdt.to_dict(), "curve": asdict(curve)}, {})
        return gbdt, curve

    def _train_network(
        self,
        config: GNN,
        examples: Examples,
        validation: Examples | None,
        until: int,
        budget: Budget,
        plans: Sequence[Plan],
    ) -> tuple[FittedGNN, Curve]:
        with repeatable(budget.seed, self.frame.device):
            sample, cuts = examples.at_most(8192, budget.seed).summaries, budget.cuts
            gnn = self.gnn_type.untrained(self.frame, config, self.point_in_time, until, sample)
            for plan in plans:
                gnn = plan.network(gnn, self)
            # The statistics tell apart text embedders whose code is the same.
            settings = [config, len(examples), gnn.to_dict() if self.checkpoint.folder else None]
            finished, running = (self.checkpoint.slot(name, settings) for name in ("network", "running"))
            if stored := finished.read():
                gnn.network.load_state_dict(stored[1])
                return gnn, Curve(**stored[0])
            training_data = TrainingData(
                self.objective,
                gnn.prepared(examples),
                validation and gnn.prepared(validation),
                to_score=len(self.examples) - len(examples),
                gap=self._label_lag if config.across else 0,
            )
            for plan in plans:
                training_data = plan.training_data(training_data, self)
            learner = next(filter(None, (plan.learner(gnn, self) for plan in plans)), gnn.network)
        curve = self._teach(gnn, cast(Network, learner), training_data, budget, running)
        if budget.cuts == cuts:
            finished.write(asdict(curve), gnn.network.state_dict())
            running.clear()
        return gnn, curve

    def _teach(
        self,
        gnn: FittedGNN,
        learner: Network,
        training_data: TrainingData,
        budget: Budget,
        slot: CheckpointFile,
    ) -> Curve:
        # Made first in either case, so that workers find a snapshot's tables encoded already.
        loader = gnn.loader(self.point_in_time)
        if not self.workers:
            return train_network(learner, loader, training_data, budget, slot)
        from reldl.models.distributed.training import train_on

        return train_on(self.workers, self.db, self.inputs, gnn, training_data, budget, slot)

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
