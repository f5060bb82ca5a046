"""Finding each table's time column: the one that says when a row came to be."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import polars as pl

from reldl.data.discovery import words as hints
from reldl.data.discovery.clock_evidence import (
    Candidate,
    Fitness,
    candidates_of,
    copies_parent,
    has_happened,
    is_stamp,
    judge_by_neighbours,
    judge_by_siblings,
    judge_copies,
)
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.periods import at_end_of_period
from reldl.data.discovery.timeline import Days, Timeline, are_fewer, column_days, correlation, gaps, share
from reldl.data.schema import Decision, Link
from reldl.data.snapshot.snapshot import Snapshot

_SOON = 90
"""In days. A time that follows another within so long is taken for a later step of the same row."""
_FEWEST_EXPECTED = 10
_LATEST = hints.vocabulary("last latest next recent")
_CHANGES = hints.OVERWRITTEN - _LATEST - {"accessed", "seen"}


def likely_times(findings: Findings, snapshot: Snapshot) -> dict[str, Days]:
    """Each table's times as the table alone suggests, by which its neighbours' time columns are judged."""
    times = {}
    for name in findings.frames:
        if time_column := findings.entries[name].get("time"):
            times[name] = column_days(snapshot, name, time_column)
        elif candidates := candidates_of(findings, snapshot, name):
            judge_by_siblings(candidates)
            best = max(candidates, key=lambda candidate: candidate.fitness)
            if best.fitness >= Fitness.PLAIN and not is_stamp(best.days):
                times[name] = best.days
    return times


def second_look(findings: Findings, timeline: Timeline) -> Timeline:
    """The timeline, with the clocks that would be chosen by it in place of those that each table alone suggests."""
    trial = replace(findings, entries=deepcopy(findings.entries), evidence={}, decisions=[])
    for name, entry in trial.entries.items():
        if len(findings.time_columns(name)) < 2:
            entry["time"] = None  # There is no other to choose.
    find_time_columns(trial, timeline)
    better = {}
    for name, entry in trial.entries.items():
        if (column := entry.get("time")) and timeline.is_timed(name) and not entry.get("late_time"):
            days = column_days(timeline.snapshot, name, column)
            if not np.array_equal(days, timeline.days(name), equal_nan=True):
                better[name] = days
    return timeline.with_times(better)


def find_time_columns(findings: Findings, timeline: Timeline) -> None:
    """Choose one, or none, for each table that has columns of times and no declared source of time."""
    for name in findings.frames:
        candidates = candidates_of(findings, timeline.snapshot, name)
        if not candidates:
            continue
        judge_by_neighbours(name, candidates, timeline)
        judge_by_siblings(candidates)
        judge_copies(name, candidates, timeline)
        chosen = _choose(name, candidates, findings, timeline)
        if chosen:
            chosen = _instead_of_copy(name, chosen, candidates, findings, timeline)
            chosen = at_end_of_period(name, chosen, candidates, findings, timeline)
        findings.entries[name]["time"] = chosen.column if chosen else None
        for candidate in candidates:
            verdict = "The clock" if candidate is chosen else "Not the clock"
            findings.note(name, candidate.column, f"{verdict}: {candidate.why}.")


def _choose(
    table: str, candidates: list[Candidate], findings: Findings, timeline: Timeline
) -> Candidate | None:
    fitness = max(candidate.fitness for candidate in candidates)
    equals = [candidate for candidate in candidates if candidate.fitness == fitness]
    best = equals[0]
    wholes = [link for link in timeline.timed_links(table) if not timeline.holds_entities(link.parent)]
    is_load = is_stamp(best.days) and any(
        share(gaps(best.days, timeline.parent_days(link)) > 30) > 0.5 for link in wholes
    )
    if wholes and hints.names_details(table) and (fitness <= Fitness.PLAIN or is_load):
        for candidate in candidates:
            candidate.demote(Fitness.LATE, "these rows are parts of their parent, which has a better time")
        return None
    if fitness >= Fitness.PLAIN:
        best = _best_of_equals(table, equals, findings, timeline)
        for other in candidates:
            if other is not best and other.fitness >= Fitness.PLAIN:
                other.why = f"{best.column} is the better one"
        return best
    # Every row has ended and none is seen to last: a match has a final whistle, but a shop no closing day.
    ended = fitness == Fitness.LATE and not np.isnan(best.days).any() and not hints.names_entities(table)
    happened = ended and np.isnan(timeline.references(table).first).all()
    is_brief = any(candidate.has_end for candidate in candidates) and not hints.names_entities(table)
    if fitness == Fitness.NEVER or (timeline.holds_entities(table) and not happened and not is_brief):
        return None
    # A static table of events would show the future. As an input, a late time only shows the past late.
    usable = [candidate for candidate in candidates if candidate.fitness > Fitness.NEVER]
    best = min(usable, key=_fullest_then_fittest_then_earliest)
    # Most rows would never show, although their parents or the rows that refer to them do.
    if (wholes or findings.links_to(table)) and share(np.isnan(best.days)) > 0.5:
        return None
    # Dated by its last order, a row would show for just those who order no more.
    is_summary = hints.has_word(best.column, _LATEST) and not hints.has_word(best.column, _CHANGES)
    if is_summary and timeline.snapshot.schema[table].links and not hints.names_events(table):
        return None
    if is_stamp(best.days) and not hints.names_events(table):
        best.why += ", and the rows got it on one day"
        return None
    best.why += ", but these events have no better time"
    # For `closed_accounts`, `closed_at` is no later than the row.
    is_own = any(
        hints.akin(word, own) or word[:4] == own[:4]
        for word in hints.words(best.column)
        for own in hints.table_words(table)
    )
    if not is_own and not (best.is_start and not is_stamp(best.days)):
        findings.entries[table].setdefault("late_time", True)
    return best


def _fullest_then_fittest_then_earliest(candidate: Candidate) -> tuple[float, int, float]:
    missing = round(share(np.isnan(candidate.days)), 1)
    is_blank = np.isnan(candidate.days).all()
    return missing, -candidate.fitness, np.inf if is_blank else float(np.nanmean(candidate.days))


def _best_of_equals(table: str, equals: list[Candidate], findings: Findings, timeline: Timeline) -> Candidate:
    """Of those that are equally well named. Where the rows do not tell, no row shows before both its times."""
    best, *rivals = equals
    awaited = None
    for rival in rivals:
        first, second = _in_order(best, rival)
        better = _better(table, first, second, timeline)
        if better is not best:
            awaited = None
        if better is None:
            first.why = f"it is as likely as {second.column}, and no row shows before both"
            awaited = second
        best = better or first
    if awaited:
        findings.entries[table].setdefault("known_at", {})[best.column] = awaited.column
        reading = f"Rows of {table} show only after both {best.column} and {awaited.column}"
        evidence = "either could say when a row came to be"
        declaration = {table: {"time": best.column}}
        findings.decisions.append(Decision((table,), reading, evidence, declaration, withholds=True))
    return best


def _in_order(one: Candidate, other: Candidate) -> tuple[Candidate, Candidate]:
    lead = gaps(other.days, one.days)
    return (other, one) if share(lead < 0) > share(lead > 0) else (one, other)


def _better(table: str, first: Candidate, second: Candidate, timeline: Timeline) -> Candidate | None:
    """The better of two, of which the first is mostly the earlier. None if the rows do not tell."""
    lead = gaps(second.days, first.days)
    in_order = share(lead < -1) < 0.01
    if in_order and (not len(lead) or np.median(lead) <= _SOON):
        first.why = f"it comes just before {second.column}"
        return first
    for one, other in ((first, second), (second, first)):
        if _follows_key(table, one, timeline.snapshot) and not _follows_key(table, other, timeline.snapshot):
            one.why = f"it rises with the key, and {other.column} does not"
            return one
    if in_order and timeline.holds_entities(table):
        first.why = f"the rows last, and it comes before {second.column}"
        return first
    if in_order and timeline.runs_ahead(table, second.days):
        first.why = f"{second.column} runs past the end of the data, so it is a plan"
        return first
    if in_order and np.nanstd(first.days) > 2 * np.nanstd(second.days):
        second.why = (
            f"{first.column} reaches much further back, like the date of a thing that the row is about"
        )
        return second
    return None


def _follows_key(table: str, candidate: Candidate, snapshot: Snapshot) -> bool:
    """Serial keys are handed out as rows are made."""
    key = snapshot.frames[table][list(snapshot.schema[table].primary_key)]
    if key.width != 1 or key.height < 20 or not key.dtypes[0].is_integer():
        return False
    return correlation(key.to_series().cast(pl.Float64).to_numpy(), candidate.days) > 0.98


def _instead_of_copy(
    table: str, clock: Candidate, candidates: list[Candidate], findings: Findings, timeline: Timeline
) -> Candidate:
    """A time that repeats the parent's says nothing of the row. A later one that every row has may be its own."""
    others = [other for other in candidates if other is not clock and has_happened(table, other, timeline)]
    for link in timeline.timed_links(table) if others else ():
        if not copies_parent(clock.days, link, timeline):
            continue
        for other in sorted(others, key=lambda other: float(np.nanmean(other.days))):
            lags = gaps(other.days, clock.days)
            if share(lags > 1 / 24) > 0.5 and share(lags < -1) < 0.02 and _awaits(link, lags, timeline):
                evidence = f"{clock.column} only repeats the time of {link.parent}, and every row has both"
                reading = f"Rows of {table} date from {other.column}"
                declaration = {table: {"time": clock.column}}
                findings.decisions.append(Decision((table,), reading, evidence, declaration, withholds=True))
                clock.why = f"it only repeats the time of {link.parent}"
                other.why = evidence
                return other
    return clock


def _awaits(link: Link, lags: Days, timeline: Timeline) -> bool:
    """Whether the rows may come only after these lags: parents too young for that have few, or there are none."""
    counts = timeline.child_counts(link)
    born = timeline.days(link.parent)
    is_young = born > np.nanmax(born) - np.median(lags)
    if are_fewer(counts[is_young], counts[~is_young]):
        return True
    return bool(is_young.sum() * share(counts > 0) < _FEWEST_EXPECTED and share(counts > 0) < 0.95)
