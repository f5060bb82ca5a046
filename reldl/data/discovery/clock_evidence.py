"""How fit each of a table's columns of times is to be its time column, by name and by the rows."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import permutations

import numpy as np

from reldl.data.discovery import words as hints
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.timeline import Days, Timeline, column_days, gaps, share
from reldl.data.discovery.words import akin, has_word, noun, words
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.snapshot import Snapshot

_DECADE = 3652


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

    def demote(self, fitness: Fitness, why: str) -> None:
        if fitness < self.fitness:
            self.fitness = fitness
            self.why = why


def candidates_of(findings: Findings, snapshot: Snapshot, name: str) -> list[Candidate]:
    entry = findings.entries[name]
    if "time" in entry or entry.get("time_from"):
        return []
    late = {*entry.get("ignore", ()), *entry.get("known_at", {})}
    columns = [column for column in findings.time_columns(name) if column not in late]
    return [
        Candidate(column, column_days(snapshot, name, column), *_by_name(name, column)) for column in columns
    ]


def _by_name(table: str, column: str) -> tuple[Fitness, str]:
    # A shipment's own time is shipped_at, though for an order that is a later one.
    own = {word for word in words(column) if akin(word, noun(table))}
    others = set(words(column)) - own
    if others & hints.BIRTH:
        return Fitness.NEVER, "it is named as a date of birth"
    if hints.names_period(table) and "end" in others:
        return Fitness.INSERTION, "what is filed under a period is known only at its end"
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


def judge_by_neighbours(table: str, candidate: Candidate, timeline: Timeline) -> None:
    """Demote a column that is often missing, or that the times of parents and children contradict."""
    days = candidate.days
    named = candidate.fitness > Fitness.PLAIN
    missing = share(np.isnan(days))
    if missing > (0.5 if named else 0.2):
        candidate.demote(Fitness.LATE, f"{missing:.0%} of it is missing")
    lags = gaps(timeline.references(table).first, days)
    # A telling name takes more contradicting: imports often backdate a part of the children.
    needed = 20 if named and not is_stamp(days) else 3
    if len(lags) >= needed and (late := share(lags < -1)) > (0.9 if named else 0.3):
        candidate.demote(
            Fitness.OVERWRITTEN, f"on {late:.0%} of rows it is later than a row that refers to them"
        )
    if not named:
        leads = [gaps(timeline.parent_days(link), days) for link in timeline.timed_links(table)]
        if any(share(lead > _DECADE) > 0.95 for lead in (lags, *leads)):
            candidate.demote(
                Fitness.NEVER, "like a birth date, it is over ten years before the rows linked to it"
            )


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
