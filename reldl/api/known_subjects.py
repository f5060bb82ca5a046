"""The second figure of a fit whose rows were split by a guess at their subjects."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from reldl.api.database import Database
from reldl.api.model import Model
from reldl.models.training.boosters import has_lightgbm
from reldl.models.training.budget import Budget
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.task.task import task_from_spec

_TIME_SHARE = 0.2


def subject_notes(
    fit: Callable[..., Model], db: Database, task: TaskSpec, labels: Labels, budget: Budget
) -> list[str]:
    """Say how the rows were split, and what trees score if new rows belong to subjects that they know."""
    if labels.guessed_subjects is None:
        return []
    note = f"{labels.guessed_subjects} So these metrics are for new subjects."
    seconds = _TIME_SHARE * budget.seconds_left
    if has_lightgbm() and seconds >= 1:
        by_row = fit(
            db,
            task_from_spec(replace(task, split_by=False)),
            model="trees",
            seed=budget.seed,
            time_budget=timedelta(seconds=int(seconds)) if math.isfinite(seconds) else None,
            refit=False,
            progress=False,
        ).evaluate()
        note += f" On more rows of known subjects, trees get {by_row.metric} {by_row[by_row.metric]:.4g}."
    return [f"{note} If new rows will belong to known subjects, give the task split_by=False."]
