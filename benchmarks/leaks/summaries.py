"""What an application stores about a row's history, as of a day."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.leaks.world import Array

RECENT_DAYS = 90


@dataclass(frozen=True)
class History:
    """Happenings, each with the row number of its owner, a time and an amount."""

    size: int
    """How many owners there are."""
    owners: Array
    times: Array
    amounts: Array
    marked: Array
    """When each turned out to be of the sort that the application watches. Infinite for the others."""

    def where(self, chosen: Array) -> "History":
        return History(
            self.size, self.owners[chosen], self.times[chosen], self.amounts[chosen], self.marked[chosen]
        )

    def before(self, day: float) -> "History":
        return self.where(self.times < day)

    def sum(self, values: Array | None = None) -> Array:
        return np.bincount(self.owners, values, self.size).astype(float)

    def mean(self, values: Array) -> Array:
        counts = self.sum()
        return self.sum(values) / np.where(counts > 0, counts, np.nan)

    def greatest(self, values: Array) -> Array:
        greatest = np.full(self.size, np.nan)
        np.fmax.at(greatest, self.owners, values)
        return greatest

    def latest(self, values: Array) -> Array:
        is_latest = self.times == self.greatest(self.times)[self.owners]
        return self.where(is_latest).greatest(values[is_latest])


Summary = Callable[[History, float], Array]
"""From the happenings before a day, and that day, to a value for each owner."""

SUMMARIES: dict[str, Summary] = {
    "count": lambda past, day: past.sum(),
    "marked count": lambda past, day: past.sum(past.marked < day),
    "recent count": lambda past, day: past.sum(past.times >= day - RECENT_DAYS),
    "recent total": lambda past, day: past.sum(past.amounts * (past.times >= day - RECENT_DAYS)),
    "total": lambda past, day: past.sum(past.amounts),
    "mean": lambda past, day: past.mean(past.amounts),
    "maximum": lambda past, day: past.greatest(past.amounts),
    "spread": lambda past, day: np.sqrt(
        past.mean((past.amounts - past.mean(past.amounts)[past.owners]) ** 2)
    ),
    "rate": lambda past, day: 100 * past.mean(past.marked < day),
    "latest value": lambda past, day: past.latest(past.amounts),
    "idle days": lambda past, day: np.floor(day - past.greatest(past.times)),
    "active days": lambda past, day: np.floor(past.greatest(past.times) + past.greatest(-past.times)),
}
