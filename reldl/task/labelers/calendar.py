"""The zone in which a task's cutoffs are read.

SQL compares a date with `$cutoff` as if the day began at midnight in UTC. So a window over dates really begins
at midnight in the database's zone, and that is where the inputs must stop: no earlier, or the day, month or year
that has just ended is hidden, and no later, or the window's first hours show.
"""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labelers.look_ahead import reads_outcomes_in
from reldl.task.labels.event_times import by_event_time
from reldl.task.labels.query import Query
from reldl.task.labels.spec import TaskSpec
from reldl.task.labels.wall_times import from_wall
from reldl.utils.times import DAY, to_instant

_WINTER_AND_SUMMER = [to_instant(datetime(2024, month, 1)) for month in (1, 7)]


def cutoff_timezone(task: TaskSpec, query: Query, snapshot: Snapshot) -> str:
    """The database's if the SQL goes by dates, or else UTC. If it goes by times too, the one that is ahead."""
    zone = snapshot.timezone
    if zone == "UTC" or task.horizon.longest % DAY:
        return "UTC"
    dated = by_event_time(snapshot, query)
    named = list(_named_times(query, dated))
    if not any(is_date for _, _, is_date in named):
        return "UTC"
    if (from_wall(_WINTER_AND_SUMMER, zone) <= _WINTER_AND_SUMMER).all():
        return zone

    def may_date_outcomes(table: str, column: str) -> bool:
        """Unlike the clock of a table that only picks the entities."""
        return column != dated.schema[table].time or reads_outcomes_in(task, query, dated, table)

    goes_by_times = any(may_date_outcomes(table, column) for table, column, is_date in named if not is_date)
    return "UTC" if goes_by_times else zone


def _named_times(query: Query, snapshot: Snapshot) -> Iterator[tuple[str, str, bool]]:
    """Each table and column of times that the SQL names, and whether it holds dates."""
    for table in query.tables(snapshot.frames):
        types = snapshot.schema[table].types
        for column, dtype in snapshot.frames[table].schema.items():
            if dtype in (pl.Date, pl.Datetime) and query.names(column):
                yield table, column, types[column].kind == "date" if column in types else dtype == pl.Date
