"""A row's time, read in the ways that labels need. Inputs use `Snapshot.times`."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.columns import instants, unit_of
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error
from reldl.utils.times import ALWAYS, NEVER, Duration

Times = NDArray[np.int64]


def latest_instants(snapshot: Snapshot, table: str, column: str) -> Times:
    """A time column's values, with a date as the last instant of its day; a row's period likewise."""
    declared = snapshot.schema[table]
    period = declared.period if column == declared.time else None
    return instants(snapshot.frames[table][column], declared.types[column], snapshot.timezone, period)


def earliest_instants(snapshot: Snapshot, table: str, column: str, timezone: str | None = None) -> Times:
    """A time column's values, with a date as the start of its day; a month or a year likewise."""
    column_type = snapshot.schema[table].types[column]
    if column_type.kind != "date":
        return instants(snapshot.frames[table][column], column_type, snapshot.timezone)
    # A day starts one microsecond after the last instant of the day before.
    first_days = snapshot.frames[table][column].cast(pl.Datetime("us")).dt.truncate(unit_of(column_type))
    eve = first_days.dt.offset_by("-1d")
    known = latest_instants(snapshot, table, column) != NEVER
    eves = instants(eve, column_type, timezone or snapshot.timezone)
    known &= eves != NEVER
    return np.where(known, eves + known, NEVER)


def starts(snapshot: Snapshot, table: str, timezone: str | None = None) -> Times:
    """The earliest that each row can have happened, whatever its feed's delay."""
    return _inherit(snapshot, table, lambda name, clock: earliest_instants(snapshot, name, clock, timezone))


def ends(snapshot: Snapshot, table: str) -> Times:
    """The latest that each row can have happened, whatever its feed's delay."""
    return _inherit(snapshot, table, lambda name, clock: latest_instants(snapshot, name, clock))


def known_times(snapshot: Snapshot, table: str) -> Times:
    """When each row became known: after its time and its delay, and after any load time."""

    def loaded(name: str, clock: str) -> Times:
        return stamp_times(snapshot, name, snapshot.schema[name].known_at.get(clock, clock))

    if not any(other.time in other.known_at for other in snapshot.schema):
        return snapshot.times(table)
    return np.maximum(snapshot.times(table), _inherit(snapshot, table, loaded))


def stamp_times(snapshot: Snapshot, table: str, stamp: str) -> Times:
    """When the columns that are `known_at` a stamp became known."""
    return delayed(latest_instants(snapshot, table, stamp), snapshot.schema[table].delay)


def delayed(times: Times, wait: Duration) -> Times:
    """The times after the longest that the wait can take."""
    return np.where(times == NEVER, NEVER, times + wait.longest)


def has_time(snapshot: Snapshot) -> bool:
    """Whether any table has a time."""
    return any(table.is_timed for table in snapshot.schema)


def own_cutoffs(snapshot: Snapshot, entity: str) -> Times:
    """The cutoff of each row in a one-label-per-row task: its time, or `NEVER` if it has none.

    A date counts from its start, since whatever else happened that day may have come later.
    """
    if has_time(snapshot) and not snapshot.schema[entity].is_timed:
        raise Error(
            f"Without $cutoff each row is labelled as of its own time, but {entity!r} has no time while other "
            "tables do, so its future could not be hidden. Use $cutoff and $until, declare its `time`, "
            "or leave the timed tables out with connect(..., tables=[...])."
        )
    times = snapshot.times(entity)
    return snapshot.memoize(
        ("own cutoffs", entity),
        lambda: np.where((times == NEVER) | (times == ALWAYS), NEVER, starts(snapshot, entity)),
    )


def check_not_late(snapshot: Snapshot, entity: str) -> None:
    """Refuse to label rows as of a time that is set after they came to be, if any other row could then show."""
    schema = snapshot.schema
    pending = [schema[entity]] if schema.links else []
    while pending:
        table = pending.pop()
        if table.late_time and table.time:
            raise Error(
                f"Without $cutoff each row of {entity!r} is predicted as of its own time, but the only time of "
                f"table {table.name!r} is {table.time!r}, which is set after a row came to be. A model would see "
                "what happened in between, so no reading is safe. Add the time at which each row began, or use "
                f"$cutoff and $until. If you will predict at {table.time!r}, declare "
                f"schema={{{table.name!r}: {{'time': {table.time!r}}}}}, without `late_time`."
            )
        pending += [schema[link.parent] for link in table.time_from]


def _inherit(snapshot: Snapshot, name: str, read: Callable[[str, str], Times]) -> Times:
    """`read(table, clock)` for a table with a clock; else the latest among each row's parents, or `ALWAYS`."""
    table = snapshot.schema[name]
    if table.time:
        return read(name, table.time)
    times = np.full(snapshot.frames[name].height, ALWAYS)
    for link in table.time_from:
        parent_times = at_parents(
            _inherit(snapshot, link.parent, read), snapshot.parents(link), ALWAYS, ALWAYS
        )
        np.maximum(times, parent_times, out=times)
    return times
