"""The database as it stood earlier, and what task SQL says of it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.errors import Error
from reldl.labels.answers import Answer, differing, read_answer
from reldl.labels.entities import key_of, keys_at, rows_of, show_key
from reldl.labels.examples import Labels
from reldl.labels.query import Query
from reldl.snapshot.snapshot import Snapshot
from reldl.times import NEVER, show

if TYPE_CHECKING:
    from reldl.labels.task import Task

_PROBES = 3


def probes(cutoffs: Iterable[int]) -> list[int]:
    """A few cutoffs, spread from the first to the last."""
    ordered = sorted(set(map(int, cutoffs)))
    return (
        sorted({ordered[i] for i in np.linspace(0, len(ordered) - 1, _PROBES).astype(int)}) if ordered else []
    )


def check_stays_in_window(
    task: "Task", query: Query, snapshot: Snapshot, cutoff: int, answer: Answer
) -> None:
    """Refuse SQL whose answer changes when the rows after `$until` are taken away."""
    until = task.horizon.after(cutoff)
    readable = {name: _stamped(snapshot, name) <= until for name in query.tables(snapshot.frames)}
    with query.on({name: snapshot.frames[name].filter(rows) for name, rows in readable.items()}) as run:
        bounded = read_answer(run(cutoff, until), snapshot, task.entity, cutoff)
    rows = differing(answer, bounded)
    # An entity from after the window keeps its label, which no row of the window can contradict.
    rows = rows[readable[task.entity][rows]] if task.entity in readable else rows
    if len(rows):
        raise Error(
            f"The task's SQL reads past $until: at the cutoff {show(cutoff)}, its result for the entity "
            f"{show_key(keys_at(snapshot, task.entity, rows, ()))} changes when the rows after {show(until)} are "
            "removed. Bound every timed table with `< $until`, or lengthen the horizon. If the SQL picks rows "
            "arbitrarily (random(), first(), LIMIT), make it pick the same ones each time."
        )


def _stamped(snapshot: Snapshot, name: str) -> NDArray[np.int64]:
    """Row times as SQL sees them: dates at their start, no delay, and no time at all as long ago."""
    table = snapshot.schema[name]
    if table.time:
        times = snapshot.frames[name][table.time].cast(pl.Datetime("us")).to_physical().fill_null(-NEVER)
        return times.to_numpy()
    parents = [
        np.append(_stamped(snapshot, x.parent), [-NEVER] * 2)[snapshot.parents(x)] for x in table.time_from
    ]
    latest: NDArray[np.int64] = np.max([np.full(snapshot.frames[name].height, -NEVER), *parents], axis=0)
    return latest


def population(task: "Task", query: Query | None, snapshot: Snapshot, cutoff: int) -> NDArray[np.int64]:
    """The entity rows that exist at the cutoff and, given a query, that it returns from what is visible."""
    exists = snapshot.exists_from(task.entity) < cutoff
    if query is None:
        return np.flatnonzero(exists)
    visible = {
        x: snapshot.frames[x].filter(snapshot.times(x) < cutoff) for x in query.tables(snapshot.frames)
    }
    with query.on(visible) as run:
        found = run(cutoff, task.horizon.after(cutoff))
    key = key_of(snapshot.schema, task.entity)
    if query is task.population and found.width != len(key):
        raise Error(f"The population SQL returns the columns {found.columns}. It must return just {key}.")
    rows = np.unique(
        rows_of(snapshot, task.entity, found[:, : len(key)].drop_nulls(), "The task's SQL returns")
    )
    return rows[exists[rows]]


def labels_everyone(task: "Task", query: Query | None, snapshot: Snapshot, labels: Labels) -> bool:
    """Whether `population` gives the labelled entities at training cutoffs, so that metrics cover it."""
    exists_from = snapshot.exists_from(task.entity)
    for cutoff in probes(np.unique(labels.cutoffs[labels.of("train")])):
        labelled = labels.rows[(labels.cutoffs == cutoff) & (exists_from[labels.rows] < cutoff)]
        found = population(task, query, snapshot, cutoff)
        if len(np.setxor1d(labelled, found)) > 0.01 * len(labelled):
            return False
    return True
