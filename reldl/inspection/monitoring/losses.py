"""What a table has lost: its history, most of its latest rows, links or values. Or whether it was loaded twice."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.inspection.monitoring.lately import is_loss, is_total_loss, too_few_rows, too_few_sound
from reldl.inspection.monitoring.tallies import (
    UNDATED,
    Tally,
    all_rows,
    filled_rows,
    linked_rows,
    running,
    single_rows,
    varied_rows,
)
from reldl.task.labels.clocks import has_time
from reldl.utils.times import DAY, to_datetime

_PERIODS = 20
_HISTORY_KEPT = 0.7
"""Rows are also deleted for good reasons, such as at a customer's request."""
_USUAL_REACH = 730
"""The days of history that a fit is taken to have had, if its file does not say."""


class _Check(NamedTuple):
    """One way in which rows can be unsound."""

    name: str
    """As model files hold it."""
    tally: Tally
    fault: str
    """What unsound rows do, as the end of a sentence."""
    is_fault: Callable[[int, int, float], bool] = is_loss
    """Whether so many sound rows, of so many, are too few where this share is usual."""


@dataclass(frozen=True)
class Census:
    """A table as the fit found it. Its past does not change, so the same days should still have the same rows."""

    edges: list[int]
    """The days that bound some periods of about equally many rows."""
    rows: list[int]
    """In each period."""
    shares: dict[str, list[float]]
    """For each check, the share of each period's rows that were sound."""
    unsettled: list[str]
    """The checks that the newest rows failed even then, as they do where a link is filled in later."""
    tested_on: int
    """The day of the last held-out cutoff."""
    tested_rows: int
    """How many rows were before that day."""
    columns: list[str]
    """Those whose values are watched."""

    @classmethod
    def take(
        cls, snapshot: Snapshot, table: str, read: Collection[str], columns: list[str], tested: int, end: int
    ) -> Self:
        """Count the table's rows before `end`, its links to the tables that are `read`, and the `columns`' values."""
        tally = all_rows(snapshot, table).before(end)
        totals = running(tally.rows)
        firsts = np.searchsorted(totals, np.arange(_PERIODS) * totals[-1] / _PERIODS, "right") - 1
        edges = [*np.unique(tally.days[firsts]).tolist(), int(tally.days[-1]) + 1] if totals[-1] else []
        shares = {}
        unsettled = []
        for check in _checks(snapshot, table, read, columns):
            rows, sound = check.tally.between(edges)
            shares[check.name] = (sound / rows.clip(1)).tolist()
            if too_few_sound(check.tally.before(end + DAY), check.is_fault):
                unsettled.append(check.name)
        tested_rows = int(tally.before(tested).rows.sum())
        return cls(
            edges, tally.between(edges)[0].tolist(), shares, unsettled, tested // DAY, tested_rows, columns
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "edges": self.edges,
            "rows": self.rows,
            "shares": self.shares,
            "unsettled": self.unsettled,
            "tested_on": self.tested_on,
            "tested_rows": self.tested_rows,
            "columns": self.columns,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            stored["edges"],
            stored["rows"],
            stored["shares"],
            stored["unsettled"],
            stored["tested_on"],
            stored["tested_rows"],
            stored.get("columns", []),
        )

    @property
    def reach(self) -> int:
        """How many days of history there were."""
        return self.edges[-1] - self.edges[0] if self.edges else 0

    def periods_before(self, end: int) -> slice:
        """Those that matter at `end`. A database that keeps as many days as the fit had may drop older ones."""
        today = end // DAY
        is_static = self.edges[:1] == [UNDATED]
        first = 0 if is_static else np.searchsorted(self.edges[:-1], today - self.reach)
        return slice(first, np.searchsorted(self.edges[1:], today, "right"))


def lost_history(snapshot: Snapshot, table: str, census: Census | None, end: int) -> str | None:
    """How the table lacks rows that the fit had. Without time, new rows come in place of the old."""
    if census is None or not has_time(snapshot):
        return None
    periods = census.periods_before(end)
    before = np.array(census.rows, np.int64)[periods]
    found = np.minimum(all_rows(snapshot, table).between(census.edges)[0][periods], before).sum()
    if found >= _HISTORY_KEPT * before.sum():
        return None
    if not snapshot.schema[table].is_timed:
        return f"has {found:,} rows, where the fit had {before.sum():,}"
    first, last = census.edges[periods.start], census.edges[periods.stop] - 1
    return (
        f"has lost its history: it has {found:,} of the {before.sum():,} rows from {_date(first)} to "
        f"{_date(last)} that the fit had"
    )


def short_history(snapshot: Snapshot, table: str, census: Census | None, since: int, end: int) -> str | None:
    """How a table that had rows before `since` now starts so late that it has under half the fit's history."""
    days = all_rows(snapshot, table).before(end).days
    reach = census.reach if census else _USUAL_REACH
    if not len(days) or days[0] <= since // DAY or 2 * (end // DAY - days[0]) >= reach:
        return None
    return f"has lost its history: it starts on {_date(days[0])}, but had rows before {_date(since // DAY)}"


def thinned(snapshot: Snapshot, table: str, census: Census | None, end: int, fewest_days: int) -> str | None:
    """How the table's latest days lack most of their rows. A drop that the model was tested on is no fault."""
    tally = all_rows(snapshot, table)
    earliest = UNDATED
    if census and tally.before(census.tested_on * DAY).rows.sum() >= census.tested_rows:
        earliest = census.tested_on
    short = too_few_rows(tally.before(end), fewest_days, earliest)
    if short is None:
        return None
    return f"has {short.found:,} rows since {_date(short.first_day)}, where about {short.expected:,.0f} are usual"


def unsound_rows(
    snapshot: Snapshot, table: str, read: Collection[str], census: Census | None, end: int
) -> str | None:
    """How the table's latest rows, or those that the fit had too, lack their parents or values, or come twice."""
    for check in _checks(snapshot, table, read, census.columns if census else ()):
        is_settled = census is None or check.name not in census.unsettled
        if is_settled and (short := too_few_sound(check.tally.before(end), check.is_fault)):
            return (
                f"has {short.rows:,} rows since {_date(short.first_day)}, of which "
                f"{1 - short.found / short.rows:.0%} {check.fault}, where "
                f"{1 - short.expected / short.rows:.0%} is usual"
            )
        if census is None or check.name not in census.shares:
            continue
        periods = census.periods_before(end)
        rows, sound = (counts[periods] for counts in check.tally.between(census.edges))
        share = rows @ np.array(census.shares[check.name])[periods] / max(rows.sum(), 1)
        if check.is_fault(sound.sum(), rows.sum(), share):
            return (
                f"has {1 - sound.sum() / rows.sum():.0%} of rows that {check.fault}, "
                f"where the fit had {1 - share:.0%}"
            )
    return None


def _checks(
    snapshot: Snapshot, table: str, read: Collection[str], columns: Collection[str]
) -> Iterator[_Check]:
    for link in sorted(snapshot.schema[table].links):
        if link.parent in read:
            fault = f"find no row of {link.parent!r} by their {link.name!r}"
            yield _Check(f"{link.name} to {link.parent}", linked_rows(snapshot, link), fault)
    if has_time(snapshot):
        yield _Check("single", single_rows(snapshot, table), "come twice or more")
    for column in columns:
        yield _Check(f"{column} is filled", filled_rows(snapshot, table, column), f"have no {column!r}")
        # Without time, new rows come in place of the old, and may well be of one sort.
        if has_time(snapshot):
            fault = f"share their day's commonest value of {column!r}"
            yield _Check(f"{column} varies", varied_rows(snapshot, table, column), fault, is_total_loss)


def _date(day: int) -> str:
    return f"{to_datetime(int(day) * DAY):%Y-%m-%d}"
