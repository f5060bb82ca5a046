"""From a task's options, as a user gave them or as a file holds them, to a checked `TaskSpec`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from reldl.task.kinds import TASK_KINDS, task_kind
from reldl.task.labelers.column import ColumnLabels
from reldl.task.labelers.given import NoLabels
from reldl.task.labelers.sql import sql_labeler
from reldl.task.labels.cutoffs import read_cutoffs
from reldl.task.labels.query import Query
from reldl.task.labels.spec import DEFAULT_K, TaskSpec
from reldl.utils.errors import Error, check_no_password, unknown
from reldl.utils.times import Duration, Moment
from reldl.utils.validation import check_count

SplitBy = str | Sequence[str] | Literal[False] | None


def build_spec(
    sql: str | None,
    *,
    entity: str,
    horizon: str | timedelta | None,
    gap: str | timedelta | None,
    kind: str | None,
    target: str | None,
    k: int,
    repeats: bool,
    metric: str | None,
    cutoffs: Mapping[str, Iterable[Moment]] | None,
    population: str | None,
    split_by: SplitBy,
) -> TaskSpec:
    """Parse and check the arguments of `Task`."""
    if not isinstance(entity, str):
        raise Error(f"`entity` is {entity!r:.80}. Give the name of one table, such as entity='customers'.")
    check_no_password(entity=entity, target=target)
    if kind is None and target is not None:
        kind = next(name for name, candidate in TASK_KINDS.items() if candidate.has_target)
    task = TaskSpec(
        entity=entity,
        labeler=NoLabels(per_row=False) if sql is None else sql_labeler(sql),
        population=None if population is None else Query(population),
        horizon=Duration() if horizon is None else Duration.parse(horizon, "horizon"),
        gap=Duration() if gap is None else Duration.parse(gap, "gap"),
        kind=kind,
        metric=metric,
        target=target,
        k=k,
        repeats=repeats,
        split_by=_read_split_by(split_by),
    )
    if task.query and not task.per_row and not task.horizon:
        raise Error('The task needs a horizon: how far its label looks ahead, such as horizon="30d".')
    if task.per_row and (cutoffs is not None or (task.population and task.population.parameters)):
        raise Error(
            "SQL without $cutoff labels each row once, as of its own time, so it takes no `cutoffs`, and no "
            "$cutoff in its `population`. Bound the outcome with $cutoff and $until, or leave those out."
        )
    _check_kind_and_metric(kind, metric)
    check_ranking_options(task)
    if target is not None:
        task = replace(task, k=check_count("k", k, least=1))
    if cutoffs is None:
        return task
    return replace(task, cutoffs=read_cutoffs(cutoffs, task.horizon))


def spec_from_dict(stored: Mapping[str, Any]) -> TaskSpec:
    """Read what `TaskSpec.to_dict` wrote."""
    task = build_spec(
        stored["sql"],
        entity=stored["entity"],
        horizon=stored["horizon"],
        gap=stored["gap"],
        kind=stored["kind"],
        target=stored.get("target"),
        k=stored.get("k", DEFAULT_K),
        repeats=stored.get("repeats", True),
        metric=stored["metric"],
        cutoffs=stored["cutoffs"],
        population=stored["population"],
        split_by=stored.get("split_by"),
    )
    task = replace(task, timezone=stored.get("timezone", "UTC"))
    if stored.get("column") is not None:
        task = replace(task, labeler=ColumnLabels(stored["column"], stored.get("pair")))
    elif stored["sql"] is None:
        task = replace(task, labeler=NoLabels(stored["per_row"]))
    # Format 1 has no checksum, and a damaged name must not pass for an option that was left out.
    strangers = stored.keys() - task.to_dict().keys()
    if strangers:
        raise ValueError(f"Unknown task options: {sorted(strangers)}")
    return task


def check_ranking_options(task: TaskSpec) -> None:
    """`target`, `k` and `repeats` must suit each other, the kind and the labeler."""
    needs_target = task.kind is not None and task_kind(task.kind).has_target
    if task.target is None:
        if needs_target or task.k != DEFAULT_K or task.repeats is not True:
            raise Error(
                '`kind="ranking"`, `k` and `repeats` need the table whose keys the label lists. '
                'Name it, such as target="products".'
            )
        return
    if not isinstance(task.target, str):
        raise Error(f"`target` is {task.target!r:.80}. Give the name of one table, such as 'products'.")
    if not needs_target:
        raise Error(f"A task with a `target` is a ranking task, not {task.kind!r}. Leave one of them out.")
    if task.per_row:
        raise Error(
            "A ranking task needs cutoffs, which decide what items exist. Bound the outcome with $cutoff "
            "and $until, or give the labels a `cutoff` column."
        )
    if not isinstance(task.repeats, bool):
        raise Error(f"`repeats` is {task.repeats!r:.80}. Give true or false.")


def _read_split_by(split_by: SplitBy) -> tuple[str, ...] | Literal[False] | None:
    if split_by is None or split_by is False:
        return split_by
    check_no_password(split_by=split_by)
    columns = tuple(split_by) if isinstance(split_by, list | tuple) else (split_by,)
    if not columns or not all(isinstance(column, str) for column in columns):
        raise Error(
            f"`split_by` is {split_by!r:.80}. Name the column or columns that tell subjects apart, such as "
            "split_by='patient_id', or give False to split row by row."
        )
    return tuple(map(str, columns))


def _check_kind_and_metric(kind: str | None, metric: str | None) -> None:
    possible = TASK_KINDS.values() if kind is None else [task_kind(kind)]
    metrics = [name for candidate in possible for name in candidate.metrics]
    if metric is not None and metric not in metrics:
        raise unknown("metric", metric, metrics)
