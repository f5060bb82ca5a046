"""What plans settle before a fit reads its inputs."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from reldl.data.reader import Reader
from reldl.features.pipeline import FeaturePipeline
from reldl.models.fitting.plan import FitSetup, Plan, PlanContext
from reldl.models.fitting.trainer import EntityTrainer
from reldl.models.training.checkpoints import Checkpoint
from reldl.nn.config import GNN
from reldl.task.audit.review import Review
from reldl.task.labels.budget import within_budget
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec


def settle_plans(
    plans: Sequence[Plan],
    db: Reader,
    task: TaskSpec,
    labels: Labels,
    audit: Review,
    networks: Sequence[GNN],
    seed: int,
) -> Review:
    """Refuse the plans that cannot serve the task, and return the audit with the columns that they leave out."""
    if not plans:
        return audit
    source = task.snapshot(db)
    pipeline = FeaturePipeline.after_audit(source, audit, task)

    def trial() -> PlanContext:
        """The examples of a fit with every column that the audit allows, and without plans."""
        sample = within_budget(labels, source.array_cache.memory_limit, seed)
        fitted = pipeline.fit(pipeline.snapshot(db), sample)
        trainer = EntityTrainer(
            fitted,
            db,
            sample,
            needs_features=True,
            seed=seed,
            device=torch.device("cpu"),
            workers=None,
            checkpoint=Checkpoint(None),
        )
        return trainer.plan_context

    each_network: Sequence[GNN | None] = networks if networks else (None,)
    for plan in plans:
        for network in each_network:
            plan.check(FitSetup(network, labels, pipeline, source.schema))
    left_out = dict(audit.left_out)
    for plan in plans:
        for table, reasons in plan.left_out(trial).items():
            left_out[table] = left_out[table] | reasons
    return replace(audit, left_out=left_out)
