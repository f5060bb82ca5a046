"""Numbers that may be times, such as years and unnamed counts since 1970. The rows must show that they are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from reldl.data.discovery import words as hints
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.time_types import is_coarse, possible_time
from reldl.data.discovery.timeline import Days, Timeline, as_days, gaps, length_of, share, today
from reldl.data.discovery.words import has_word, names_entities, names_events, words
from reldl.data.schema import ColumnType, Decision, Entry
from reldl.data.schema.tables import EPOCH_UNITS
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.columns import TOLERATED, instants
from reldl.data.snapshot.moments import as_dates, read_moments
from reldl.data.snapshot.time_parts import type_of_parts

_NO_OTHER_TIME = "the table has no other time"
_YEAR = 366
_AFTERWARDS = hints.LATER | hints.OVERWRITTEN | {"exp"}
_PARTS = ((hints.vocabulary("mo mon month"), 12), (hints.vocabulary("day dd dy"), 31))
_WEEKS_IN_A_YEAR = 53
_FEWEST_STEPS = 5
_FEWEST_FOR_A_RHYTHM = 100
_NO_CHANCE = 75
"""A chi-squared that counts spread evenly over 24 hours reach less than once in a million times."""


@dataclass
class _Coded:
    """A column whose numbers all fit one way of spelling times."""

    table: str
    cells: pl.Series
    """Those of the sampled rows."""
    column_type: ColumnType

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def is_named(self) -> bool:
        return has_word(self.name, hints.CALENDAR)

    @cached_property
    def days(self) -> Days:
        """For a year or a month, its end."""
        moments = as_dates(read_moments(self.cells, self.column_type.format), "UTC")
        return as_days(instants(moments, self.column_type, "UTC"))


def type_coded_times(findings: Findings, declared: Mapping[str, Entry], timeline: Timeline) -> None:
    """Type as times the numbers that date their rows, and the years of what befell a row later."""
    columns = [coded for name in findings.frames for coded in _possible(name, declared[name], timeline)]
    clocks: dict[str, tuple[_Coded, str]] = {}
    for coded in columns:
        if _may_be_clock(coded, declared[coded.table], timeline) and (why := _why_clock(coded, timeline)):
            # Of two years in one table, the first is the row's own, and the other says more about it.
            clocks.setdefault(coded.table, (coded, why))
    namesakes = {coded.name: coded.table for coded, _ in clocks.values() if _is_keyed(coded, timeline)}
    for coded in columns:
        is_namesake = coded.name in namesakes and not _is_catalogue(coded.table, timeline)
        if is_namesake and _may_be_clock(coded, declared[coded.table], timeline):
            clocks.setdefault(coded.table, (coded, f"the same column dates {namesakes[coded.name]}"))

    for coded, why in clocks.values():
        _set_type(findings, coded, why)
        if why == _NO_OTHER_TIME and not names_events(coded.table):
            reading = f"{coded.table}.{coded.name} is the clock, and no plain input"
            declaration = {coded.table: {"time": None}}
            findings.decisions.append(Decision((coded.table,), reading, why, declaration, withholds=True))
        if parts := _further_parts(coded, timeline):
            findings.entries[coded.table].update(Entry(time=coded.name, time_parts=parts))
            findings.types(coded.table)[coded.name] = type_of_parts(parts)
            findings.note(coded.table, coded.name, f"The clock, together with {' and '.join(parts)}.")
    for coded in columns:
        if _is_later_year(coded, timeline):
            _set_type(findings, coded, "they are filled in after their rows")


def _possible(name: str, declared: Entry, timeline: Timeline) -> Iterator[_Coded]:
    snapshot = timeline.snapshot
    table = snapshot.schema[name]
    keys = [table.primary_key, *(link.columns for link in table.links)]
    for cells in snapshot.stored[name]:
        is_time = cells.name in table.types and table.types[cells.name].is_temporal
        if is_time or cells.name in declared.get("types", ()) or cells.name in table.ignore:
            continue
        # A year may be a part of a key, as in (player, season), but a whole key is only a key unless named as one.
        if (cells.name,) in keys and not has_word(cells.name, hints.CALENDAR):
            continue
        sample = cells[sampled(len(cells))]
        if column_type := possible_time(sample):
            yield _Coded(name, sample, column_type)


def _set_type(findings: Findings, coded: _Coded, why: str) -> None:
    if coded.name in findings.types(coded.table):
        findings.evidence.pop((coded.table, coded.name), None)
    findings.types(coded.table)[coded.name] = coded.column_type
    findings.note(coded.table, coded.name, f"These numbers are times: {why}.")


def _may_be_clock(coded: _Coded, declared: Entry, timeline: Timeline) -> bool:
    if "time" in declared or declared.get("time_from") or timeline.is_timed(coded.table):
        return False
    if has_word(coded.name, _AFTERWARDS) or share(np.isnan(coded.days)) > TOLERATED:
        return False
    if coded.column_type.format in EPOCH_UNITS and _is_serial(coded.cells):
        return False
    present = max(today(), timeline.end()) if np.isfinite(timeline.end()) else today()
    return coded.is_named or share(coded.days > present + 2 * _YEAR) < 0.05


def _why_clock(coded: _Coded, timeline: Timeline) -> str | None:
    schema = timeline.snapshot.schema
    table = schema[coded.table]
    is_period = is_coarse(coded.column_type)
    if is_period and _is_keyed(coded, timeline):
        return "they are a part of a key, so each row is for one period"
    if is_period and _lists_periods(coded, timeline):
        return "the table has one row for each of a run of periods, and other rows refer to them"
    if names_entities(table.name) and _is_catalogue(table.name, timeline):
        return None
    if len(_further_parts(coded, timeline)) == 2 and not _is_catalogue(table.name, timeline):
        is_before = any(share(gaps(coded.days, days) < -1) > 0.1 for days in _parents_days(coded, timeline))
        return None if is_before else "they have a month and a day beside them"
    if is_period and (owner := _owner_of_series(coded, timeline)):
        return f"each {owner} has one row for each of a run of periods"
    if len(schema.tables) == 1 and not table.links:
        # In a lone table no row leads to another, so nothing is gained by taking an input for the clock.
        if is_period:
            is_log = names_events(table.name) and _has_repeated_id(coded, timeline)
            return "these are events with no other time" if coded.is_named and is_log else None
        is_log = names_events(table.name) or coded.column_type.format not in EPOCH_UNITS
        return "they follow the calendar" if is_log or _has_daily_rhythm(coded.days) else None
    if _follows_parents(coded, timeline):
        return "they come after the time that the rows would inherit"
    if (coded.is_named or not is_period) and not _has_dated_neighbours(table.name, timeline):
        return _NO_OTHER_TIME
    return None


def _is_catalogue(name: str, timeline: Timeline) -> bool:
    """Whether the rows are things that others refer to, such as films, whose year is only one of their traits."""
    schema = timeline.snapshot.schema
    is_referred_to = any(link.parent == name for link in schema.links)
    return timeline.holds_entities(name) and (is_referred_to or not schema[name].links)


def _is_keyed(coded: _Coded, timeline: Timeline) -> bool:
    table = timeline.snapshot.schema[coded.table]
    keys = [table.primary_key, *(link.columns for link in table.links)]
    if len(timeline.snapshot.schema.tables) == 1 and table.primary_key == (coded.name,):
        return False
    return any(coded.name in key for key in keys)


def _lists_periods(coded: _Coded, timeline: Timeline) -> bool:
    """Whether the table is a calendar, as one of seasons is."""
    schema = timeline.snapshot.schema
    is_referred_to = any(link.parent == coded.table != link.child for link in schema.links)
    steps = np.diff(np.sort(coded.days))
    if names_entities(coded.table) or not is_referred_to or len(steps) < _FEWEST_STEPS:
        return False
    return bool((steps > 0).all()) and share(steps < 1.5 * length_of(coded.column_type)) > 0.75


def _owner_of_series(coded: _Coded, timeline: Timeline) -> str | None:
    """A column, such as a country, for each of whose values the rows run through consecutive periods."""
    table = timeline.snapshot.schema[coded.table]
    frame = timeline.snapshot.frames[coded.table]
    owners = [link.columns for link in table.links if coded.name not in link.columns]
    if not table.links:
        owners = [(column,) for column, kind in table.types.items() if kind.kind in ("category", "text")]
    for columns in owners:
        owner = frame[list(columns)][sampled(frame.height)].hash_rows()
        rows = pl.DataFrame({"owner": owner, "period": pl.Series(coded.days).rank("dense")})
        distinct = rows.unique().sort("owner", "period")
        if table.links and _is_subdivided(rows, coded, timeline):
            rows = distinct
        steps = distinct.select(pl.col("period").diff().over("owner")).to_series().drop_nulls().to_numpy()
        # Without links, chance has many columns to choose from, so the pairs must be a key.
        is_unique = distinct.height >= rows.height * (0.75 if table.links else 1)
        if is_unique and len(steps) >= max(rows.height / 2, _FEWEST_STEPS) and share(steps == 1) > 0.75:
            return "+".join(columns)
    return None


def _is_subdivided(rows: pl.DataFrame, coded: _Coded, timeline: Timeline) -> bool:
    """Whether a column of quarters, months or weeks beside the years tells apart the rows of one owner and year."""
    frame = timeline.snapshot.stored[coded.table]
    position = frame.columns.index(coded.name)
    beside = (frame[name] for name in frame.columns[max(position - 1, 0) : position + 2])
    parts = (cells[sampled(len(cells))] for cells in beside if _counts_to(cells, _WEEKS_IN_A_YEAR, fewest=2))
    return any(rows.with_columns(part=part).n_unique() == rows.height for part in parts)


def _further_parts(coded: _Coded, timeline: Timeline) -> tuple[str, ...]:
    """The columns of months and of days that go with a column of years."""
    schema = timeline.snapshot.schema
    frame = timeline.snapshot.stored[coded.table]
    # A key must keep its years, or it would match no other.
    is_key = coded.name in {*schema[coded.table].primary_key, *schema.key_columns(coded.table)}
    if coded.column_type.format != "%Y" or is_key:
        return ()
    position = frame.columns.index(coded.name)
    # Those of a `start_year` are `start_month` and `start_day`. Under unknown names they must stand beside it.
    qualifiers = set(words(coded.name)) - hints.CALENDAR
    nearby = frame.columns[max(position - 2, 0) : position + 3]
    parts: list[str] = []
    for names, largest in _PARTS:
        named = [
            name for name in frame.columns if has_word(name, names) and set(words(name)) - names == qualifiers
        ]
        fitting = [name for name in named if _counts_to(frame[name], largest, fewest=2)]
        if not coded.is_named:
            fitting = [name for name in nearby if _counts_to(frame[name], largest, fewest=largest - 1)]
        fitting = [name for name in fitting if name not in parts]
        if len(fitting) != 1:
            break
        parts += fitting
    return tuple(parts)


def _counts_to(cells: pl.Series, largest: int, fewest: int) -> bool:
    if not cells.dtype.is_numeric():
        return False
    values = cells[sampled(len(cells))].drop_nulls().drop_nans().unique().cast(pl.Float64)
    return len(values) >= fewest and values.is_between(1, largest).all() and (values % 1 == 0).all()


def _parents_days(coded: _Coded, timeline: Timeline) -> list[Days]:
    every = (timeline.parent_days(link) for link in timeline.timed_links(coded.table))
    return [days[sampled(len(days))] for days in every]


def _follows_parents(coded: _Coded, timeline: Timeline) -> bool:
    """Whether the rows come no earlier than their parents and often later, but not after the data's end."""
    links = timeline.timed_links(coded.table)
    if not links:
        return False
    lags = gaps(coded.days, np.fmax.reduce(_parents_days(coded, timeline)))
    length = length_of(coded.column_type)
    runs_ahead = share(coded.days > timeline.end() + 2 * length) > 0.1
    of_events = not all(timeline.holds_entities(link.parent) for link in links)
    # What follows an event may outlast it, as repayments do a loan; what runs far past all events is a plan.
    if runs_ahead and not (of_events and coded.days.min() <= timeline.end()):
        return False
    return share(lags > -1) > 0.9 and share(lags > length) > 0.05


def _has_dated_neighbours(name: str, timeline: Timeline) -> bool:
    """An order may take a year for its time though its customer is dated, but a line not if its order is."""
    links = timeline.snapshot.schema.links
    neighbours = {link.parent for link in links if link.child == name and not names_entities(link.parent)}
    if not names_events(name):
        neighbours |= {link.child for link in links if link.parent == name}
    return any(map(timeline.is_timed, neighbours))


def _has_repeated_id(coded: _Coded, timeline: Timeline) -> bool:
    frame = timeline.snapshot.frames[coded.table]
    ids = (cells for cells in frame if cells.name != coded.name and has_word(cells.name, frozenset({"id"})))
    return any(cells.n_unique() <= len(cells) / 2 for cells in ids)


def _is_serial(cells: pl.Series) -> bool:
    """Whether the numbers mostly count up by one, as no clock's do that can tell its rows apart."""
    numbers = cells.cast(pl.Float64).unique().sort().to_numpy()
    return len(numbers) > cells.count() / 2 and share(np.diff(numbers) == 1) > 0.8


def _has_daily_rhythm(days: Days) -> bool:
    """Whether the times fall on whole minutes, or on some hours of the day more than on others."""
    seconds = np.round(np.unique(days[~np.isnan(days)]) * 86_400)
    if share(seconds % 60 == 0) > 0.9:
        return True
    if len(seconds) < _FEWEST_FOR_A_RHYTHM or np.ptp(seconds) < 7 * 86_400:
        return False
    counts = np.bincount((seconds // 3600 % 24).astype(int), minlength=24)
    is_uneven = ((counts - counts.mean()) ** 2).sum() / counts.mean() > _NO_CHANCE
    return bool(is_uneven and counts.max() > 1.5 * counts.min())


def _is_later_year(coded: _Coded, timeline: Timeline) -> bool:
    """Whether this is like a year of death: missing on some rows, and on the others after the row came to be."""
    if not is_coarse(coded.column_type) or share(np.isnan(coded.days)) <= TOLERATED:
        return False
    if timeline.is_timed(coded.table):
        own = timeline.days(coded.table)
        lags = gaps(coded.days, own[sampled(len(own))])
        return share(lags > 0) > 0.9 and share(lags > _YEAR) > 0.2
    is_linked = any(link.parent == coded.table for link in timeline.snapshot.schema.links)
    return is_linked and has_word(coded.name, _AFTERWARDS) and timeline.holds_entities(coded.table)
