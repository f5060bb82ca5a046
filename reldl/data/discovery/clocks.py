"""Finding each table's time column: the one that says when a row came to be."""

import numpy as np
import polars as pl

from reldl.data.discovery import words as hints
from reldl.data.discovery.clock_evidence import (
    Candidate,
    Fitness,
    candidates_of,
    is_stamp,
    judge_by_neighbours,
    judge_by_siblings,
)
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.timeline import Days, Timeline, column_days, gaps, share
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error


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


def find_time_columns(findings: Findings, timeline: Timeline) -> None:
    """Choose one, or none, for each table that has columns of times and no declared source of time."""
    for name in findings.frames:
        candidates = candidates_of(findings, timeline.snapshot, name)
        if not candidates:
            continue
        for candidate in candidates:
            judge_by_neighbours(name, candidate, timeline)
        judge_by_siblings(candidates)
        chosen = _choose(name, candidates, timeline)
        findings.entries[name]["time"] = chosen.column if chosen else None
        for candidate in candidates:
            verdict = "The clock" if candidate is chosen else "Not the clock"
            findings.note(name, candidate.column, f"{verdict}: {candidate.why}.")


def _choose(table: str, candidates: list[Candidate], timeline: Timeline) -> Candidate | None:
    fitness = max(candidate.fitness for candidate in candidates)
    best, *rivals = (candidate for candidate in candidates if candidate.fitness == fitness)
    wholes = [link for link in timeline.timed_links(table) if not timeline.holds_entities(link.parent)]
    is_load = is_stamp(best.days) and any(
        share(gaps(best.days, timeline.parent_days(link)) > 30) > 0.5 for link in wholes
    )
    if wholes and hints.names_details(table) and (fitness <= Fitness.PLAIN or is_load):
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
    # Every row has ended and none is seen to last: a match has a final whistle, but a shop no closing day.
    ended = fitness == Fitness.LATE and not np.isnan(best.days).any() and not hints.names_entities(table)
    happened = ended and np.isnan(timeline.references(table).first).all()
    if fitness == Fitness.NEVER or (timeline.holds_entities(table) and not happened):
        return None
    # A static table of events would show the future. A late time only shows the past late.
    usable = [candidate for candidate in candidates if candidate.fitness > Fitness.NEVER]
    best = min(usable, key=_fullest_then_fittest_then_earliest)
    if wholes and share(np.isnan(best.days)) > 0.5:
        return None
    if is_stamp(best.days) and not hints.names_events(table):
        best.why += ", and the rows got it on one day"
        return None
    best.why += ", but these events have no better time, and a late one cannot leak"
    return best


def _fullest_then_fittest_then_earliest(candidate: Candidate) -> tuple[float, int, float]:
    missing = round(share(np.isnan(candidate.days)), 1)
    return missing, -candidate.fitness, float(np.nansum(candidate.days))


def _better(table: str, first: Candidate, second: Candidate, snapshot: Snapshot) -> Candidate:
    """The better of two that are equally well named."""
    lead = gaps(second.days, first.days)
    if share(lead < 0) > share(lead > 0):
        first, second = second, first
        lead = -lead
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
    correlation = pl.corr("key", "days", method="spearman").fill_nan(0).fill_null(0)
    return bool(pairs.select(correlation).item() > 0.98)
