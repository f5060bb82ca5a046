"""Whether each table is still receiving rows, and still has those that it had."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from reldl.data.snapshot.arrays import Chunks, slices
from reldl.data.snapshot.snapshot import Snapshot
from reldl.inspection.monitoring.losses import Census, lost_history, short_history, thinned, unsound_rows
from reldl.inspection.monitoring.rhythm import HOUR, ordinary_silence
from reldl.task.labels.clocks import known_times
from reldl.task.labels.labelling import span_of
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
        "fault": pl.String(),
    }
)
_GRACE = 2 * DAY


class _Silence(NamedTuple):
    """How long a table has had no row."""

    last_row: datetime | None = None
    length: timedelta | None = None
    allowed: timedelta | None = None

    @classmethod
    def of(cls, task: TaskSpec, snapshot: Snapshot, table: str, end: int) -> Self:
        times = _active_hours(snapshot, table)
        times = times[: np.searchsorted(times, end)]
        if not len(times):
            return cls()
        allowed = _allowed(task, snapshot, table, times)
        length = timedelta(microseconds=end - int(times[-1]))
        return cls(to_datetime(times[-1]), length, timedelta(microseconds=allowed) if allowed else None)

    @property
    def fault(self) -> str | None:
        if self.length is None or self.allowed is None or self.length <= self.allowed:
            return None
        return (
            f"has had no row since {self.last_row:%Y-%m-%d}, for {_length(self.length)}, "
            f"where its rhythm allows {_length(self.allowed)}"
        )


@dataclass(frozen=True)
class Feeds:
    """What the fit found of the tables that the model and the task read."""

    tables: list[str]
    """Those that were still receiving rows. The model was tested on the silence of any other."""
    since: int
    """All of those had rows by then."""
    read: list[str]
    """With the static tables, and those that had stopped."""
    censuses: dict[str, Census]
    """By table. An old file has none."""

    @classmethod
    def fit(
        cls,
        task: TaskSpec,
        snapshot: Snapshot,
        read: Collection[str],
        until: int,
        tests: Array,
        columns: Mapping[str, list[str]],
    ) -> Self:
        """Look at the tables that are `read`, and at these of their `columns`.

        Inputs stopped at `until` in training, and at `tests` in the test.
        """
        last_test = int(tests.max())
        # Where each row has its own cutoff, the last is the end of the data, before which every feed stops.
        tested = int(tests.min()) if task.per_row else last_test
        timed = sorted(table.name for table in snapshot.schema if table.is_timed and table.name in read)
        end = max(span_of(task, snapshot).end, last_test) if timed else NEVER - DAY
        live = []
        for table in timed:
            times = _active_hours(snapshot, table)
            if not len(times) or times[0] >= until:
                continue
            had_stopped = not ((times >= tested) & (times <= end)).any()
            if not (had_stopped and _Silence.of(task, snapshot, table, end).fault):
                live.append(table)
        names = sorted(table.name for table in snapshot.schema if table.name in read)
        # A derived table has no rows of its own to lose.
        stored = [name for name in names if not snapshot.schema[name].derived]
        censuses = {
            name: Census.take(snapshot, name, names, columns.get(name, []), last_test, end) for name in stored
        }
        return cls(live, until, names, censuses)

    def to_dict(self) -> dict[str, Any]:
        censuses = {table: census.to_dict() for table, census in self.censuses.items()}
        return {"tables": self.tables, "since": self.since, "read": self.read, "censuses": censuses}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        censuses = {table: Census.from_dict(census) for table, census in stored.get("censuses", {}).items()}
        return cls(stored["tables"], stored["since"], stored.get("read", stored["tables"]), censuses)

    def at(self, task: TaskSpec, snapshot: Snapshot, end: int) -> pl.DataFrame:
        """Each feed, and any other table with a fault, as it looks from the rows visible before `end`."""
        statuses = snapshot.memoize("feeds", lambda: self._statuses(task, snapshot, end), (self, task, end))
        return pl.DataFrame(statuses, _COLUMNS, orient="row")

    def _statuses(self, task: TaskSpec, snapshot: Snapshot, end: int) -> list[tuple[Any, ...]]:
        statuses = []
        for table in self.read:
            if snapshot.schema[table].derived:
                continue
            is_live = table in self.tables
            silence = _Silence.of(task, snapshot, table, end) if is_live else _Silence()
            fault = next(filter(None, self._faults(task, snapshot, table, silence, end)), None)
            if is_live or fault:
                statuses.append((table, *silence, fault is not None, fault))
        return statuses

    def _faults(
        self, task: TaskSpec, snapshot: Snapshot, table: str, silence: _Silence, end: int
    ) -> Iterator[str | None]:
        """What each check finds, the plainest cause first."""
        census = self.censuses.get(table)
        is_live = table in self.tables
        if is_live and silence.last_row is None and end >= self.since:
            yield "has no rows before the cutoff"
        yield silence.fault
        # New rows of a lone table may come without the old. `RequiredHistory` knows when they must not.
        if not (task.per_row and len(snapshot.schema.stored_tables) == 1):
            yield lost_history(snapshot, table, census, end)
            if is_live:
                yield short_history(snapshot, table, census, self.since, end)
        if is_live:
            yield thinned(snapshot, table, census, end, fewest_days=_grace(task) // DAY + 1)
        yield unsound_rows(snapshot, table, self.read, census, end)


def stall_message(feeds: pl.DataFrame) -> str | None:
    """Why scores cannot be trusted, if any of the feeds has a fault."""
    faults = [f"table {table!r} {fault}" for table, fault in feeds.filter("stalled")["table", "fault"].rows()]
    if not faults:
        return None
    return (
        f"A feed has stalled or is badly loaded, so the scores would be wrong: {'; '.join(faults)}. "
        "Load the missing rows or repair the table, or score at an earlier cutoff."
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
    return max(ordinary, _grace(task))


def _grace(task: TaskSpec) -> int:
    """A public holiday or a nightly load's lag matters only to a task that looks no further ahead."""
    return min(task.horizon.longest or _GRACE, _GRACE)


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
