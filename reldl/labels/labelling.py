"""Running a task on a snapshot."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.errors import Error, unknown
from reldl.labels.answers import Answer, read_answer
from reldl.labels.cutoffs import SPLITS, check_order, latest_first, split_at_random, split_by_time, too_short
from reldl.labels.entities import cutoffs_in, key_columns_in, key_of
from reldl.labels.examples import Labels
from reldl.labels.kinds import read_labels
from reldl.labels.past import check_stays_in_window, population, probes
from reldl.labels.query import Query
from reldl.labels.span import Span, covered
from reldl.snapshot.snapshot import Snapshot
from reldl.times import DAY, NEVER

if TYPE_CHECKING:
    from reldl.labels.task import Task

_MOST_CUTOFFS = 512
_ENOUGH_LABELS = 2_000_000
_ENOUGH_CUTOFFS = 8


def label(task: "Task", snapshot: Snapshot) -> Labels:
    key_of(snapshot.schema, task.entity)
    if task.query is None:
        found = _given(task, snapshot)
    elif task.per_row:
        found = _once_a_row(task, task.query, snapshot)
    else:
        found = _at_cutoffs(task, task.query, snapshot)
    kind, values = read_labels(found["label"], task.kind, task.metric)
    cutoffs = found["cutoff"].to_numpy()
    splits = (
        found["split"].to_numpy()
        if "split" in found.columns
        else _split(task, snapshot, kind, values, cutoffs)
    )
    order = np.lexsort([cutoffs, splits])[np.count_nonzero(splits < 0) :]
    weights = found["weight"].to_numpy()[order] if "weight" in found.columns else None
    names = pl.Series(SPLITS).gather(splits[order])
    return Labels(kind, found["row"].to_numpy()[order], cutoffs[order], values.gather(order), names, weights)


def span_of(task: "Task", snapshot: Snapshot) -> Span:
    return covered(snapshot, task.query.tables(snapshot.frames) if task.query else ())


def own_cutoffs(snapshot: Snapshot, entity: str) -> NDArray[np.int64]:
    """The cutoff of each row in a one-label-per-row task: its time, or `NEVER` where nothing has one.

    A date counts from its start, since whatever else happened that day may have come later.
    """
    table, times = snapshot.schema[entity], snapshot.times(entity)
    if not any(other.is_timed for other in snapshot.schema):
        return np.full(len(times), NEVER)
    if not table.is_timed:
        raise Error(
            f"Without $cutoff each row is labelled as of its own time, but {entity!r} has no time while other "
            "tables do, so its future could not be hidden. Use $cutoff and $until, or declare its `time`."
        )
    while table.time is None:
        table = snapshot.schema[table.time_from[0].parent]
    return (
        np.where(times == NEVER, NEVER, times - (DAY - 1))
        if table.types[table.time].kind == "date"
        else times
    )


def _at_cutoffs(task: "Task", query: Query, snapshot: Snapshot) -> pl.DataFrame:
    span, horizon = span_of(task, snapshot), task.horizon
    fixed = {cutoff: SPLITS.index(split) for split, times in (task.cutoffs or {}).items() for cutoff in times}
    candidates = (
        latest_first(span, horizon)
        if task.cutoffs is None
        else (x for x in fixed if horizon.after(x) <= span.end)
    )
    answers: dict[int, Answer] = {}
    with query.on({name: snapshot.frames[name] for name in query.tables(snapshot.frames)}) as run:

        def answer(cutoff: int) -> Answer:
            return read_answer(run(cutoff, horizon.after(cutoff)), snapshot, task.entity, cutoff)

        count = 0
        for cutoff in candidates:
            if (found := answer(cutoff)).height:
                answers[cutoff] = found
                count += found.height
            enough = len(answers) == _MOST_CUTOFFS or (
                count >= _ENOUGH_LABELS and len(answers) >= _ENOUGH_CUTOFFS
            )
            if enough and not fixed:
                break
        # With no answer at all, bad SQL is still reported before a short history.
        answers = answers or {span.end: answer(horizon.before(span.end)).clear()}
    for cutoff in probes(x for x in answers if answers[x].height):
        check_stays_in_window(task, query, snapshot, cutoff, answers[cutoff])
    if task.population:
        members = {cutoff: population(task, task.population, snapshot, cutoff) for cutoff in answers}
        answers = {cutoff: x.filter(np.isin(x["row"], members[cutoff])) for cutoff, x in answers.items()}
    found = _stacked(answers)
    return (
        found.with_columns(split=pl.col("cutoff").replace_strict(fixed, return_dtype=pl.Int64))
        if fixed
        else found
    )


def _once_a_row(task: "Task", query: Query, snapshot: Snapshot) -> pl.DataFrame:
    with query.on({name: snapshot.frames[name] for name in query.tables(snapshot.frames)}) as run:
        found = _dated(read_answer(run(0, 0), snapshot, task.entity, None), snapshot, task.entity)
    if not snapshot.schema[task.entity].is_timed or not task.horizon:
        return found
    return found.filter(pl.col("cutoff") <= task.horizon.before(span_of(task, snapshot).end))


def _dated(answer: Answer, snapshot: Snapshot, entity: str) -> pl.DataFrame:
    found = answer.with_columns(cutoff=own_cutoffs(snapshot, entity)[answer["row"].to_numpy()])
    return found.filter(pl.col("cutoff") != NEVER) if snapshot.schema[entity].is_timed else found


def _given(task: "Task", snapshot: Snapshot) -> pl.DataFrame:
    frame, what = task.given, "The frame of labels"
    if frame is None:
        raise Error("A model file does not hold the labels given to `Task.from_labels`. Make the task again.")
    keys = key_columns_in(frame, snapshot.schema, task.entity, what)
    rest = frame.select(
        name for name in ("label", "weight") if name in frame.columns and name not in keys.columns
    )
    splits = (
        frame["split"].cast(pl.String)
        if "split" in frame.columns
        else pl.repeat(SPLITS[0], frame.height, eager=True)
    )
    for name in set(splits.unique()) - set(SPLITS):
        raise unknown("split", name, SPLITS, what.lower())
    cutoffs = np.zeros(frame.height, np.int64) if task.per_row else cutoffs_in(frame, what)
    groups = (
        pl.DataFrame({"cutoff": cutoffs, "split": splits})
        .with_row_index()
        .partition_by("cutoff", "split", as_dict=True)
    )
    parts = []
    for (cutoff, split), group in sorted(groups.items()):
        answer = read_answer(
            keys.hstack(rest)[group["index"]],
            snapshot,
            task.entity,
            None if task.per_row else cutoff,
            f"{what} holds",
        )
        parts.append(answer.with_columns(cutoff=pl.lit(cutoff, pl.Int64), split=SPLITS.index(split)))
    found = pl.concat(parts, how="vertical_relaxed")
    found = _dated(found, snapshot, task.entity) if task.per_row else found
    if "split" not in frame.columns:
        return found.drop("split")
    timed = found.filter(pl.col("cutoff") != NEVER)
    check_order(
        {x: timed.filter(split=i)["cutoff"].sort().to_list() for i, x in enumerate(SPLITS)}, task.horizon
    )
    return found


def _stacked(answers: dict[int, Answer]) -> pl.DataFrame:
    parts = [answer.with_columns(cutoff=pl.lit(cutoff, pl.Int64)) for cutoff, answer in answers.items()]
    return pl.concat(parts, how="vertical_relaxed")


def _split(
    task: "Task", snapshot: Snapshot, kind: str, values: pl.Series, cutoffs: NDArray[np.int64]
) -> NDArray[np.int64]:
    if not any(table.is_timed for table in snapshot.schema) and task.per_row:
        strata = (
            (values.list.len() if kind == "multilabel" else values).rank("min").to_numpy().astype(np.int64)
        )
        return split_at_random(strata * 10 // (len(values) + 1) if kind == "regression" else strata)
    splits = split_by_time(cutoffs, task.horizon)
    if not (splits == 0).any():
        raise too_short(span_of(task, snapshot), task.horizon, len(np.unique(cutoffs)))
    return splits
