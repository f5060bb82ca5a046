"""How fit each of a table's columns of times is to be its time column, by name and by the rows."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import permutations, product

import numpy as np

from reldl.data.discovery import words as hints
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.timeline import Days, Timeline, column_days, correlation, gaps, length_of, share
from reldl.data.discovery.words import akin, has_word, names_entities, noun, words
from reldl.data.schema import Link
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.snapshot import Snapshot

_UNRELATED = 0.3
"""Below this correlation, two tables' times say nothing about each other."""
_MISDATED = 0.05
_DECADE = 3652
_FEWEST_COPIES = 10


class Fitness(IntEnum):
    """What a column of times seems to record, from the worst time for its row to the best."""

    NEVER = 0
    OVERWRITTEN = 1
    LATE = 2
    PLAIN = 3
    BEGINNING = 4
    OWN = 5
    INSERTION = 6


@dataclass
class Candidate:
    """A column of times. Its name gives it a fitness, which the rows can only lower."""

    column: str
    days: Days
    fitness: Fitness
    why: str
    has_end: bool = False
    """Whether another time of the table ends what this one begins."""
    is_start: bool = False
    """Whether it is named as the row's own time, or has an end and no name that speaks against it."""

    def demote(self, fitness: Fitness, why: str) -> None:
        if fitness < self.fitness:
            self.fitness = fitness
            self.why = why


def candidates_of(findings: Findings, snapshot: Snapshot, name: str) -> list[Candidate]:
    entry = findings.entries[name]
    if "time" in entry or entry.get("time_from") or entry.get("derived"):
        return []
    late = {*entry.get("ignore", ()), *entry.get("known_at", {})}
    columns = [column for column in findings.time_columns(name) if column not in late]
    # One row for each parent, such as the period for which a patient is observed, is no calendar.
    height = snapshot.frames[name].height
    extends = any(height <= snapshot.frames[link.parent].height for link in snapshot.schema[name].links)
    is_calendar = hints.names_period(name) and not extends
    return [
        Candidate(column, column_days(snapshot, name, column), *_by_name(name, column, is_calendar))
        for column in columns
    ]


def _by_name(table: str, column: str, is_calendar: bool) -> tuple[Fitness, str]:
    # A shipment's own time is shipped_at, though for an order that is a later one.
    own = {word for word in words(column) if akin(word, noun(table))}
    others = set(words(column)) - own
    if others & hints.BIRTH:
        return Fitness.NEVER, "it is named as a date of birth"
    if is_calendar and "end" in others:
        return Fitness.INSERTION, "what is filed under a period is known only at its end"
    if others & hints.OVERWRITTEN or any(word.startswith("last") for word in others):
        return Fitness.OVERWRITTEN, "it is named as a time that is overwritten"
    if others & hints.LATER:
        return Fitness.LATE, "it is named as a later time"
    if has_word(column, hints.INSERTION):
        return Fitness.INSERTION, "it is named as when the row was made"
    if others <= hints.TIME_WORDS | hints.CALENDAR | {"key", "id", "of"} or others & {"event", "occurred"}:
        return Fitness.OWN, "it is named as the row's own time"
    if others & hints.BEGINNING:
        return Fitness.BEGINNING, "it is named as a beginning"
    return Fitness.PLAIN, "nothing marks it as a birth date or a later time"


def judge_by_neighbours(table: str, candidates: list[Candidate], timeline: Timeline) -> None:
    """Demote each column that is often missing, or that the times of parents and children contradict."""
    firsts = [references.first for references in timeline.references_by_link(table)]
    for candidate in candidates:
        days = candidate.days
        named = candidate.fitness > Fitness.PLAIN
        candidate.has_end = any(is_end(days, other.days) for other in candidates if other is not candidate)
        candidate.is_start = named or (candidate.has_end and candidate.fitness == Fitness.PLAIN)
        missing = share(np.isnan(days))
        if missing > (0.5 if named else 0.2):
            candidate.demote(Fitness.LATE, f"{missing:.0%} of it is missing")

        # A row for a whole year is rightly referred to during that year.
        starts = days - (length_of(timeline.snapshot.schema[table].types[candidate.column]) - 1)
        witnesses = firsts
        if candidate.has_end and not names_entities(table):
            # Times that bear no relation to an event's start and end are wrong themselves.
            witnesses = [first for first in firsts if correlation(first, days) > _UNRELATED]
        # Every foreign key has its say, so that one table of earlier rows does not outvote all the others.
        # Against what looks like the day of a load, one is enough.
        if witnesses and is_stamp(days):
            witnesses = [np.fmin.reduce(witnesses)]
        lags = np.concatenate([np.empty(0), *(gaps(first, starts) for first in witnesses)])
        # A telling name takes more contradicting: imports often backdate a part of the children.
        needed = 20 if named and not is_stamp(days) else 3
        late = share(lags < -1)
        is_contradicted = len(lags) >= needed and late > (0.9 if named else 0.15)
        # Among hundreds of children one is always misdated, so they must be more than a few.
        if is_contradicted and (is_stamp(days) or timeline.share_before(table, starts - 1) > _MISDATED):
            why = f"on {late:.0%} of rows it is later than a row that refers to them"
            candidate.demote(Fitness.OVERWRITTEN, why)

        if not named:
            leads = [gaps(timeline.parent_days(link), days) for link in timeline.timed_links(table)]
            leads.append(gaps(timeline.references(table).first, days))
            if any(share(lead > _DECADE) > 0.95 for lead in leads):
                why = "like a birth date, it is over ten years before the rows linked to it"
                candidate.demote(Fitness.NEVER, why)


def judge_copies(table: str, candidates: list[Candidate], timeline: Timeline) -> None:
    """Demote a time that all of an entity's many rows repeat, such as its sign-up, if they have another."""
    links = [link for link in timeline.timed_links(table) if timeline.holds_entities(link.parent)]
    for candidate, link in product(candidates, links):
        has_other = any(other.fitness >= Fitness.PLAIN for other in candidates if other is not candidate)
        if has_other and copies_parent(candidate.days, link, timeline):
            counts = timeline.child_counts(link)
            if counts[counts > 0].mean() >= 2:
                candidate.demote(Fitness.NEVER, f"it only repeats the time of {link.parent}")


def is_end(starts: Days, ends: Days) -> bool:
    """Whether most rows have the second time, and it follows the first by a spell that is short for the table."""
    spells = gaps(ends, starts)
    known = starts[sampled(len(starts))]
    known = known[~np.isnan(known)]
    if len(spells) <= len(known) / 2 or share(spells < -1) > 0.02 or share(spells > 0) < 0.25:
        return False
    return bool(np.quantile(spells, 0.75) < np.ptp(known) / 8)


def has_happened(table: str, candidate: Candidate, timeline: Timeline) -> bool:
    """Whether every row has this time, and it is neither overwritten nor a plan."""
    if candidate.fitness < Fitness.LATE or share(np.isnan(candidate.days)) > 0.002:
        return False
    return not is_stamp(candidate.days) and not timeline.runs_ahead(table, candidate.days)


def copies_parent(days: Days, link: Link, timeline: Timeline) -> bool:
    """Whether the times are those of the rows' parents, to the hour, or to the day if either is a date."""
    parent_days = timeline.parent_days(link)
    differences = np.abs(gaps(days, parent_days))
    tolerance = 1 if are_dates(days) != are_dates(parent_days) else 1 / 24
    return len(differences) >= _FEWEST_COPIES and share(differences < tolerance) > 0.95


def are_dates(days: Days) -> bool:
    """Whether all fall on one time of day, or on two where the clocks change."""
    days = days[sampled(len(days))]
    return len(np.unique(np.round(days[~np.isnan(days)] % 1, 4))) <= 2


def judge_by_siblings(candidates: list[Candidate]) -> None:
    """Demote each column that a plausible one of the same table shows to be too early or too late."""
    for candidate, other in permutations(candidates, 2):
        if other.fitness < Fitness.PLAIN:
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
            and is_stamp(candidate.days, 0.5)
        ):
            candidate.demote(Fitness.LATE, f"most rows got it on one day, long after {other.column}")


def is_stamp(days: Days, part: float = 0.99) -> bool:
    """Whether more than this part of the rows got their time on one day, as in a load. Of a few, all must."""
    days = days[sampled(len(days))]
    days = days[~np.isnan(days)]
    return len(days) >= 3 and share(np.abs(days - np.median(days)) < 1) > (part if len(days) >= 20 else 0.99)
