"""Whether each table is still receiving rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from reldl.data.snapshot.arrays import Chunks, slices
from reldl.data.snapshot.snapshot import Snapshot
from reldl.inspection.monitoring.rhythm import HOUR, ordinary_silence
from reldl.task.labels.clocks import known_times
from reldl.task.labels.spec import TaskSpec
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, DAY, NEVER, to_datetime

_COLUMNS = pl.Schema(
    {
        "table": pl.String(),
        "last_row": pl.Datetime("us"),
        "silence": pl.Duration("us"),
        "allowed": pl.Duration("us"),
        "stalled": pl.Boolean(),
    }
)
_GRACE = 2 * DAY


class _Status(NamedTuple):
    """One row of `Feeds.at`."""

    table: str
    last_row: datetime | None
    silence: timedelta | None
    allowed: timedelta | None
    stalled: bool


@dataclass(frozen=True)
class Feeds:
    """The tables that were receiving rows when training ended. The model has learnt the silence of any other."""

    tables: list[str]
    since: int
    """All of them had rows by then."""

    @classmethod
    def fit(cls, task: TaskSpec, snapshot: Snapshot, read: Collection[str], until: int) -> Self:
        """The live ones among the tables that the model and the task `read`, as they looked at `until`."""
        timed = sorted(table.name for table in snapshot.schema if table.is_timed and table.name in read)
        live = []
        for status in cls(timed, until)._statuses(task, snapshot, until):
            if status.last_row is None:
                continue
            resumed = _active_hours(snapshot, status.table)[-1] >= until
            if not status.stalled or resumed:
                live.append(status.table)
        return cls(live, until)

    def to_dict(self) -> dict[str, Any]:
        return {"tables": self.tables, "since": self.since}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["tables"], stored["since"])

    def at(self, task: TaskSpec, snapshot: Snapshot, end: int) -> pl.DataFrame:
        """Each feed, as it looks from the rows visible before `end`."""
        statuses = snapshot.memoize("feeds", lambda: self._statuses(task, snapshot, end), (self, task, end))
        return pl.DataFrame(list(map(tuple, statuses)), _COLUMNS, orient="row")

    def _statuses(self, task: TaskSpec, snapshot: Snapshot, end: int) -> list[_Status]:
        return [self._status(task, snapshot, table, end) for table in self.tables]

    def _status(self, task: TaskSpec, snapshot: Snapshot, table: str, end: int) -> _Status:
        times = _active_hours(snapshot, table)
        times = times[: np.searchsorted(times, end)]
        if not len(times):
            return _Status(table, last_row=None, silence=None, allowed=None, stalled=end >= self.since)
        silence = end - int(times[-1])
        allowed = _allowed(task, snapshot, table, times)
        return _Status(
            table,
            last_row=to_datetime(times[-1]),
            silence=timedelta(microseconds=silence),
            allowed=timedelta(microseconds=allowed) if allowed else None,
            stalled=silence > (allowed or NEVER),
        )


def stall_message(feeds: pl.DataFrame) -> str | None:
    """Why scores cannot be trusted, if any of the feeds has stalled."""
    causes = [_cause(feed) for feed in feeds.filter("stalled").iter_rows(named=True)]
    if not causes:
        return None
    return (
        f"A feed has stalled, so entities would look idle: {'; '.join(causes)}. "
        "Load the missing rows, or score at an earlier cutoff."
    )


def _cause(feed: Mapping[str, Any]) -> str:
    if feed["last_row"] is None:
        return f"table {feed['table']!r} has no rows before the cutoff"
    return (
        f"table {feed['table']!r} has had no row since {feed['last_row']:%Y-%m-%d}, for {_length(feed['silence'])}, "
        f"where its rhythm allows {_length(feed['allowed'])}"
    )


def _length(span: timedelta) -> str:
    hours = span / timedelta(hours=1)
    return f"{hours / 24:,.1f} days" if hours >= 48 else f"{hours:.0f} hours"


def _allowed(task: TaskSpec, snapshot: Snapshot, table: str, times: Array) -> int | None:
    """The longest silence that raises no alarm, or None if any is allowed."""
    ordinary = ordinary_silence(times)
    if ordinary is None and task.query and table in task.query.tables(snapshot.frames):
        # The label's own table cannot be one that rarely changes.
        ordinary = max(3 * int(times[-1] - times[0]), task.horizon.longest)
    if ordinary is None:
        return None
    # A public holiday or a nightly load's lag matters only to a task that looks no further ahead.
    return max(ordinary, min(task.horizon.longest or _GRACE, _GRACE))


def _active_hours(snapshot: Snapshot, table: str) -> Array:
    """The first and the last time of each hour that has rows, in order."""

    def ends(times: Array) -> Array:
        times = np.sort(times[(times != ALWAYS) & (times != NEVER)])
        changes = np.flatnonzero(np.diff(times // HOUR))
        return np.unique(np.concatenate([times[:1], times[changes], times[changes + 1], times[-1:]]))

    def find() -> Chunks:
        times = known_times(snapshot, table)
        return [(ends(np.concatenate([ends(times[rows]) for rows in slices(len(times))])),)]

    return snapshot.memoize_arrays(("active hours", table), find)[0]
