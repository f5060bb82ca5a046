"""Events listed by their owners in order of time, so that those before a cutoff are a search and a slice."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from reldl.features.aggregates.windows import window_bounds
from reldl.utils.jit import Array, inverse, kernel


class SortedQueries(NamedTuple):
    """Owners, each with a cutoff, in order of owner. The queries of one owner then share its running totals."""

    owners: Array
    cutoffs: Array
    positions: Array
    """Where each query, in the order in which it was given, stands in this one."""

    @classmethod
    def of(cls, owners: Array, cutoffs: Array) -> Self:
        order = np.argsort(owners, kind="stable")
        return cls(owners[order], cutoffs[order], inverse(order))


@dataclass(frozen=True)
class EventIndex:
    """Owner `n` has the events `starts[n]:starts[n + 1]`, oldest first.

    Aggregates, rankings and peer groups each decide what an event is and who owns it, and keep what else they
    know of the events in arrays of the same order.
    """

    starts: Array
    times: Array
    """The instant after which each event is visible."""

    def ends(self, owners: Array, cutoffs: Array) -> Array:
        """Where each owner's events from strictly before its cutoff end."""
        return _ends(self.starts, self.times, owners.astype(np.int64), cutoffs.astype(np.int64))

    def before(self, owners: Array, cutoffs: Array) -> tuple[Array, Array]:
        """Every event of each owner before its cutoff: the index into `owners`, and the event's position."""
        firsts = self.starts[owners]
        counts = self.ends(owners, cutoffs) - firsts
        query_ids = np.repeat(np.arange(len(owners)), counts)
        shifts = firsts - (counts.cumsum() - counts)
        return query_ids, np.arange(len(query_ids)) + shifts[query_ids]

    def windows(self, queries: SortedQueries, unit: int) -> Array:
        """`[queries, windows + 1]`: where each of `WINDOWS` starts, and then where all end. Owner -1 has no events."""
        return window_bounds(queries.owners, queries.cutoffs, self.starts, self.times, unit)


@kernel
def _ends(starts: Array, times: Array, owners: Array, cutoffs: Array) -> Array:
    ends = np.empty(len(owners), np.int64)
    for i, owner in enumerate(owners):
        ends[i] = starts[owner] + np.searchsorted(times[starts[owner] : starts[owner + 1]], cutoffs[i])
    return ends
