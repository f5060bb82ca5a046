"""Deciding which kind of task some labels make."""

import polars as pl

from reldl.task.kinds.base import TaskKind
from reldl.task.kinds.registry import TASK_KINDS, task_kind
from reldl.utils.errors import Error


def read_labels(
    labels: pl.Series, kind: str | None, metric: str | None, column: str | None = None
) -> tuple[TaskKind, pl.Series]:
    """The labels' kind, inferred unless it is given, and the labels in that kind's type.

    If a `column` held the labels, an error names it.
    """
    chosen = None if kind is None else task_kind(kind)
    if chosen and chosen.has_target:
        return chosen, chosen.cast(labels)
    if labels.dtype.is_decimal() or labels.dtype == pl.Null:
        labels = labels.cast(pl.Float64)
    if labels.dtype in (pl.Enum, pl.Categorical):
        labels = labels.cast(pl.String)
    chosen = chosen or _likeliest_kind(labels, metric)
    if chosen is None or not chosen.accepts(labels) or metric not in (None, *chosen.metrics):
        raise _unsuitable(labels, chosen, metric, column)
    return chosen, chosen.cast(labels)


def wants_yes_or_no(kind: str | None, metric: str | None) -> bool:
    """Whether these options leave two values no other reading than no and yes."""
    if kind is not None:
        return task_kind(kind).is_yes_or_no
    possible = [kind for kind in TASK_KINDS.values() if kind.has_one_class and metric in kind.metrics]
    return bool(possible) and all(kind.is_yes_or_no for kind in possible)


def _likeliest_kind(labels: pl.Series, metric: str | None) -> TaskKind | None:
    """The first that accepts the labels and has the metric, or else the first that accepts them."""
    possible = [kind for kind in TASK_KINDS.values() if not kind.has_target and kind.accepts(labels)]
    with_metric = [kind for kind in possible if metric in kind.metrics]
    return next(iter(with_metric or possible), None)


def _unsuitable(labels: pl.Series, kind: TaskKind | None, metric: str | None, column: str | None) -> Error:
    wanted = f"a {kind.name} task" if kind else "any kind of task"
    if metric:
        wanted += f" with the metric {metric!r}"
    subject = "The label"
    fix = "Return a boolean"
    if column is not None:
        subject = f"Column {column!r}"
        fix = "Change `kind` or `metric`. A label is one of two values"
    return Error(
        f"{subject} holds {labels.dtype} values such as {labels.unique().sort().tail(3).to_list()}, which do "
        f"not suit {wanted}. {fix} (binary), a number (regression), text or whole numbers (multiclass), "
        "or a list of them (multilabel)."
    )
