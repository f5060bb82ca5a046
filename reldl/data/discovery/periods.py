"""Rows that sum up a period, such as a week's usage. They bear its start, but are known only at its end."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.discovery import words as hints
from reldl.data.discovery.clock_evidence import Candidate, has_happened
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.time_types import is_coarse
from reldl.data.discovery.timeline import Days, Timeline, gaps, share
from reldl.data.discovery.words import has_word, names_entities
from reldl.data.schema import Decision
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.moments import MICROSECONDS, is_real
from reldl.utils.times import DAY, SECOND, Duration

_MONTH = 30.44
_WEEK = 7
_SECONDS_A_DAY = DAY // SECOND
_HALF_AN_HOUR = 1800
_SHORTEST_PERIOD = 300 / _SECONDS_A_DAY
_FEWEST_PERIODS = 4
_MOST_ROWS = 2**20
_REGULAR = 0.7
"""The share of steps that must be one period long. The others skip periods in which nothing happened."""
_STARTS = hints.PERIODS | hints.vocabulary("bucket cycle interval window")
_BEGINS = hints.vocabulary("begin from start started")
_INSTANTS = hints.INSERTION | hints.LATER | hints.vocabulary("asof ending invoice of payment sent snapshot")
"""Words for a time at which a row was complete, however regularly such rows come."""


def at_end_of_period(
    table: str, clock: Candidate, candidates: list[Candidate], findings: Findings, timeline: Timeline
) -> Candidate:
    """The clock, which is given a `period` if it starts one; or else the column that says when that had ended."""
    entry = findings.entries[table]
    is_settled = entry.keys() & {"period", "delay", "late_time"} or clock.column in entry.get("known_at", {})
    if is_settled or names_entities(table) or is_coarse(findings.types(table)[clock.column]):
        return clock
    filed_under = (
        other for other in candidates if other is not clock and _files(table, other, clock, timeline)
    )
    if start := next(filed_under, None):
        clock.why = f"the row goes on to sum up the period from {start.column}"
        start.why = "each parent has one row for each such period"
        clock = start
    elif _names_instant(clock.column):
        return clock
    grid = _grid(table, clock.column, timeline)
    step = _in_days(grid) if grid else _step_within_parents(table, clock.days, timeline)
    others = [other for other in candidates if other is not clock]
    if not step or any(_closes(other.days, clock.days, step) for other in others):
        return clock

    closing = [other for other in others if _closes(clock.days, other.days, step)]
    if closed := [other for other in closing if has_happened(table, other, timeline)]:
        end = max(closed, key=lambda other: float(np.nanmean(other.days)))
        end.why = f"every row has it, just after the period that starts at {clock.column}"
        clock.why = "it starts a period, and no row is there before its period is over"
        evidence = f"they come every {_as_period(step)}, and each has that time just after its period"
        _record(findings, table, f"Rows of {table} date from {end.column}", evidence, {"time": clock.column})
        return end

    # Rows that come monthly from each parent's own day may as well be payments, unless the name says otherwise.
    is_named = has_word(clock.column, _STARTS) and not closing
    is_brief = step < 0.9 and _is_on_round_times(clock.days, step)
    if grid or is_brief or (is_named and (step > 1.1 or findings.types(table)[clock.column].kind == "time")):
        entry["period"] = grid or _as_period(step)
        clock.why += f", and each row may sum up the {entry['period']} from then"
        if not is_brief:
            reading = f"Rows of {table} show only at the end of the {entry['period']} from {clock.column}"
            evidence = f"they come every {entry['period']}, so each may sum that period up"
            _record(findings, table, reading, evidence, {"period": None})
    return clock


def _names_instant(column: str) -> bool:
    """Whether the name says that something was done at this time, as `billed_at` and `reported_on` do."""
    is_deed = any(word.endswith("ed") and len(word) > 4 for word in hints.words(column))
    return (is_deed or has_word(column, _INSTANTS)) and not has_word(column, _BEGINS)


def _record(
    findings: Findings, table: str, reading: str, evidence: str, entry: dict[str, str | None]
) -> None:
    findings.decisions.append(Decision((table,), reading, evidence, {table: entry}, withholds=True))


def _files(table: str, start: Candidate, made: Candidate, timeline: Timeline) -> bool:
    """Whether each row is made early in a period, and is its parent's only one for it, as a running total is."""
    snapshot = timeline.snapshot
    links = snapshot.schema[table].links
    if not links or np.isnan(start.days).any() or not (grid := _grid(table, start.column, timeline)):
        return False
    lags = gaps(made.days, start.days)
    if share((lags > -1) & (lags < 0.8 * _in_days(grid))) < 0.6:
        return False
    rows = sampled(len(start.days))
    parents = pl.DataFrame(
        [pl.Series(str(at), snapshot.parents(link)[rows]) for at, link in enumerate(links)]
    )
    pairs = parents.with_columns(period=start.days[rows])
    return pairs.n_unique() == pairs.height >= max(2 * parents.n_unique(), 100)


def _grid(table: str, column: str, timeline: Timeline) -> Duration | None:
    """The period, of a week or more, at whose starts nearly all the times lie."""
    cells = timeline.snapshot.frames[table][column]
    cells = cells[sampled(len(cells))].cast(MICROSECONDS)
    moments = cells.filter(pl.select(is_real(pl.lit(cells))).to_series())
    days = moments.cast(pl.Int64).to_numpy() / DAY
    # A local midnight lies on one round time in UTC, or on two where the clocks change. A job runs at any time.
    times_of_day = np.unique(np.round(days % 1 * _SECONDS_A_DAY))
    if len(times_of_day) > 2 or (times_of_day % _HALF_AN_HOUR).any():
        return None
    dates = np.floor(days + 0.6).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    is_series = len(np.unique(dates)) == len(dates)
    if len(dates) < 2 * _FEWEST_PERIODS or (timeline.holds_entities(table) and not is_series):
        return None
    if share((dates + 1).astype("datetime64[M]") != months) > 0.99:
        return None  # Rows that bear the last day of a month are at its end already.
    day_of_month = (dates - months).astype(np.int64)
    is_usual = day_of_month == np.bincount(day_of_month).argmax()
    if share(is_usual) > 0.99:
        step = _common_step(months[is_usual].astype(np.int64))
        return Duration(months=step) if step else None
    step = _common_step(dates.astype(np.int64))
    return Duration(seconds=step * _SECONDS_A_DAY) if step >= _WEEK else None


def _common_step(positions: NDArray[np.int64]) -> int:
    """The step by which the positions mostly advance, if nearly all lie on its grid; or else 0."""
    distinct, counts = np.unique(positions, return_counts=True)
    # A few corrections may be dated between the periods.
    steps = np.diff(distinct[counts >= np.average(counts, weights=counts) / 20])
    if len(steps) < _FEWEST_PERIODS - 1:
        return 0
    step = int(np.bincount(steps).argmax())
    is_on_grid = np.bincount(positions % step).max() > 0.98 * len(positions)
    return step if is_on_grid and share(steps == step) >= _REGULAR else 0


def _step_within_parents(table: str, days: Days, timeline: Timeline) -> float | None:
    """The days from one row of a parent to its next, if that is mostly the same."""
    for link in timeline.snapshot.schema[table].links:
        parents = timeline.snapshot.parents(link)
        # Of very many rows, all those of some of the parents.
        rows = np.flatnonzero((parents >= 0) & (parents % (len(parents) // _MOST_ROWS + 1) == 0))
        rows = rows[~np.isnan(days[rows])]
        rows = rows[np.lexsort((days[rows], parents[rows]))]
        steps = np.diff(days[rows])[np.diff(parents[rows]) == 0]
        if len(steps) < max(len(rows) / 3, 5 * _FEWEST_PERIODS):
            continue
        step = float(np.median(steps))
        if step >= _SHORTEST_PERIOD and share(np.abs(steps - step) <= 0.1 * step) >= _REGULAR:
            return step
    return None


def _closes(starts: Days, ends: Days, step: float) -> bool:
    """Whether the second time comes at the end of the period that the first starts, or soon after."""
    lags = gaps(ends, starts)
    return share((lags >= 0.8 * step) & (lags <= 1.5 * step)) > 0.9


def _is_on_round_times(days: Days, step: float) -> bool:
    seconds = np.round(days[sampled(len(days))] * _SECONDS_A_DAY)
    return share(seconds % min(_as_period(step).seconds, _HALF_AN_HOUR) == 0) > 0.99


def _as_period(step: float) -> Duration:
    months = round(step / _MONTH)
    if months and abs(step - months * _MONTH) < 1.5:
        return Duration(months=months)
    return Duration(seconds=round(step * _SECONDS_A_DAY / 60) * 60)


def _in_days(period: Duration) -> float:
    return period.months * _MONTH + period.seconds / _SECONDS_A_DAY
