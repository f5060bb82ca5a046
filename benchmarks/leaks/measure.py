"""What reldl reports for a case, beside what it would have delivered."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import duckdb
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import reldl
from benchmarks.leaks.business import SOONEST_OUTCOME_DAYS
from benchmarks.leaks.generate import Case
from benchmarks.leaks.world import KEY, Array, Input, World

_MOST_REBUILDS = 8
"""With one label a row, only the test rows of so many short stretches are scored."""


@dataclass(frozen=True)
class Result:
    audit: pl.DataFrame
    reported: float | None = None
    live: float | None = None


def measure(case: Case, schema: dict[str, Any], *, audit_only: bool = False) -> Result:
    """Fit on the final database, and score test examples from the database as it stood at their time."""
    world, question = case.world, case.question
    final = world.frames(world.end)
    db = reldl.connect(final, schema=schema)
    entity = world.alias(question.subject.table.name)
    task = reldl.Task(question.sql, entity=entity, horizon=f"{question.horizon_days}d")
    if audit_only:
        return Result(db.audit(task))

    model = reldl.fit(db, task, model="trees", progress=False)
    evaluation = model.evaluate()
    cutoffs = evaluation.by_cutoff()["cutoff"].dt.replace_time_zone(None).to_list()
    groups = list((_rows_by_day if question.per_row else _entities_by_cutoff)(case, final, cutoffs))
    examples = pl.concat(group for _, group in groups)
    live = [
        _scores(case, model, reldl.connect(world.frames(day), schema=schema), group) for day, group in groups
    ]
    reported = evaluation["auroc"]
    if question.per_row:
        # On the same rows, so that the luck of the sample is no part of the gap.
        reported = _auroc(examples, _scores(case, model, db, examples))
    # The model's own audit would also list a table that its trees had no use for.
    return Result(db.audit(task), reported, _auroc(examples, np.concatenate(live)))


def is_used(world: World, planted: Input, audit: pl.DataFrame) -> bool:
    """Whether a model sees an input from its row's time on. What is hidden until later does not count."""
    hidden = pl.col("reason").str.to_lowercase().str.starts_with("hidden")
    used = audit.filter(pl.col("used"), ~hidden, table=world.alias(planted.table))["column"]
    return all(world.alias(planted.table, column) in used for column in planted.columns)


def labels(case: Case, frames: dict[str, pl.DataFrame], **parameters: datetime) -> pl.DataFrame:
    """The `key` and `label` that the question's SQL gives, without the help of reldl."""
    with duckdb.connect() as connection:
        for name, frame in frames.items():
            connection.register(name, frame.to_arrow())
        answer = pl.DataFrame(connection.sql(case.question.sql, params=parameters).to_arrow_table())
    return answer.select(key=pl.nth(0), label=pl.nth(1).cast(pl.Boolean)).drop_nulls().sort("key")


def _entities_by_cutoff(
    case: Case, final: dict[str, pl.DataFrame], cutoffs: list[datetime]
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each test cutoff's day and examples."""
    for cutoff in cutoffs:
        day = case.world.day_of(cutoff)
        until = case.world.moment(day + case.question.horizon_days)
        yield day, labels(case, final, cutoff=cutoff, until=until).with_columns(cutoff=cutoff)


def _rows_by_day(
    case: Case, final: dict[str, pl.DataFrame], cutoffs: list[datetime]
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Days across the test period, each with the examples that came just before it."""
    world, table = case.world, case.question.subject.table
    examples = labels(case, final)
    last = world.end - case.question.horizon_days
    first = min(world.day_of(min(cutoffs)) + 1 + SOONEST_OUTCOME_DAYS, last)
    days = np.arange(first, last + 1, SOONEST_OUTCOME_DAYS)
    for day in days[:: -(-len(days) // _MOST_REBUILDS)].tolist():
        is_fresh = (table.born >= day - SOONEST_OUTCOME_DAYS) & (table.born < day)
        yield day, examples.filter(pl.col("key").is_in(table.keys[is_fresh].tolist()))


def _scores(case: Case, model: reldl.Model, db: reldl.Database, examples: pl.DataFrame) -> Array:
    key = case.world.alias(case.question.subject.table.name, KEY)
    return model.predict(db, examples.drop("label").rename({"key": key}))["prediction"].to_numpy()


def _auroc(examples: pl.DataFrame, scores: Array) -> float:
    if np.isnan(scores).any():
        raise ValueError(f"{np.isnan(scores).sum()} of {len(scores)} examples got no score.")
    return float(roc_auc_score(examples["label"], scores))
