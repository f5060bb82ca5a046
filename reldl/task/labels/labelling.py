"""Running a task on a snapshot."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import Answer, read_answer
from reldl.task.labels.clocks import has_time, own_cutoffs
from reldl.task.labels.column import read_column
from reldl.task.labels.cutoffs import SPLITS, latest_first, split_at_random, split_by_time, too_short
from reldl.task.labels.duplicates import originals
from reldl.task.labels.entities import key_of
from reldl.task.labels.event_times import by_event_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.given import check_splits, read_given
from reldl.task.labels.kinds import read_labels
from reldl.task.labels.lists import target_key, tidy_lists
from reldl.task.labels.look_ahead import check_stays_in_window
from reldl.task.labels.past import populations
from reldl.task.labels.query import Query
from reldl.task.labels.span import Span, covered
from reldl.utils.times import NEVER

if TYPE_CHECKING:
    from reldl.task.labels.task import Task

_MOST_CUTOFFS = 512
_ENOUGH_LABELS = 2_000_000
_ENOUGH_CUTOFFS = 8


def label(task: "Task", snapshot: Snapshot) -> Labels:
    """The task's labels. A snapshot keeps those of the last task."""
    return snapshot.memoize("labels", lambda: _label(task, snapshot), (task, task.to_dict()))


def _label(task: "Task", snapshot: Snapshot) -> Labels:
    key_of(snapshot.schema, task.entity)
    if task.target is not None:
        target_key(snapshot.schema, task.target)
    found = examples_of(task, snapshot)
    kind, values = read_labels(found["label"], task.kind, task.metric, task.column)
    if task.target is not None:
        values = tidy_lists(values, snapshot, task.target)
    splits = _splits(task, snapshot, found, kind, values)
    order = np.lexsort([found["cutoff"].to_numpy(), splits])[np.count_nonzero(splits < 0) :]
    rows, cutoffs = (found[name].to_numpy()[order] for name in ("row", "cutoff"))
    weights = found["weight"].to_numpy()[order] if "weight" in found.columns else None
    return Labels(kind, rows, cutoffs, values.gather(order), pl.Series(SPLITS).gather(splits[order]), weights)


def span_of(task: "Task", snapshot: Snapshot) -> Span:
    def find() -> Span:
        if task.query is None:
            return covered(snapshot, ())
        return covered(by_event_time(snapshot, task.query), task.query.tables(snapshot.frames))

    return Span(*snapshot.memoize_arrays(("span", task.sql), lambda: [(np.array(find()),)])[0].tolist())


def examples_of(task: "Task", snapshot: Snapshot) -> pl.DataFrame:
    """Each example's `row`, `label` and `cutoff`, and any `weight` and `split`."""
    if task.column is not None and task.given is None:
        found = read_column(snapshot, task.entity, task.column, task.pair)
    elif task.query is None:
        given = read_given(task, snapshot)
        return _at_own_times(given, snapshot, task.entity) if task.per_row else given
    elif not task.per_row:
        return _at_cutoffs(task, task.query, snapshot)
    else:
        with task.query.on(snapshot) as run:
            found = read_answer(run(0, 0), snapshot, task.entity, None)
    found = _at_own_times(found, snapshot, task.entity)
    if has_time(snapshot) and task.horizon:
        found = found.filter(pl.col("cutoff") <= task.horizon.before(span_of(task, snapshot).complete))
    return found


def _at_own_times(found: pl.DataFrame, snapshot: Snapshot, entity: str) -> pl.DataFrame:
    found = found.with_columns(cutoff=own_cutoffs(snapshot, entity)[found["row"].to_numpy()])
    return found.filter(pl.col("cutoff") != NEVER) if has_time(snapshot) else found


def _at_cutoffs(task: "Task", query: Query, snapshot: Snapshot) -> pl.DataFrame:
    span, horizon = span_of(task, snapshot), task.horizon
    cutoffs = _finished(task, span)
    with query.on(snapshot, runs=len(cutoffs)) as run:

        def answer(cutoff: int) -> Answer:
            return read_answer(run(cutoff, horizon.after(cutoff)), snapshot, task.entity, cutoff)

        answers, count = {}, 0
        for cutoff in cutoffs:
            if (found := answer(cutoff)).height:
                answers[cutoff], count = found, count + found.height
            if not task.cutoffs and _is_enough(len(answers), count):
                break
        if not answers:
            # Running the SQL once gives the labels' type, and reports bad SQL before a short history.
            return answer(span.end).clear().with_columns(cutoff=pl.lit(NEVER))
    check_stays_in_window(task, query, by_event_time(snapshot, query), answers, span.end)
    if task.population:
        for cutoff, rows in zip(answers, populations(task, task.population, snapshot, answers), strict=True):
            answers[cutoff] = answers[cutoff].filter(np.isin(answers[cutoff]["row"], rows))
    parts = [found.with_columns(cutoff=pl.lit(cutoff, pl.Int64)) for cutoff, found in answers.items()]
    return pl.concat(parts, how="vertical_relaxed")


def _finished(task: "Task", span: Span) -> list[int]:
    """The cutoffs to try: those whose windows the data covers."""
    if task.cutoffs is None:
        return list(latest_first(span, task.horizon))
    return [x for times in task.cutoffs.values() for x in times if task.horizon.after(x) <= span.complete]


def _is_enough(cutoffs: int, labels: int) -> bool:
    return cutoffs >= _MOST_CUTOFFS or (labels >= _ENOUGH_LABELS and cutoffs >= _ENOUGH_CUTOFFS)


def _splits(
    task: "Task", snapshot: Snapshot, found: pl.DataFrame, kind: str, values: pl.Series
) -> NDArray[np.int64]:
    """Each example's place in `SPLITS`, or -1 for none."""
    if "split" in found.columns:
        check_splits(found, task.horizon)
        return found["split"].to_numpy()
    if task.cutoffs:
        places = {cutoff: SPLITS.index(split) for split, times in task.cutoffs.items() for cutoff in times}
        return found["cutoff"].replace_strict(places, return_dtype=pl.Int64).to_numpy()
    if task.per_row and not has_time(snapshot):
        firsts, groups = np.unique(originals(task, snapshot, found["row"].to_numpy()), return_inverse=True)
        return split_at_random(kind, values.gather(firsts))[groups]
    splits = split_by_time(found["cutoff"].to_numpy(), task.horizon)
    if not (splits == 0).any():
        raise too_short(span_of(task, snapshot), task.horizon, found["cutoff"].n_unique(), task.column)
    return splits
