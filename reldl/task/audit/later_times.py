"""Inputs that date themselves: times that are later than their row's own, and links to later rows."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from reldl.data.snapshot.keys import NULL
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.excerpt import Excerpt, last_time, later_than
from reldl.task.audit.names import sounds_like_end, sounds_like_term
from reldl.task.labels.clocks import earliest_instants, starts
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, DAY, NEVER, SECOND, to_instant

_TYPOS = 0.001
_MERGED_ROWS = 0.05
_SOON = 0.05
_SHARED_BY = 50
_FEWEST_YOUNG = 5
_MOST_TERMS = 8


class LaterTime:
    """A column whose times come after their rows. It records an event, unless it proves to be set in advance."""

    def __init__(self, snapshot: Snapshot, table: str, column: str) -> None:
        self.snapshot = snapshot
        self.table = table
        self.column = column
        self._times = earliest_instants(snapshot, table, column)
        self._born = _born(snapshot, table)
        self.later = int(later_than(self._times, self._born).sum())
        self.known = int(((self._times != NEVER) & (self._born != NEVER)).sum())

    @property
    def reason(self) -> str:
        return f"{self.later:,} of its {self.known:,} times are later than their row's own"

    def lags(self, excerpt: Excerpt) -> Array:
        """How much later each is, in seconds: 0 if it is not, and NaN if it is missing."""
        times = self._times[excerpt.rows]
        born = self._born[excerpt.rows]
        lags = np.where(later_than(times, born), (times.astype(float) - born) / SECOND, 0)
        return np.where(times == NEVER, np.nan, lags)

    def is_set_in_advance(self, excerpt: Excerpt, is_cut_short: bool, is_entity: bool) -> bool:
        """Whether it is a term, such as a due date: the youngest rows have it already, and it is never pushed out.

        A time that lies past the end of the data was written before it came. But an extract may also follow its last
        rows to their end, so that counts only if the table `is_cut_short`, its terms are round, or its rows are
        periods that many others share.
        """
        lags = self.lags(excerpt)
        if not excerpt.is_dated or not self._is_steady(excerpt, lags):
            return False
        if sounds_like_term(self.column):
            return True
        is_ahead = later_than(self._times, _end_of_data(self.snapshot)).sum()
        is_schedule = not is_entity and self._is_shared and sounds_like_end(self.column)
        now = to_instant(datetime.now(UTC))
        is_yet_to_come = excerpt.born.max() <= now and later_than(self._times, now).sum() >= _FEWEST_YOUNG
        is_credible = is_cut_short or is_yet_to_come or _are_round(lags)
        return bool((is_schedule and is_ahead) or (is_credible and is_ahead >= _FEWEST_YOUNG))

    def _is_steady(self, excerpt: Excerpt, lags: Array) -> bool:
        is_set = ~np.isnan(lags)
        ages = (_end_of_data(self.snapshot) - excerpt.born.astype(float)) / SECOND
        if not is_set.any():
            return False
        is_young = ages < min(np.median(lags[is_set]), np.median(ages) / 2)
        if is_young.sum() < _FEWEST_YOUNG:
            # Nothing shows how it starts out, but one that is never far from its row was not pushed out.
            return bool(is_set.all() and np.quantile(lags, 0.99) < ages.max() / 2)
        young = np.nan_to_num(lags[is_young])
        older = np.nan_to_num(lags[~is_young])
        noise = older.std() / np.sqrt(len(young))
        return bool(abs(young.mean() - older.mean()) <= max(0.1 * older.mean(), 3 * noise))

    @property
    def _is_shared(self) -> bool:
        schema = self.snapshot.schema
        members = sum(
            self.snapshot.frames[link.child].height for link in schema.links if link.parent == self.table
        )
        return not schema[self.table].links and members >= _SHARED_BY * len(self._times)


def later_times(snapshot: Snapshot, table: str) -> Iterator[LaterTime]:
    """The time columns whose values come after their own rows, by more than typos would explain."""
    for column, column_type in snapshot.schema.inputs(table).items():
        if column_type.is_temporal and column != snapshot.schema[table].time:
            candidate = LaterTime(snapshot, table, column)
            if candidate.later > _TYPOS * candidate.known:
                yield candidate


def _are_round(lags: Array) -> bool:
    """Whether they come from a short list, such as 14, 30 and 60 days. How long things take has no such gaps."""
    days = np.unique(np.round(lags[lags > 0] * SECOND / DAY))
    return 1 < len(days) <= _MOST_TERMS and bool(np.ptp(days) > 2 * len(days))


def _end_of_data(snapshot: Snapshot) -> int:
    return max(last_time(snapshot, table.name) for table in snapshot.schema if table.time)


def _born(snapshot: Snapshot, table: str) -> Array:
    """Where nothing dates the rows, any time since the events began may lie ahead of a cutoff."""
    born = snapshot.exists_from(table)
    if (born == ALWAYS).all():
        firsts = (
            snapshot.times(other.name).min(initial=NEVER) for other in snapshot.schema if other.is_timed
        )
        return np.full(len(born), min(firsts))
    return born


def late_links(excerpt: Excerpt, entity: str | None) -> dict[str, str]:
    """A link appears only once its parent does. But if it was rewritten, which parent it is tells the future."""
    snapshot = excerpt.snapshot
    reasons = {}
    for link in excerpt.links:
        parents = snapshot.parents(link)[excerpt.rows]
        if not snapshot.schema[link.parent].is_timed or (parents < 0).all():
            continue
        times = starts(snapshot, link.parent)[parents[parents >= 0]]
        born = excerpt.born[parents >= 0]
        later = later_than(times, born)
        if later.mean() <= _MERGED_ROWS:
            continue
        # A row that names one of its own children, such as its last order, cannot have done so from the start.
        circular = any(back.parent == link.child for back in snapshot.schema[link.parent].links)
        # Rows that predate their entity are its history, as a guest's orders are.
        history = link.parent == entity
        # A booking names its flight from the start.
        soon = np.median((times.astype(float) - born)[later]) < _SOON * np.ptp(excerpt.born)
        booking = not (parents == NULL).any() and (soon or not excerpt.families)
        if circular or not (history or booking):
            reasons[link.name] = (
                f"{later.mean():.0%} of its links point at rows of {link.parent!r} created later"
            )
    return reasons
