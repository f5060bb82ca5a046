"""The view of a task's labels."""

from textwrap import dedent

import polars as pl

from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.kinds import TaskKind
from reldl.task.kinds.classification import CLASSES_SHOWN
from reldl.task.labels.labelling import label
from reldl.task.labels.spec import TaskSpec
from reldl.utils.views.chart import Chart
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import Beside, Code, Facts, Note, View, ViewBlock
from reldl.utils.views.wording import counted

_MOST_POINTS = 120
_PERIODS = {"1d": "day", "1w": "week", "1mo": "month", "1q": "quarter", "1y": "year"}


def task_view(task: TaskSpec, snapshot: Snapshot) -> View:
    labels = label(task, snapshot)
    frame = pl.DataFrame([time_column("cutoff", labels.cutoffs)]).with_columns(
        row=labels.rows, label=labels.values, split=labels.splits
    )
    measures = labels.task_kind.summaries(labels.values)
    splits = frame.group_by("split", maintain_order=True).agg(
        labels=pl.len(),
        entities=pl.col("row").n_unique(),
        **{"first cutoff": pl.col("cutoff").min(), "last cutoff": pl.col("cutoff").max()},
        **measures,
    )
    blocks = [*definition(task, labels.kind), Grid("Splits", splits.columns, splits.rows())]
    if len(labels.classes) > CLASSES_SHOWN:
        blocks.append(Note(f"Of {len(labels.classes):,} classes, the {CLASSES_SHOWN} commonest are shown."))
    if frame["cutoff"].is_not_null().any():
        blocks.append(_over_time(frame, measures, labels.task_kind))
    return View(f"{counted(frame.height, 'label')} for {task.entity}", blocks)


def definition(task: TaskSpec, kind: str) -> list[ViewBlock]:
    """What a task asks for."""
    target = None
    if task.target:
        target = f"the top {task.k} of {task.target}"
        if not task.repeats:
            target += ", no repeats"
    facts = {
        "entity": task.entity,
        "kind": kind,
        "target": target,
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


def _over_time(frame: pl.DataFrame, measures: dict[str, pl.Expr], kind: TaskKind) -> Beside:
    cutoffs = frame["cutoff"]
    period = "cutoff"
    for every, name in _PERIODS.items():
        if cutoffs.n_unique() > _MOST_POINTS:
            cutoffs = frame["cutoff"].dt.truncate(every)
            period = name
    points = frame.group_by(at=cutoffs.dt.epoch("us")).agg(labels=pl.len(), **measures).sort("at")
    starts = frame.group_by("split", maintain_order=True).agg(pl.col("cutoff").min().dt.epoch("us"))
    # A split's band begins midway between its first point and the point before.
    bands = {}
    for split, first in starts.rows():
        earlier = points["at"].filter(points["at"] < first)
        bands[split] = (first + max(earlier, default=first)) / 2
    counts = {"labels": points["at", "labels"].rows()}
    rates = {name: points["at", name].rows() for name in measures}
    return Beside(
        [
            Chart("Number of labels", period, counts, timed=True, bars=True, bands=bands),
            Chart(kind.summary_title, period, rates, timed=True, percent=kind.is_categorical, bands=bands),
        ]
    )
