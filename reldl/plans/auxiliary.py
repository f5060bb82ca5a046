"""Pretraining's losses beside the task's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from reldl.features.graph.walk import CUTOFF
from reldl.features.pipeline import FeaturePipeline
from reldl.models.fitting.plan import FitSetup, Plan, PlanContext
from reldl.models.pretraining.coming import MOST_TARGETS, coming_links
from reldl.models.pretraining.pretexts import Pretexts, completion_losses, objectives_for
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.models.training.devices import on_device
from reldl.models.training.hooks import TrainingData, TrainingHook
from reldl.nn.batch import Batch, Extra
from reldl.nn.network import Learner
from reldl.nn.penalties import add_to_loss
from reldl.nn.stored_names import same_names
from reldl.utils.errors import check_no_password
from reldl.utils.jit import Array
from reldl.utils.validation import check_number


@dataclass(frozen=True)
class Auxiliary(Plan):
    """Add the losses of pretraining, on the labelled examples, to the task's own.

    Args:
        objectives: Any of "links", "cells", "contrast" and "subsets", as for `pretrain`.
        weight: How much they count beside the task's loss.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.Auxiliary("cells", weight=0.5)])
    """

    excludes = ("across", "workers")
    objectives: str | Sequence[str] | None = None
    weight: float = 1.0

    constraints: ClassVar = {"weight": partial(check_number, positive=True)}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_no_password(objectives=self.objectives)

    def check(self, setup: FitSetup) -> None:
        self._objectives(setup.pipeline)

    def training_data(self, training_data: TrainingData, context: PlanContext) -> TrainingData:
        if "links" not in self._objectives(context.pipeline):
            return training_data
        task = context.pipeline.task
        seeds = training_data.examples.seeds
        # As far as each label's own window, which the splits allow for.
        cutoffs, cutoff_ids = np.unique(seeds[:, CUTOFF], return_inverse=True)
        ahead = seeds.copy()
        ahead[:, CUTOFF] = np.array([task.horizon.after(int(cutoff)) for cutoff in cutoffs])[cutoff_ids]
        targets = coming_links(context.point_in_time, task.entity, ahead, context.network_context.unit)
        return training_data.with_hook(_AttachTargets(targets))

    def learner(self, gnn: FittedGNN, context: PlanContext) -> Learner:
        return _WithPretexts(gnn, self._objectives(context.pipeline), self.weight)

    def _objectives(self, pipeline: FeaturePipeline) -> list[str]:
        task = pipeline.task
        looks_ahead = bool(task.horizon) and not task.per_row
        return objectives_for(self.objectives, pipeline.point_in_time_schema, task.entity, looks_ahead)


@dataclass(frozen=True)
class _LinkTargets(Extra):
    values: Tensor
    """`[seeds, targets]`: what the objective "links" predicts."""


@dataclass(frozen=True)
class _AttachTargets(TrainingHook):
    targets: Array

    def batch(self, batch: Batch, indices: Array) -> Batch:
        return batch.with_extra(_LinkTargets(on_device(self.targets[indices], batch.device)))


class _WithPretexts(Learner):
    """The network, with the heads of the objectives beside its own."""

    stored_names = same_names("network", "pretexts", "links")

    def __init__(self, gnn: FittedGNN, objectives: Sequence[str], weight: float) -> None:
        super().__init__(gnn.config)
        self.weight = weight
        self.network = gnn.network
        self.pretexts = Pretexts(gnn, objectives)
        self.links = nn.Linear(gnn.network.width, MOST_TARGETS)
        self.to(gnn.context.device)

    def forward(self, batch: Batch) -> Tensor:
        states = self.network.represent(batch)
        if self.training:
            losses = self.pretexts(self.network, batch, states)
            if targets := batch.extra(_LinkTargets):
                losses = losses + completion_losses(self.links(states).float(), targets.values)
            add_to_loss(self.weight * losses.mean())
        return self.network.decide(states, batch)
