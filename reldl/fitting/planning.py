"""What plans settle before a fit reads its inputs."""

from collections.abc import Sequence

import torch

from reldl.audit.review import Review
from reldl.database import Database
from reldl.fitting.study import Study
from reldl.inputs import Inputs
from reldl.labels import Task
from reldl.labels.budget import within_budget
from reldl.labels.examples import Labels
from reldl.nn.config import GNN
from reldl.plans.plan import Plan, Setting
from reldl.training.checkpoints import Checkpoint


def settle_plans(
    plans: Sequence[Plan],
    db: Database,
    task: Task,
    labels: Labels,
    decided: Review,
    network: GNN | None,
    seed: int,
) -> None:
    """Refuse the plans that cannot serve the task, and add the columns that they leave out to the audit's."""
    if not plans:
        return
    source = task.snapshot(db)
    inputs = Inputs(task, decided.apply(source.schema), source.timezone, decided.outcomes)

    def trial() -> Study:
        sample = within_budget(labels, source.shelf.memory_limit, seed)
        inputs.fit_edges(inputs.snapshot(db), sample)
        return Study(inputs, db, sample, True, seed, torch.device("cpu"), None, Checkpoint(None))

    for plan in plans:
        plan.check(Setting(network, labels, inputs, source.schema))
    for plan in plans:
        for table, reasons in plan.left_out(trial).items():
            decided.left_out[table] |= reasons
