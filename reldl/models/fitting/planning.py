"""What plans settle before a fit reads its inputs."""

from collections.abc import Sequence

import torch

from reldl.data.reader import Reader
from reldl.features.inputs import Inputs
from reldl.models.fitting.plan import Plan, PlanContext
from reldl.models.fitting.trainer import Trainer
from reldl.models.training.checkpoints import Checkpoint
from reldl.nn.config import GNN
from reldl.task.audit.review import Review
from reldl.task.labels import Task
from reldl.task.labels.budget import within_budget
from reldl.task.labels.examples import Labels


def settle_plans(
    plans: Sequence[Plan],
    db: Reader,
    task: Task,
    labels: Labels,
    decided: Review,
    networks: Sequence[GNN],
    seed: int,
) -> None:
    """Refuse the plans that cannot serve the task, and add the columns that they leave out to the audit's."""
    if not plans:
        return
    source = task.snapshot(db)
    inputs = Inputs(task, decided.apply(source.schema), source.timezone, decided.outcomes)

    def trial() -> Trainer:
        sample = within_budget(labels, source.array_cache.memory_limit, seed)
        inputs.fit_edges(inputs.snapshot(db), sample)
        return Trainer(inputs, db, sample, True, seed, torch.device("cpu"), None, Checkpoint(None))

    for plan in plans:
        for network in list[GNN | None](networks) or [None]:
            plan.check(PlanContext(network, labels, inputs, source.schema))
    for plan in plans:
        for table, reasons in plan.left_out(trial).items():
            decided.left_out[table] |= reasons
