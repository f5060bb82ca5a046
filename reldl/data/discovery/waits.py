"""Rows that may be known only when their parent has ended, as a stay's diagnoses are at discharge."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reldl.data.discovery import words as hints
from reldl.data.discovery.clock_evidence import are_dates, copies_parent, is_end, is_stamp
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.timeline import (
    Days,
    Timeline,
    are_fewer,
    column_days,
    gaps,
    length_of,
    share,
    today,
)
from reldl.data.discovery.words import has_word, names_entities, noun
from reldl.data.schema import Decision, Entry, Link, Schema, Table
from reldl.data.snapshot.keys import at_parents

_PLANS = hints.vocabulary(
    """deadline due estimated expected expiration expire expires expiry planned promised renewal required
    scheduled"""
)
_FEWEST_CONTRADICTED = 20
_MOST_TERMS = 8
_PRESENT = 0.995
"""The quantile of a table's times that stands for now. A few rows may be planned for later."""


class _Life(NamedTuple):
    """When each row of a table began, and the times at which it may have ended, the latest column first."""

    starts: Days
    ends: dict[str, Days]


class _Wait(NamedTuple):
    column: str
    evidence: str


def find_waits(findings: Findings, declared: Mapping[str, Entry], timeline: Timeline) -> None:
    """Give a `known_after` to the tables whose own time, or lack of one, does not show that they came earlier."""
    schema = findings.schema()
    lives: dict[str, _Life] = {}
    waiting: dict[tuple[str, _Wait], list[str]] = defaultdict(list)
    for table in schema:
        if declared[table.name].keys() & {"time", "time_from", "known_after"}:
            continue
        for link in table.links if table.time else table.time_from:
            parent = schema[link.parent]
            if not parent.time or parent is table or names_entities(parent.name):
                continue
            if any(other.parent == link.parent for other in _awaited(findings, table.name)):
                continue
            if parent.name not in lives:
                lives[parent.name] = _life(parent, timeline)
            if wait := _wait(link, lives[parent.name], schema, timeline):
                _declare(findings, link, wait)
                waiting[parent.name, wait].append(table.name)

    for (name, wait), tables in waiting.items():
        reading = f"Rows of {', '.join(tables)} show only after {name}.{wait.column}"
        declaration = {child: {"known_after": None} for child in tables}
        findings.decisions.append(
            Decision(tuple(tables), reading, wait.evidence, declaration, withholds=True)
        )


def _awaited(findings: Findings, table: str) -> list[Link]:
    entry = findings.entries[table]
    return [entry["foreign_keys"][label] for label in entry.get("known_after", {})]


def _declare(findings: Findings, link: Link, wait: _Wait) -> None:
    entry = findings.entries[link.child]
    for label, other in entry["foreign_keys"].items():
        if (other.columns, other.parent) == (link.columns, link.parent):
            entry.setdefault("known_after", {})[label] = wait.column
    findings.note(link.child, link.name, f"Rows are known only after {wait.column}: {wait.evidence}.")


def _life(table: Table, timeline: Timeline) -> _Life:
    assert table.time
    starts = column_days(timeline.snapshot, table.name, table.time)
    ends = {}
    for column, column_type in table.types.items():
        if (
            column_type.is_temporal
            and column != table.time
            and column in timeline.snapshot.frames[table.name]
        ):
            days = column_days(timeline.snapshot, table.name, column)
            if is_end(starts, days) and _records_an_event(column, starts, days):
                ends[column] = days
    latest_first = sorted(ends, key=lambda column: -np.median(gaps(ends[column], starts)))
    return _Life(starts, {column: ends[column] for column in latest_first})


def _records_an_event(column: str, starts: Days, days: Days) -> bool:
    """Not a stamp that is overwritten, nor a date that was set in advance."""
    if has_word(column, hints.OVERWRITTEN | _PLANS) or is_stamp(days):
        return False
    if share(days > today() + 1) > 0.002 and share(starts > today() + 1) < 0.002:
        return False
    return bool(np.isnan(days).any()) or not _are_terms(starts, days)


def _are_terms(starts: Days, days: Days) -> bool:
    """Whether the spells have a few set lengths, such as 14 and 28 days. What takes its time has all between."""
    spells = gaps(days, starts)
    lengths = np.unique(np.floor(spells + 1e-6) if are_dates(days) else np.round(spells, 3))
    has_gaps = bool(np.ptp(lengths) > 1.5 * len(lengths))
    return len(lengths) <= 2 or (len(lengths) <= _MOST_TERMS and has_gaps)


def _wait(link: Link, life: _Life, schema: Schema, timeline: Timeline) -> _Wait | None:
    table = schema[link.child]
    if table.time:
        days = column_days(timeline.snapshot, table.name, table.time)
        if wait := _for_contradiction(link, days, life, schema, timeline):
            return wait
        if not (life.ends and timeline.is_timed(link.parent) and copies_parent(days, link, timeline)):
            return None
        # Rows with a start and an end of their own run beside their parent, as a stay in one ward does.
        if _life(table, timeline).ends:
            return None
    return _for_end(link, life, timeline) if life.ends else None


def _for_contradiction(
    link: Link, days: Days, life: _Life, schema: Schema, timeline: Timeline
) -> _Wait | None:
    """A row cannot be older than the event that it is about. If it says so, its time is not trusted."""
    parent = schema[link.parent]
    assert parent.time
    if names_entities(link.child) or (timeline.holds_entities(parent.name) and not life.ends):
        return None
    starts = at_parents(life.starts, timeline.snapshot.parents(link), np.nan, np.nan)
    lags = gaps(days, starts)
    early = lags < -length_of(parent.types[parent.time])
    if early.sum() < _FEWEST_CONTRADICTED or share(early) < 0.1:
        return None
    if share(lags > 1) < 0.02:
        # Rows may well all come first: orders are put on an invoice later, and tickets are sold for a set day.
        is_filled_later = share(np.isnan(starts)) > 0.01
        is_set_day = not life.ends and not has_word(parent.time, hints.INSERTION)
        if is_filled_later or is_set_day:
            return None
    evidence = f"{share(early):.0%} of them are dated before the row of {parent.name} that they belong to"
    return _Wait(next(iter(life.ends), parent.time), evidence)


def _for_end(link: Link, life: _Life, timeline: Timeline) -> _Wait | None:
    """Parents that are still open show whether their rows come at the start. Without any, none is trusted to."""
    counts = timeline.child_counts(link)
    still_open = {column: _is_open(life.starts, days) for column, days in life.ends.items()}
    for column, is_open in still_open.items():
        if are_fewer(counts[is_open], counts[~np.isnan(life.ends[column])]):
            return _Wait(column, f"the rows of {link.parent} that are still open have fewer of them, or none")
    if any(counts[is_open].any() for is_open in still_open.values()) or _are_lines(link, counts, timeline):
        return None
    return _Wait(
        next(iter(life.ends)),
        "they have no time of their own, and nothing shows that they are there any earlier",
    )


def _is_open(starts: Days, ends: Days) -> NDArray[np.bool_]:
    """The young rows with no end, if they are more than would lack one for good, as cancelled orders do."""
    longest = np.quantile(gaps(ends, starts), 0.99)
    is_young = starts >= np.nanquantile(starts, _PRESENT) - longest
    is_open: NDArray[np.bool_] = np.isnan(ends) & is_young
    expected = share(np.isnan(ends[~is_young])) * is_young.sum()
    return is_open if is_open.sum() > expected + 3 * np.sqrt(expected) else np.zeros_like(is_open)


def _are_lines(link: Link, counts: NDArray[np.int64], timeline: Timeline) -> bool:
    """Whether the rows are named as what their parent consists of, or list the goods of every purchase."""
    if share(counts > 0) < 0.8:
        return False
    has_goods = len(timeline.snapshot.schema[link.child].links) > 1 or noun(link.child) == "item"
    return hints.names_details(link.child) or (hints.names_purchases(link.parent) and has_goods)
