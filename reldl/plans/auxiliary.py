"""Pretraining's losses beside the task's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn

from reldl.errors import check_no_password
from reldl.graph.walk import CUTOFF
from reldl.nn.network import Batch
from reldl.nn.penalties import add_to_loss
from reldl.plans.plan import Plan, Setting
from reldl.pretraining.coming import MOST_TARGETS, coming_links
from reldl.pretraining.pretexts import Pretexts, completion_losses, objectives_for
from reldl.scoring.neural import Neural
from reldl.training.loop import Lesson

if TYPE_CHECKING:
    from reldl.fitting.study import Study
    from reldl.inputs import Inputs


@dataclass(frozen=True)
class Auxiliary(Plan):
    """The `objectives` of `pretrain`, on the labelled examples, are added to the loss with this `weight`."""

    excludes = ("across", "workers")
    objectives: str | Sequence[str] | None = None
    weight: float = 1.0

    def __post_init__(self) -> None:
        self.require("weight")
        check_no_password(objectives=self.objectives)

    def check(self, setting: Setting) -> None:
        self._names(setting.inputs)

    def lesson(self, lesson: Lesson, study: "Study") -> Lesson:
        if "links" not in self._names(study.inputs):
            return lesson
        task, seeds = study.inputs.task, lesson.examples.seeds
        # As far as each label's own window, which the splits allow for.
        starts, places = np.unique(seeds[:, CUTOFF], return_inverse=True)
        ahead = seeds.copy()
        ahead[:, CUTOFF] = np.array([task.horizon.after(int(x)) for x in starts])[places]
        return replace(lesson, hints=coming_links(study.revealed, task.entity, ahead, study.frame.unit))

    def learner(self, neural: Neural, study: "Study") -> nn.Module:
        return _WithPretexts(neural, self._names(study.inputs), self.weight)

    def _names(self, inputs: "Inputs") -> list[str]:
        task = inputs.task
        ahead = bool(task.horizon) and not task.per_row
        return objectives_for(self.objectives, inputs.revealed_schema, task.entity, ahead)


class _WithPretexts(nn.Module):
    def __init__(self, neural: Neural, objectives: Sequence[str], weight: float) -> None:
        super().__init__()
        self.network, self.config, self.weight = neural.network, neural.config, weight
        self.pretexts, self.links = (
            Pretexts(neural, objectives),
            nn.Linear(neural.network.width, MOST_TARGETS),
        )
        self.to(neural.frame.device)

    def forward(self, batch: Batch) -> Tensor:
        states = self.network.represent(batch)
        if self.training:
            losses = self.pretexts(self.network, batch, states)
            if batch.hints is not None:
                losses = losses + completion_losses(self.links(states).float(), batch.hints)
            add_to_loss(self.weight * losses.mean())
        return self.network.decide(states, batch)
