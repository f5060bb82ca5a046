"""Refusing SQL that reads past `$until`: its answers must not change when what came later is taken away."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import Answer, differing, read_answer
from reldl.task.labels.clocks import Times, earliest_instants, starts
from reldl.task.labels.entities import keys_at, show_key
from reldl.task.labels.loading import Arrivals
from reldl.task.labels.past import probes
from reldl.task.labels.query import Query, Runner
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error
from reldl.utils.times import ALWAYS, NEVER, midnight, show

_ROWS_TO_SCAN = 1_000_000
_STAMPS_TO_TRY = 3
_PLACES_TO_TRY = (0.5, 0.7, 0.9)
"""Quantiles of a table's times."""


def check_stays_in_window(
    task: TaskSpec, query: Query, snapshot: Snapshot, answers: Mapping[int, Answer], end: int
) -> None:
    """Run the SQL again without the rows, and then the times, that came after each window.

    `end` is where the data ends. Small tables are tried at more cutoffs.
    """
    tables = query.tables(snapshot.frames)
    height = sum(snapshot.frames[name].height for name in tables)
    cutoffs = probes(answers, min(max(_ROWS_TO_SCAN // (height + 1), 3), 32))
    row_times = {name: _as_sql_sees(starts(snapshot, name, "UTC")) for name in {*tables, task.entity}}

    def compare(cells: dict[str, dict[str, Times]], how: Literal["full", "inner"], what: str) -> None:
        with query.on(snapshot, lambda name: Arrivals(row_times[name], cells.get(name, {}))) as run:
            for cutoff in cutoffs:
                until = task.horizon.after(cutoff)
                bounded = read_answer(run(cutoff, until, before=until + 1), snapshot, task.entity, cutoff)
                changed = differing(answers[cutoff], bounded, how)
                if task.entity in tables:
                    # An entity from after the window keeps its label, which nothing in the window contradicts.
                    changed = changed[row_times[task.entity][changed] <= until]
                if len(changed):
                    entity = show_key(keys_at(snapshot, task.entity, changed, ()))
                    raise Error(
                        f"The task's SQL reads past $until: at the cutoff {show(cutoff)}, its result for the "
                        f"entity {entity} changes when the {what} after {show(until)} are removed. Bound every "
                        "time with `< $until`, or lengthen the horizon. If the SQL picks rows arbitrarily "
                        "(random(), first(), LIMIT), make it pick the same ones each time."
                    )

    compare({}, "full", "rows")
    stamps = {name: _stamps(query, snapshot, name, end) for name in tables}
    stamp_names = sorted(column for columns in stamps.values() for column in columns)
    if stamp_names:
        # A blank makes a comparison NULL, and so drops a label that was sound. Only a changed one counts.
        compare(stamps, "inner", f"times in {' and '.join(map(repr, stamp_names))}")


def includes_until(task: TaskSpec, query: Query, snapshot: Snapshot, stamps: Times) -> bool:
    """Whether the SQL reads the rows dated exactly `$until`, as `<= $until` does. Rows have these `stamps`."""
    with query.on(snapshot, lambda name: row_arrivals(snapshot, name)) as run:
        untils = stamps[-_STAMPS_TO_TRY:].tolist()
        return any(
            _changes(task, snapshot, run, task.horizon.before(until), until, until + 1) for until in untils
        )


def reads_outcomes_in(task: TaskSpec, query: Query, snapshot: Snapshot, table: str) -> bool:
    """Whether the SQL's result depends on the table's rows from the cutoff on."""
    times = _as_sql_sees(starts(snapshot, table, "UTC"))
    cutoffs = map(midnight, np.quantile(times[times != ALWAYS], _PLACES_TO_TRY, method="lower").tolist())

    def arrivals(name: str) -> Arrivals:
        return Arrivals(times if name == table else np.full(snapshot.frames[name].height, ALWAYS), {})

    with query.on(snapshot, arrivals) as run:
        return any(_changes(task, snapshot, run, cutoff, cutoff, NEVER) for cutoff in cutoffs)


def row_arrivals(snapshot: Snapshot, table: str) -> Arrivals:
    """Each whole row at the time that SQL reads on it."""
    return Arrivals(_as_sql_sees(starts(snapshot, table, "UTC")), {})


def _changes(task: TaskSpec, snapshot: Snapshot, run: Runner, cutoff: int, earlier: int, later: int) -> bool:
    """Whether the rows that came between two instants change any label at the cutoff."""
    without, with_them = (
        read_answer(run(cutoff, task.horizon.after(cutoff), before=before), snapshot, task.entity, cutoff)
        for before in (earlier, later)
    )
    return len(differing(without, with_them)) > 0


def _stamps(query: Query, snapshot: Snapshot, name: str, end: int) -> dict[str, Times]:
    """The time columns that are filled in when something happens. Plans have no gaps, or run past the end."""
    table = snapshot.schema[name]
    stamps = {}
    for column in snapshot.frames[name].columns:
        is_time = column in table.types and table.types[column].is_temporal
        if not is_time or column == table.time or not query.may_read(column):
            continue
        times = earliest_instants(snapshot, name, column, "UTC")
        if (times == NEVER).any() and (times[times != NEVER] <= end).all():
            stamps[column] = _as_sql_sees(times)
    return stamps


def _as_sql_sees(times: Times) -> Times:
    """What has no time is there at any cutoff."""
    return np.where(times == NEVER, ALWAYS, times)
