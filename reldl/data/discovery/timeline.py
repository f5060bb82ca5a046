"""When rows are referred to: the evidence that time columns are judged against."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.discovery.words import names_entities, names_events
from reldl.data.schema import ColumnType, Link
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.columns import instants, unit_of
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.times import DAY, NEVER, SECOND

Days = NDArray[np.float64]
"""Times as days since 1970, with NaN where there is none."""
_AHEAD = 3
"""The days by which one table may outlast the others in an ordinary copy."""


def as_days(times: NDArray[np.int64]) -> Days:
    days = times / DAY
    days[times == NEVER] = np.nan
    return days


def today() -> float:
    return time.time() * SECOND / DAY


def length_of(column_type: ColumnType) -> int:
    """The most days that one value of a time column stands for."""
    return {"1y": 366, "1mo": 31}.get(unit_of(column_type), 1) if column_type.kind == "date" else 1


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


def correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Spearman's, on the rows that have both. It is 0 where either is constant."""
    rows = sampled(len(first))
    pairs = pl.DataFrame({"first": first[rows], "second": second[rows]}).drop_nans()
    ranked = pl.corr("first", "second", method="spearman").fill_nan(0).fill_null(0)
    return float(pairs.select(ranked).item())


def are_fewer(counts: NDArray[np.int64], usual: NDArray[np.int64]) -> bool:
    """Whether some parents have clearly fewer children than others do, by more than chance would give."""
    if not len(counts) or not usual.any():
        return False
    if not counts.any():
        return bool(len(counts) * share(usual > 0) >= 3)
    error = usual.std() / np.sqrt(len(counts))
    return bool(counts.mean() < min(0.7 * usual.mean(), usual.mean() - 3 * error))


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

    def with_times(self, times: Mapping[str, Days]) -> "Timeline":
        return Timeline(self.snapshot, {**self._times, **times}) if times else self

    def is_timed(self, table: str) -> bool:
        return table in self._times

    def days(self, table: str) -> Days:
        return self._times[table]

    def end(self, without: str | None = None) -> float:
        """When the last event happened, in any table but the one named. Infinite if there are none."""
        ends = [end for table, end in self._ends.items() if table != without]
        return max(ends, default=np.inf)

    @cached_property
    def _ends(self) -> dict[str, float]:
        ends = {}
        for table, days in self._times.items():
            known = days[sampled(len(days))]
            known = known[~np.isnan(known)]
            if len(known) and not self.holds_entities(table):
                # A few rows that are planned or mistyped do not move the end.
                usual, latest = np.quantile(known, [0.99, 1], method="higher")
                stretch = usual - np.quantile(known, 0.9)
                ends[table] = float(min(latest, usual + stretch / 4))
        return ends

    def parent_days(self, link: Link) -> Days:
        return at_parents(self._times[link.parent], self.snapshot.parents(link), np.nan, np.nan)

    def timed_links(self, table: str) -> list[Link]:
        links = self.snapshot.schema[table].links
        return [link for link in links if link.parent in self._times and link.parent != table]

    def references(self, table: str) -> References:
        if table not in self._references:
            first, last = np.full((2, self.snapshot.frames[table].height), np.nan)
            for references in self.references_by_link(table):
                np.fmin(first, references.first, out=first)
                np.fmax(last, references.last, out=last)
            self._references[table] = References(first, last)
        return self._references[table]

    def references_by_link(self, table: str) -> Iterator[References]:
        """The references of each foreign key from dated events to the table."""
        for parents, days in self._referring_events(table):
            # NULL and ABSENT are negative, so they index two spare entries at the end.
            first, last = np.full((2, self.snapshot.frames[table].height + 2), np.nan)
            np.fmin.at(first, parents, days)
            np.fmax.at(last, parents, days)
            yield References(first[:-2], last[:-2])

    def share_before(self, table: str, limits: Days) -> float:
        """The share of the events that refer to the table, which come before the limit of the row referred to."""
        lags = [np.empty(0)]
        for parents, days in self._referring_events(table):
            rows = sampled(len(parents))
            lags.append(gaps(days[rows], at_parents(limits, parents[rows], np.nan, np.nan)))
        return share(np.concatenate(lags) < 0)

    def child_counts(self, link: Link) -> NDArray[np.int64]:
        """For each row of the parent, how many rows refer to it by this foreign key."""
        parents = self.snapshot.parents(link)
        return np.bincount(parents[parents >= 0], minlength=self.snapshot.frames[link.parent].height)

    def runs_ahead(self, table: str, days: Days) -> bool:
        """Whether some of a table's times lie past all that has happened elsewhere, so that they are plans."""
        end = self.end(without=table)
        if np.isinf(end):
            end = max(today(), np.nanmax(self._times.get(table, days), initial=-np.inf))
        own_end = self._ends.get(table, end)
        return share(days[sampled(len(days))] > max(end, own_end) + _AHEAD) > 0.005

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

    def _referring_events(self, table: str) -> Iterator[tuple[NDArray[np.int64], Days]]:
        """For each foreign key from dated events to the table, their parents and their times."""
        for link in self._referrers[table]:
            if not names_entities(link.child, [table]) and (days := self._event_days(link)) is not None:
                yield self.snapshot.parents(link), days

    def _event_days(self, link: Link) -> Days | None:
        if link.child in self._times:
            return self._times[link.child]
        others = [other for other in self.timed_links(link.child) if other.parent != link.parent]
        days = [self.parent_days(other) for other in others if not names_entities(other.parent)]
        return np.fmax.reduce(days) if days else None
