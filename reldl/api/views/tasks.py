"""The view of a task's labels."""

from textwrap import dedent

import polars as pl

from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels import Task
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label
from reldl.utils.views.chart import Chart
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import Beside, Code, Facts, Note, View, ViewBlock
from reldl.utils.views.wording import counted, stored

_MOST_POINTS = 120
_PERIODS = {"1d": "day", "1w": "week", "1mo": "month", "1q": "quarter", "1y": "year"}
_MOST_CLASSES = 5


def task_view(task: Task, snapshot: Snapshot) -> View:
    labels = label(task, snapshot)
    frame = pl.DataFrame([time_column("cutoff", labels.cutoffs)]).with_columns(
        row=labels.rows, label=labels.values, split=labels.splits
    )
    measures = _measures(labels)
    splits = frame.group_by("split", maintain_order=True).agg(
        labels=pl.len(),
        entities=pl.col("row").n_unique(),
        **{"first cutoff": pl.col("cutoff").min(), "last cutoff": pl.col("cutoff").max()},
        **measures,
    )
    blocks = [*definition(task, labels.kind), Grid("Splits", splits.columns, splits.rows())]
    if len(labels.classes) > _MOST_CLASSES:
        blocks.append(Note(f"Of {len(labels.classes):,} classes, the {_MOST_CLASSES} commonest are shown."))
    if frame["cutoff"].is_not_null().any():
        blocks.append(_over_time(frame, measures, labels.kind))
    return View(f"{counted(frame.height, 'label')} for {task.entity}", blocks)


def definition(task: Task, kind: str) -> list[ViewBlock]:
    """What a task asks for."""
    facts = {
        "entity": task.entity,
        "kind": kind,
        "target": task.target
        and f"the top {task.k} of {task.target}{'' if task.repeats else ', no repeats'}",
        "horizon": task.horizon,
        "gap": task.gap,
        "metric": task.metric,
        "labelled": "once a row" if task.per_row else "at cutoffs",
    }
    blocks: list[ViewBlock] = [Facts({name: str(value) for name, value in facts.items() if value})]
    origin = "were given as a frame" if task.column is None else f"are the column {task.column!r}"
    blocks.append(Code(dedent(task.sql).strip()) if task.sql else Note(f"The labels {origin}."))
    if task.population:
        blocks += [Note("Its population:"), Code(dedent(task.population.sql).strip())]
    return blocks


def _measures(labels: Labels) -> dict[str, pl.Expr]:
    """What sums up a group of labels."""
    value = pl.col("label")
    if labels.kind == "binary":
        return {"positive share": value.mean()}
    if labels.kind == "regression":
        return {"mean": value.mean(), "median": value.median()}
    if labels.kind == "ranking":
        return {"mean length": value.list.len().mean()}
    several = labels.kind == "multilabel"
    counts = (
        (labels.values.explode() if several else labels.values).drop_nulls().alias("class").value_counts()
    )
    commonest = counts.sort("count", "class", descending=[True, False])["class"].head(_MOST_CLASSES)
    return {
        f"share of {stored(x)}": (value.list.contains(x) if several else value == x).mean() for x in commonest
    }


def _over_time(frame: pl.DataFrame, measures: dict[str, pl.Expr], kind: str) -> Beside:
    cutoffs, period = frame["cutoff"], "cutoff"
    for every, name in _PERIODS.items():
        if cutoffs.n_unique() > _MOST_POINTS:
            cutoffs, period = frame["cutoff"].dt.truncate(every), name
    points = frame.group_by(at=cutoffs.dt.epoch("us")).agg(labels=pl.len(), **measures).sort("at")
    starts = frame.group_by("split", maintain_order=True).agg(pl.col("cutoff").min().dt.epoch("us"))
    # A split's band begins midway between its first point and the point before.
    bands = {x: (at + max(points["at"].filter(points["at"] < at), default=at)) / 2 for x, at in starts.rows()}
    counts, rates = {"labels": points["at", "labels"].rows()}, {x: points["at", x].rows() for x in measures}
    title = {"binary": "Positive share", "regression": "Label", "ranking": "Items in a list"}.get(
        kind, "Classes"
    )
    return Beside(
        [
            Chart("Number of labels", period, counts, timed=True, bars=True, bands=bands),
            Chart(
                title, period, rates, timed=True, percent=kind not in ("regression", "ranking"), bands=bands
            ),
        ]
    )
