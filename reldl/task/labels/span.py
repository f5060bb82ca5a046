"""The stretch of time that the data covers."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import Times, ends, known_times
from reldl.task.labels.lineage import lineage
from reldl.task.labels.periods import Periods, is_partial
from reldl.task.labels.strays import FEWEST_FOR_A_RHYTHM, distinct, is_unusual, stream
from reldl.utils.errors import Error
from reldl.utils.times import ALWAYS, DAY, NEVER, SECOND, Duration, midnight

_SMALL_PART = 0.1
"""Of a history. Tables that start or overlap within it of each other count as starting or meeting together."""
_FEWEST_CUTOFFS = 3
_RECENT_DAYS = 30
_FEWEST_IN_A_BATCH = 5


class Span(NamedTuple):
    """Where the data that a label needs starts and ends."""

    start: int
    end: int
    complete: int
    """Rows from after this may still be on their way, so no window reaches past it."""
    latest_cutoff: int
    """The cutoff that sees the latest rows, at which `predict` scores by default."""
    cutoffs: tuple[int, ...] = ()
    """Where rows come once a period, the only cutoffs that suit them."""


class Window(NamedTuple):
    """What SQL with `$cutoff` and `$until` reads."""

    horizon: Duration
    includes_until: Callable[[Times], bool]
    """Whether it reads the rows dated exactly `$until`, when that is one of the given instants."""
    reads_outcomes_in: Callable[[str], bool]
    """Whether its result depends on a table's rows inside the window, and not only on those before."""


def covered(
    snapshot: Snapshot, read: Collection[str] = (), entity: str = "", window: Window | None = None
) -> Span:
    """The span of the tables that a label of the entity `read`s, or else of all tables."""
    timed = [table.name for table in snapshot.schema if table.is_timed]
    own = [name for name in read if name in timed]
    tables = own or timed
    times = stream(np.concatenate([np.empty(0, np.int64), *(ends(snapshot, name) for name in tables)]))
    if not len(times):
        raise Error(
            "No row has a time, so there is no past to learn from at a cutoff. Name each event table's "
            'time column, as in connect(..., schema={"orders": {"time": "placed_at"}}).'
        )

    events = {
        name: times if len(tables) == 1 else stream(ends(snapshot, name))
        for name in _event_tables(snapshot.schema, own, entity)
    }
    events = _without_replaced({name: rows for name, rows in events.items() if _is_a_feed(rows, times)})
    periods = {name: found for name, rows in events.items() if (found := Periods.of(snapshot, name, rows))}
    for name, rows in list(events.items()):
        would_limit = name in periods or is_unusual(int(times[-1] - rows[-1]), rows) or _is_late(rows, times)
        if window and would_limit and not window.reads_outcomes_in(name):
            del events[name]
            periods.pop(name, None)
    lateness = max(_lateness(snapshot, name) for name in tables)
    start = _start(times, events)

    irregular = [rows for name, rows in events.items() if name not in periods]

    def end_of_labels(latest: int) -> int:
        """Where the first of the label's tables stops. One with periods stops as its last period closes."""
        stops = [int(rows[-1]) + 1 for rows in irregular if is_unusual(latest - int(rows[-1]), rows)]
        return min([latest, *stops, *(int(found.closes[-1]) for found in periods.values())])

    suitable = [name for name, found in periods.items() if window and found.suit(window.horizon)]
    if window is None or not suitable:
        latest = _extended(snapshot, times, set(timed).difference(tables))
        # A window that ends as a period closes might read the next.
        end = end_of_labels(latest + 1) - 1
        return Span(start, end, end - lateness, _last_midnight(times, latest))

    name = max(suitable, key=lambda name: (periods[name].length.longest, -periods[name].closes[-1]))
    includes_until = window.includes_until(periods[name].stamps)
    cutoffs, close = periods[name].cutoffs(window.horizon, includes_until)
    end = end_of_labels(close) - (includes_until and not periods[name].lasts_a_day)
    latest_cutoff = _before_other_tables_end(snapshot, timed, int(events[name][-1]), close)
    return Span(
        start, end, end - lateness, latest_cutoff, tuple(cutoffs) if len(cutoffs) >= _FEWEST_CUTOFFS else ()
    )


def _event_tables(schema: Schema, read: list[str], entity: str) -> list[str]:
    """Those whose rows make the label. The entity and what they refer to may stop growing at any time."""
    referred_to = {link.parent for name in read for link in schema[name].links if link.parent != name}
    older = lineage(schema, entity) if read else set()

    def is_event(name: str) -> bool:
        """Rows without a time of their own, such as a list of banned users, are as old as their parents."""
        table = schema[name]
        return name not in older and (
            bool(table.time) or any(is_event(link.parent) for link in table.time_from)
        )

    return [name for name in read if name not in referred_to and is_event(name)]


def _is_a_feed(rows: Times, times: Times) -> bool:
    """Whether a table's rows came over time, as those of a look-up table that was loaded at once did not."""
    return bool(len(rows) and np.ptp(rows) >= min(_SMALL_PART * np.ptp(times), _RECENT_DAYS * DAY))


def _without_replaced(events: Mapping[str, Times]) -> dict[str, Times]:
    """Less any table that ends about where another begins, as an archive does."""

    def is_replaced(rows: Times) -> bool:
        handover = rows[-1] - _SMALL_PART * np.ptp(rows)
        return any(other[0] >= handover and other[-1] > rows[-1] for other in events.values())

    current = {name: rows for name, rows in events.items() if not is_replaced(rows)}
    archived = [rows for name, rows in events.items() if name not in current]
    if not archived:
        return current
    return {name: np.sort(np.concatenate([*archived, rows])) for name, rows in current.items()}


def _start(times: Times, events: Mapping[str, Times]) -> int:
    """The first time, or that of the first event if none was recorded for much of the history."""
    first = min(events.values(), key=lambda rows: rows[0], default=times)
    return int(first[0] if _is_late(first, times) else times[0])


def _is_late(rows: Times, times: Times) -> bool:
    silence = int(rows[0] - times[0])
    return bool(silence > _SMALL_PART * np.ptp(times)) and is_unusual(silence, rows)


def _extended(snapshot: Snapshot, times: Times, others: Collection[str]) -> int:
    """The last of the times, or of another table's.

    Other tables may hold rows planned for later, or run on after a feed has stopped. So they extend
    the span only by a pause that is ordinary for the label's tables.
    """
    pauses = np.diff(distinct(times))
    ordinary_pause = np.quantile(pauses, 0.95) if len(pauses) + 1 >= FEWEST_FOR_A_RHYTHM else np.inf
    last = int(times[-1])
    later = (_end_if_later(snapshot, name, last) for name in others)
    return max([last, *(end for end in later if end <= last + ordinary_pause)])


def _end_if_later(snapshot: Snapshot, table: str, instant: int) -> int:
    """Where the table's stream ends, or the instant if that is later."""
    times = ends(snapshot, table)
    if times.max(where=times != NEVER, initial=ALWAYS) <= instant:
        return instant  # This spares sorting it.
    return int(stream(times).max(initial=instant))


def _before_other_tables_end(snapshot: Snapshot, tables: list[str], last_row: int, close: int) -> int:
    """The cutoff that closes the last period, unless the database was copied in the middle of it."""
    after_last_row = midnight(last_row) + DAY
    if after_last_row >= close:
        return close
    copied = max(_end_if_later(snapshot, name, after_last_row) for name in tables)
    return close if copied == after_last_row else min(midnight(copied + 1), close)


def _last_midnight(times: Times, end: int) -> int:
    """The last midnight that the data covers. A date or a daily batch covers its day, unless it is half loaded."""
    recent, counts = np.unique(times[np.searchsorted(times, end - _RECENT_DAYS * DAY) :], return_counts=True)
    if is_partial(counts):
        return midnight(end)
    is_end_of_a_date = (end + 1) % SECOND == 0
    if is_end_of_a_date:
        return midnight(end + 1 + DAY // 2)  # The nearest, since the day ends in the database's own zone.
    is_batch = len(recent) > 1 and not ((end - recent) % DAY).any() and counts.min() >= _FEWEST_IN_A_BATCH
    return midnight(end) + (DAY if is_batch else 0)


def _lateness(snapshot: Snapshot, name: str) -> int:
    """How long nearly all of the rows that arrived last took to arrive."""
    if not any(table.delay or table.time in table.known_at for table in snapshot.schema):
        return 0
    known = known_times(snapshot, name)
    happened = ends(snapshot, name)[known != NEVER]
    known = known[known != NEVER]
    if not len(known):
        return 0
    is_recent = known >= np.quantile(known, 0.8, method="lower")
    return int(np.quantile((known - happened)[is_recent], 0.95))
