"""The database as it stood earlier, and whom a task covers there."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import keys_in
from reldl.task.labels.clocks import known_times, stamp_times
from reldl.task.labels.entities import key_of, rows_of
from reldl.task.labels.examples import Labels
from reldl.task.labels.loading import Arrivals
from reldl.task.labels.query import Query
from reldl.task.labels.spec import TaskSpec
from reldl.task.labels.wall_times import from_wall
from reldl.utils.errors import Error
from reldl.utils.times import NEVER

_MISMATCH = 0.01
"""The share of entities on which a population and the labels may differ."""


def probes(cutoffs: Iterable[int], count: int = 3) -> list[int]:
    """A few cutoffs, spread from the first to the last."""
    ordered = sorted(set(map(int, cutoffs)))
    indices = np.linspace(0, len(ordered) - 1, min(count, len(ordered))).astype(int)
    return [ordered[index] for index in indices]


def visible(snapshot: Snapshot, table: str) -> Arrivals:
    """When a model may see each row, and each cell that is `known_at` a later time."""
    declared = snapshot.schema[table]
    present = set(snapshot.frames[table].columns)
    stamps = {stamp: stamp for stamp in declared.known_at.values()} | declared.known_at
    cells = {
        column: stamp_times(snapshot, table, stamp)
        for column, stamp in stamps.items()
        if {column, stamp} <= present
    }
    return Arrivals(known_times(snapshot, table), cells)


def _at_own_times(snapshot: Snapshot, table: str) -> Arrivals:
    """Like `visible`, but each row stays as it was at first, without the cells that came later."""
    declared = snapshot.schema[table]
    arrivals = visible(snapshot, table)
    clocks = {declared.time, declared.known_at.get(declared.time or "")}
    cells = {
        column: np.full(len(times), NEVER) for column, times in arrivals.cells.items() if column not in clocks
    }
    return Arrivals(arrivals.rows, cells)


def populations(
    task: TaskSpec, query: Query | None, snapshot: Snapshot, cutoffs: Iterable[int]
) -> Iterator[NDArray[np.int64]]:
    """For each cutoff, the entity rows that exist and, given a query, that it returns from what is visible."""
    born = exists_from(snapshot, task.entity)
    key = key_of(snapshot.schema, task.entity)
    cutoffs = list(cutoffs)
    instants = from_wall(cutoffs, task.timezone)
    if query is None:
        yield from (np.flatnonzero(born < instant) for instant in instants)
        return
    origin = "The population SQL returns" if query is task.population else "The task's SQL returns"
    arrivals = _at_own_times if task.per_row else visible
    with query.on(snapshot, lambda table: arrivals(snapshot, table)) as run:
        for cutoff, instant in zip(cutoffs, instants, strict=True):
            window = (0, 0) if task.per_row else (cutoff, task.horizon.after(cutoff))
            result = run(*window, before=instant)
            if query is task.population and result.width != len(key):
                raise Error(f"{origin} the columns {result.columns}. It must return just {key}.")
            rows = np.unique(rows_of(snapshot, task.entity, keys_in(result, key).drop_nulls(), origin))
            yield rows[born[rows] < instant]


def exists_from(snapshot: Snapshot, entity: str) -> NDArray[np.int64]:
    """When each entity is known to exist."""
    return np.maximum(snapshot.exists_from(entity), known_times(snapshot, entity))


def are_scored(task: TaskSpec, snapshot: Snapshot, labels: Labels) -> NDArray[np.bool_]:
    """Whether each label's entity existed at its cutoff, as those that `predict` scores by default do."""
    if task.per_row:
        return np.ones(len(labels.rows), bool)
    return exists_from(snapshot, task.entity)[labels.rows] < from_wall(labels.cutoffs, task.timezone)


def labels_everyone(task: TaskSpec, query: Query | None, snapshot: Snapshot, labels: Labels) -> bool:
    """Whether `populations` gives the labelled entities at training cutoffs, so that metrics cover it."""
    cutoffs = probes(np.unique(labels.cutoffs[labels.of("train")]))
    existing = are_scored(task, snapshot, labels)
    for cutoff, members in zip(cutoffs, list(populations(task, query, snapshot, cutoffs)), strict=True):
        labelled = labels.rows[(labels.cutoffs == cutoff) & existing]
        if len(np.setxor1d(labelled, members)) > _MISMATCH * len(labelled):
            return False
    return True
