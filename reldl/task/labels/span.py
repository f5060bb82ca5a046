"""The stretch of time that the data covers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import Times, ends, known_times
from reldl.utils.errors import Error
from reldl.utils.times import ALWAYS, DAY, NEVER

_FEWEST_FOR_A_RHYTHM = 20


class Span(NamedTuple):
    """Where the data starts and ends."""

    start: int
    end: int
    complete: int
    """Rows from after this may still be on their way, so no window reaches past it."""


def covered(snapshot: Snapshot, outcome_tables: Iterable[str]) -> Span:
    """The span of the tables that a label reads.

    Other tables may hold rows planned for later, or run on after a feed has stopped. So they extend
    the span only by a pause that is ordinary for the outcome tables.
    """
    timed = [table.name for table in snapshot.schema if table.is_timed]
    outcomes = [name for name in outcome_tables if name in timed] or timed
    every_time = np.concatenate([np.empty(0, np.int64), *(ends(snapshot, name) for name in outcomes)])
    times = _distinct_without_strays(every_time)
    if not len(times):
        raise Error(
            "No row has a time, so there is no past to learn from at a cutoff. Name each event table's "
            'time column, as in connect(..., schema={"orders": {"time": "placed_at"}}).'
        )

    last_outcome = int(times[-1])
    ordinary_pause = np.quantile(np.diff(times), 0.95) if len(times) >= _FEWEST_FOR_A_RHYTHM else np.inf
    end = last_outcome
    for name in set(timed).difference(outcomes):
        other_times = ends(snapshot, name)
        other_end = int(other_times.max(where=other_times != NEVER, initial=ALWAYS))
        if other_end <= last_outcome + ordinary_pause:
            end = max(end, other_end)
    lateness = max(_lateness(snapshot, name) for name in outcomes)
    return Span(start=int(times[0]), end=end, complete=end - lateness)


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


def _distinct_without_strays(times: Times) -> Times:
    """In order, less strays such as a mistyped year: the outermost few, beyond a silence unlike any other."""
    times = np.sort(times[(times != NEVER) & (times != ALWAYS)])
    times = times[np.diff(times, prepend=times[:1] - 1) > 0]
    if len(times) < _FEWEST_FOR_A_RHYTHM:
        return times
    # The times from `low` to `high` are trusted.
    low = max(len(times) // 100, 3)
    high = len(times) - 1 - low
    pauses = np.diff(times)
    ordinary_pause = max(3 * pauses[low:high].max(), min(90 * DAY, 10 * (times[high] - times[low])))
    silences = np.flatnonzero(pauses > ordinary_pause)
    first = silences[silences < low].max(initial=-1) + 1
    last = silences[silences >= high].min(initial=len(times))
    return times[first : last + 1]
