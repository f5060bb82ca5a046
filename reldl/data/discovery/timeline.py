"""When rows are referred to: the evidence that time columns are judged against."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reldl.data.discovery.words import names_entities, names_events
from reldl.data.schema import Link
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.columns import instants
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.times import DAY, NEVER

Days = NDArray[np.float64]
"""Times as days since 1970, with NaN where there is none."""


def as_days(times: NDArray[np.int64]) -> Days:
    days = times / DAY
    days[times == NEVER] = np.nan
    return days


def column_days(snapshot: Snapshot, table: str, column: str) -> Days:
    column_type = snapshot.schema[table].types[column]
    return as_days(instants(snapshot.frames[table][column], column_type, snapshot.timezone))


def gaps(later: Days, earlier: Days) -> Days:
    """The differences on the rows that have both, or on a sample of very many."""
    rows = sampled(len(later))
    differences = later[rows] - earlier[rows]
    return differences[~np.isnan(differences)]


def share(truths: NDArray[np.bool_]) -> float:
    return float(truths.mean()) if len(truths) else 0.0


class References(NamedTuple):
    """When each row of a table is first and last referred to by an event."""

    first: Days
    last: Days


class Timeline:
    """What each table's parents and children say about its time, given the likely `times` of every table."""

    def __init__(self, snapshot: Snapshot, times: Mapping[str, Days]) -> None:
        self.snapshot = snapshot
        self._times = times
        self._referrers: dict[str, list[Link]] = defaultdict(list)
        self._references: dict[str, References] = {}
        for link in snapshot.schema.links:
            if link.child != link.parent:
                self._referrers[link.parent].append(link)

    def parent_days(self, link: Link) -> Days:
        return at_parents(self._times[link.parent], self.snapshot.parents(link), np.nan, np.nan)

    def timed_links(self, table: str) -> list[Link]:
        links = self.snapshot.schema[table].links
        return [link for link in links if link.parent in self._times and link.parent != table]

    def references(self, table: str) -> References:
        if table not in self._references:
            # NULL and ABSENT are negative, so they index two spare entries at the end.
            first, last = np.full((2, self.snapshot.frames[table].height + 2), np.nan)
            for link in self._referrers[table]:
                if not names_entities(link.child, [table]) and (days := self._event_days(link)) is not None:
                    parents = self.snapshot.parents(link)
                    np.fmin.at(first, parents, days)
                    np.fmax.at(last, parents, days)
            self._references[table] = References(first[:-2], last[:-2])
        return self._references[table]

    def holds_entities(self, table: str) -> bool:
        """Whether the rows are things that last, such as customers, rather than things that happen."""
        if names_events(table):
            return False
        parents = {link.parent for link in self.snapshot.schema[table].links} - {table}
        if names_entities(table, parents) or self._extends_entities(table):
            return True
        if not self._referrers[table]:
            return False
        if not parents or any(names_entities(link.child, [table]) for link in self._referrers[table]):
            return True
        first, last = self.references(table)
        spans = gaps(last, first)
        return len(spans) > 0 and bool(spans.mean() > 0.05 * (np.nanmax(last) - np.nanmin(first)))

    def _extends_entities(self, table: str) -> bool:
        """Whether there is one row for most rows of an entity table, as with each customer's statistics."""
        frames = self.snapshot.frames
        return any(
            frames[link.parent].height >= frames[table].height > frames[link.parent].height / 2
            and len(np.unique(self.snapshot.parents(link))) == frames[table].height
            for link in self.snapshot.schema[table].links
            if link.parent != table and names_entities(link.parent)
        )

    def _event_days(self, link: Link) -> Days | None:
        if link.child in self._times:
            return self._times[link.child]
        others = [other for other in self.timed_links(link.child) if other.parent != link.parent]
        days = [self.parent_days(other) for other in others if not names_entities(other.parent)]
        return np.fmax.reduce(days) if days else None
