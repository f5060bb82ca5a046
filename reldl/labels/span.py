"""The stretch of time that the data covers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reldl.errors import Error
from reldl.snapshot.snapshot import Snapshot
from reldl.times import ALWAYS, NEVER


class Span(NamedTuple):
    start: int
    end: int


def covered(snapshot: Snapshot, outcome_tables: Iterable[str]) -> Span:
    """The span in which the tables that a label reads are complete.

    Other tables do not extend it, since they may hold rows planned for later, unless they end
    within a pause that is ordinary for the outcome tables.
    """
    everything = [table.name for table in snapshot.schema if table.is_timed]
    times = _instants(snapshot, [name for name in outcome_tables if name in everything] or everything)
    if not len(times):
        raise Error(
            "No row has a time, so there is no past to learn from at a cutoff. Name each event table's "
            'time column, as in connect(..., schema={"orders": {"time": "placed_at"}}).'
        )
    end = int(times[-1])
    pause = np.quantile(np.diff(times), 0.95) if len(times) > 1 else 0
    for name in everything:
        other = snapshot.times(name)
        last = int(other.max(where=other != NEVER, initial=ALWAYS))
        if end < last <= times[-1] + pause:
            end = last
    return Span(int(times[0]), end)


def _instants(snapshot: Snapshot, tables: list[str]) -> NDArray[np.int64]:
    """The tables' distinct times in order, less strays such as a mistyped year."""
    times: NDArray[np.int64] = np.sort(np.concatenate([np.empty(0, np.int64), *map(snapshot.times, tables)]))
    times = times[(times != NEVER) & (times != ALWAYS)]
    if len(times):
        times = times[np.append(True, np.diff(times) > 0)]
    if len(times) < 20:
        return times
    # A stray lies in the outer twentieth, beyond a silence longer than the rest of the history.
    low, high = len(times) // 20, len(times) - 1 - len(times) // 20
    silences = np.flatnonzero(np.diff(times) > times[high] - times[low])
    return times[
        silences[silences < low].max(initial=-1) + 1 : silences[silences >= high].min(initial=len(times)) + 1
    ]
