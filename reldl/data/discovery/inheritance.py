"""Finding the foreign keys through which a table with no time column takes its time."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.timeline import Days, Timeline, as_days, gaps, share
from reldl.data.discovery.words import LATER, has_word, names_entities, names_period
from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.keys import NULL
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error


def find_inheritance(findings: Findings, timeline: Timeline) -> None:
    schema = findings.schema()
    tables = dict(schema.tables)
    # Tables are settled parents first, so the times that this snapshot keeps are final.
    snapshot = timeline.snapshot.under(Schema(tables))
    settled: set[str] = set()
    for name in tables:
        _settle(name, (), settled, findings, snapshot, timeline)
    for link in (link for table in tables.values() for link in table.time_from):
        if not tables[link.parent].is_timed:
            raise Error(
                f"Table {link.child!r} takes its time from table {link.parent!r}, which has none. "
                f"Give that table a time, or remove {link.name!r} from time_from."
            )
    for table in tables.values():
        if table.known_after and not table.is_timed:
            raise Error(
                f"Table {table.name!r} has no time, so it cannot be known_after another. Give it a time or a "
                "time_from, or remove known_after."
            )


def _settle(
    name: str,
    path: tuple[str, ...],
    settled: set[str],
    findings: Findings,
    snapshot: Snapshot,
    timeline: Timeline,
) -> None:
    """Give the table its `time_from` in the snapshot's schema, after its parents."""
    tables = snapshot.schema.tables
    table = tables[name]
    entry = findings.entries[name]
    if name in settled or name in path or table.time:
        return
    for link in table.time_from or table.links:
        _settle(link.parent, (*path, name), settled, findings, snapshot, timeline)
    if "time_from" not in entry:
        # This table has no time yet, so a parent whose time would come back from it is ruled out.
        links = [link for link in table.links if _gives_time(tables, link.parent)]
        chosen, why = _choose(name, links, snapshot, timeline)
        chosen += [link for link in links if link in table.known_after and link not in chosen]
        # On a cycle, a table that found no timed parent may find one when it is reached again.
        if not chosen and any(link.parent in path for link in table.links):
            return
        tables[name] = replace(table, time_from=tuple(sorted(chosen)))
        ends = {(link.columns, link.parent) for link in chosen}
        labels = entry.get("foreign_keys", {})
        entry["time_from"] = tuple(
            label for label, link in labels.items() if (link.columns, link.parent) in ends
        )
        for link in links:
            verdict = (
                f"Rows take their time from {link.parent}" if link in chosen else f"Gives no time: {why}"
            )
            findings.note(name, link.name, f"{verdict}.")
    settled.add(name)


def _gives_time(tables: dict[str, Table], name: str) -> bool:
    """Whether the table is timed, and so are all those that its time passes through."""
    seen = set()
    pending = [name]
    while pending:
        table = tables[pending.pop()]
        if not table.is_timed:
            return False
        if table.name not in seen:
            seen.add(table.name)
            pending += [link.parent for link in table.time_from]
    return True


def _choose(name: str, links: list[Link], snapshot: Snapshot, timeline: Timeline) -> tuple[list[Link], str]:
    """The foreign keys to inherit through, and why the others are not."""
    rows = sampled(snapshot.frames[name].height)
    days = {link: as_days(snapshot.inherited((link,), rows)) for link in links}
    filled = {link: snapshot.parents(link)[rows] != NULL for link in links}
    # A sale that points at a calendar twice dates from its order, not from its shipping.
    prompt = {link.parent for link in links if not has_word(link.name, LATER)}
    chosen = [
        link
        for link in links
        if not (names_period(link.parent) and link.parent in prompt and has_word(link.name, LATER))
    ]
    chosen.sort(key=lambda link: not names_entities(link.parent))
    for link in list(chosen):
        others = [other for other in chosen if other != link]
        linked = filled[link]
        if any(_is_older(days[link][linked], days[other][linked], filled[other][linked]) for other in others):
            chosen.remove(link)
    if not chosen:
        return [], ""
    unlinked = share(~np.logical_or.reduce([filled[link] for link in chosen]))
    lasting = timeline.holds_entities(name)
    if unlinked > (0.05 if lasting else 0.5):
        return [], f"it is empty on {unlinked:.0%} of rows, which would never be seen"
    if lasting:
        inherited = as_days(snapshot.inherited(tuple(chosen)))
        first = timeline.references(name).first
        lags = gaps(first, inherited)
        # A few odd referrers must not free the parts of an event from its time.
        of_event = not all(timeline.holds_entities(link.parent) for link in chosen)
        if share(lags < -1) > 0.05 and (not of_event or share(np.isnan(first - inherited)) < 0.5):
            return [], f"{share(lags < -1):.0%} of rows are referred to before their parent's time"
        if not of_event and len(lags) and share(inherited > np.nanmin(first) + 1) < 0.05:
            return [], "the parents are older than every row that refers to this table"
    return chosen, "another link dates the rows better"


def _is_older(days: Days, other: Days, other_filled: NDArray[np.bool_]) -> bool:
    return share((days > other) | ~other_filled) <= 0.01
