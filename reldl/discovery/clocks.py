"""Finding each table's clock: the column that says when a row came to be."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from reldl.discovery import words as hints
from reldl.discovery.findings import Findings
from reldl.discovery.time_types import unreadable_time
from reldl.discovery.timeline import Days, Timeline, gaps, share
from reldl.discovery.words import akin, has_word, noun, words
from reldl.errors import Error
from reldl.schema import Entry, Table
from reldl.snapshot.snapshot import Snapshot

_DECADE = 3652
_CLOCK_WORDS = hints.vocabulary("at date datetime timestamp ts")


class Fitness(IntEnum):
    NEVER = 0
    OVERWRITTEN = 1
    LATE = 2
    PLAIN = 3
    BEGINNING = 4
    OWN = 5
    INSERTION = 6


@dataclass
class Candidate:
    column: str
    days: Days
    fitness: Fitness
    why: str

    def demote(self, fitness: Fitness, why: str) -> None:
        if fitness < self.fitness:
            self.fitness, self.why = fitness, why


def likely_clocks(findings: Findings) -> dict[str, str]:
    """Each table's clock as its names alone suggest, by which the clocks of its neighbours are judged."""
    clocks = {}
    for name in findings.frames:
        entry = findings.entries[name]
        best = max(_time_columns(findings, name), key=lambda column: _by_name(name, column)[0], default=None)
        if clock := entry.get("time"):
            clocks[name] = clock
        elif best and _is_open(findings, name) and _by_name(name, best)[0] >= Fitness.PLAIN:
            clocks[name] = best
    return clocks


def find_clocks(findings: Findings, timeline: Timeline) -> None:
    for name in findings.frames:
        if _is_open(findings, name) and (columns := _time_columns(findings, name)):
            candidates = [Candidate(x, timeline.days(name, x), *_by_name(name, x)) for x in columns]
            for candidate in candidates:
                _judge_by_neighbours(name, candidate, timeline)
            for candidate in candidates:
                _judge_by_siblings(candidate, candidates)
            clock = _choose(name, candidates, timeline)
            findings.entries[name]["time"] = clock.column if clock else None
            for x in candidates:
                findings.note(name, x.column, f"{'The clock' if x is clock else 'Not the clock'}: {x.why}.")


def check_static(table: Table, stored: pl.DataFrame, declared: Entry) -> None:
    """Refuse to leave events without a clock beside a column that is named as one but cannot be read."""
    for column in stored:
        kind = table.types.get(column.name)
        named = words(column.name) == ("time",) or not _CLOCK_WORDS.isdisjoint(words(column.name)[-1:])
        unread = kind and not kind.is_temporal and column.name not in declared.get("types", ())
        if named and unread and column.count() and _by_name(table.name, column.name)[0] > Fitness.NEVER:
            raise unreadable_time(
                table.name, column, "If its rows have no time, set the table's time to None."
            )


def _is_open(findings: Findings, name: str) -> bool:
    return "time" not in findings.entries[name] and not findings.entries[name].get("time_from")


def _time_columns(findings: Findings, name: str) -> list[str]:
    entry = findings.entries[name]
    late = {*entry.get("ignore", ()), *entry.get("known_at", {})}
    return [column for column in findings.time_columns(name) if column not in late]


def _by_name(table: str, column: str) -> tuple[Fitness, str]:
    # A shipment's own time is shipped_at, though for an order that is a later one.
    own = {word for word in words(column) if akin(word, noun(table))}
    others = set(words(column)) - own
    if others & hints.BIRTH:
        return Fitness.NEVER, "it is named as a date of birth"
    if others & hints.OVERWRITTEN or any(word.startswith("last") for word in others):
        return Fitness.OVERWRITTEN, "it is named as a time that is overwritten"
    if others & hints.LATER:
        return Fitness.LATE, "it is named as a later time"
    if has_word(column, hints.INSERTION):
        return Fitness.INSERTION, "it is named as when the row was made"
    if others <= hints.TIME_WORDS | {"key", "id", "of"} or others & {"event", "occurred"}:
        return Fitness.OWN, "it is named as the row's own time"
    if others & hints.BEGINNING:
        return Fitness.BEGINNING, "it is named as a beginning"
    return Fitness.PLAIN, "nothing marks it as a birth date or a later time"


def _judge_by_neighbours(table: str, candidate: Candidate, timeline: Timeline) -> None:
    days, named = candidate.days, candidate.fitness > Fitness.PLAIN
    missing = share(np.isnan(days))
    if missing > (0.5 if named else 0.2):
        candidate.demote(Fitness.LATE, f"{missing:.0%} of it is missing")
    lags = gaps(timeline.references(table)[0], days)
    # A telling name takes more contradicting: imports often backdate a part of the children.
    if len(lags) >= (20 if named else 3) and (late := share(lags < -1)) > (0.9 if named else 0.3):
        candidate.demote(
            Fitness.OVERWRITTEN, f"on {late:.0%} of rows it is later than a row that refers to them"
        )
    if not named:
        leads = [gaps(timeline.parent_days(link), days) for link in timeline.timed_links(table)]
        if any(share(lead > _DECADE) > 0.95 for lead in (lags, *leads)):
            candidate.demote(
                Fitness.NEVER, "like a birth date, it is over ten years before the rows linked to it"
            )


def _judge_by_siblings(candidate: Candidate, candidates: list[Candidate]) -> None:
    for other in candidates:
        if other is candidate or other.fitness < Fitness.PLAIN:
            continue
        lead = gaps(other.days, candidate.days)
        if candidate.fitness <= Fitness.PLAIN and share(lead > _DECADE) > 0.95:
            candidate.demote(Fitness.NEVER, f"like a birth date, it is over ten years before {other.column}")
        elif (
            share(np.isnan(candidate.days)) > share(np.isnan(other.days)) + 0.05
            and share(lead > _DECADE) < 0.5
        ):
            candidate.demote(Fitness.LATE, f"it is missing more often than {other.column}")
        elif (
            candidate.fitness == Fitness.INSERTION
            and share(lead < -30) > 0.5
            and _on_one_day(candidate.days) > 0.5
        ):
            candidate.demote(Fitness.LATE, f"most rows got it on one day, long after {other.column}")


def _on_one_day(days: Days) -> float:
    """The share of rows stamped together, as a load does. A few rows say nothing."""
    days = days[~np.isnan(days)]
    return share(np.abs(days - np.median(days)) < 1) if len(days) >= 20 else 0.0


def _choose(table: str, candidates: list[Candidate], timeline: Timeline) -> Candidate | None:
    fitness = max(candidate.fitness for candidate in candidates)
    best, *rivals = (candidate for candidate in candidates if candidate.fitness == fitness)
    has_whole = any(not timeline.holds_entities(link.parent) for link in timeline.timed_links(table))
    if has_whole and fitness <= Fitness.PLAIN and hints.names_details(table):
        for candidate in candidates:
            candidate.demote(Fitness.LATE, "these rows are parts of their parent, which has a better time")
        return None
    if fitness >= Fitness.PLAIN:
        for rival in rivals:
            best = _better(table, best, rival, timeline.snapshot)
        for other in candidates:
            if other is not best and other.fitness >= Fitness.PLAIN:
                other.why = f"{best.column} is the better one"
        return best
    if fitness == Fitness.NEVER or timeline.holds_entities(table):
        return None
    # A static table of events would show the future. A late clock only shows the past late.
    usable = [candidate for candidate in candidates if candidate.fitness > Fitness.NEVER]
    best = min(usable, key=lambda x: (round(share(np.isnan(x.days)), 1), -x.fitness, np.nansum(x.days)))
    if has_whole and share(np.isnan(best.days)) > 0.5:
        return None
    if _on_one_day(best.days) > 0.99 and not hints.names_events(table):
        best.why += ", and the rows got it on one day"
        return None
    best.why += ", but these events have no better time, and a late one cannot leak"
    return best


def _better(table: str, first: Candidate, second: Candidate, snapshot: Snapshot) -> Candidate:
    """The clock, of two that are equally well named."""
    lead = gaps(second.days, first.days)
    if share(lead < 0) > share(lead > 0):
        first, second, lead = second, first, -lead
    in_order = share(lead < -1) < 0.01
    if in_order and (not len(lead) or np.median(lead) <= 90):
        first.why = f"it comes just before {second.column}"
        return first
    for one, other in ((first, second), (second, first)):
        if _follows_key(table, one, snapshot) and not _follows_key(table, other, snapshot):
            one.why = f"it rises with the key, and {other.column} does not"
            return one
    if in_order:
        second.why = f"it is as likely as {first.column}, and the later of the two cannot leak"
        return second
    raise Error(
        f"Either {first.column!r} or {second.column!r} could say when a row of table {table!r} came to be. "
        f"Name the one that does, as in schema={{{table!r}: {{'time': {first.column!r}}}}}, or give None."
    )


def _follows_key(table: str, candidate: Candidate, snapshot: Snapshot) -> bool:
    """Serial keys are handed out as rows are made."""
    key = snapshot.frames[table][list(snapshot.schema[table].primary_key)]
    if key.width != 1 or key.height < 20 or not key.dtypes[0].is_integer():
        return False
    pairs = pl.DataFrame({"key": key.to_series(), "days": candidate.days}).drop_nans()
    return bool(
        pairs.select((pl.corr("key", "days", method="spearman").fill_nan(0) > 0.98).fill_null(False)).item()
    )
