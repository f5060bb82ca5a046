"""Pretraining's losses beside the task's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn

from reldl.features.graph.walk import CUTOFF
from reldl.models.fitting.plan import Plan, PlanContext
from reldl.models.pretraining.coming import MOST_TARGETS, coming_links
from reldl.models.pretraining.pretexts import Pretexts, completion_losses, objectives_for
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.models.training.loop import TrainingData
from reldl.nn.network import Batch
from reldl.nn.penalties import add_to_loss
from reldl.utils.errors import check_no_password

if TYPE_CHECKING:
    from reldl.features.pipeline import FeaturePipeline
    from reldl.models.fitting.trainer import Trainer


@dataclass(frozen=True)
class Auxiliary(Plan):
    """The `objectives` of `pretrain`, on the labelled examples, are added to the loss with this `weight`."""

    excludes = ("across", "workers")
    objectives: str | Sequence[str] | None = None
    weight: float = 1.0

    def __post_init__(self) -> None:
        self.require("weight")
        check_no_password(objectives=self.objectives)

    def check(self, setting: PlanContext) -> None:
        self._names(setting.pipeline)

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        if "links" not in self._names(trainer.pipeline):
            return training_data
        task, seeds = trainer.pipeline.task, training_data.examples.seeds
        # As far as each label's own window, which the splits allow for.
        starts, places = np.unique(seeds[:, CUTOFF], return_inverse=True)
        ahead = seeds.copy()
        ahead[:, CUTOFF] = np.array([task.horizon.after(int(x)) for x in starts])[places]
        return replace(
            training_data, hints=coming_links(trainer.point_in_time, task.entity, ahead, trainer.frame.unit)
        )

    def learner(self, gnn: FittedGNN, trainer: "Trainer") -> nn.Module:
        return _WithPretexts(gnn, self._names(trainer.pipeline), self.weight)

    def _names(self, pipeline: "FeaturePipeline") -> list[str]:
        task = pipeline.task
        ahead = bool(task.horizon) and not task.per_row
        return objectives_for(self.objectives, pipeline.point_in_time_schema, task.entity, ahead)


class _WithPretexts(nn.Module):
    def __init__(self, gnn: FittedGNN, objectives: Sequence[str], weight: float) -> None:
        super().__init__()
        self.network, self.config, self.weight = gnn.network, gnn.config, weight
        self.pretexts, self.links = (
            Pretexts(gnn, objectives),
            nn.Linear(gnn.network.width, MOST_TARGETS),
        )
        self.to(gnn.frame.device)

    def forward(self, batch: Batch) -> Tensor:
        states = self.network.represent(batch)
        if self.training:
            losses = self.pretexts(self.network, batch, states)
            if batch.hints is not None:
                losses = losses + completion_losses(self.links(states).float(), batch.hints)
            add_to_loss(self.weight * losses.mean())
        return self.network.decide(states, batch)
