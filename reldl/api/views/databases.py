"""Views of a database's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from reldl.api.views.diagram import Box, Diagram
from reldl.data.schema import Decision, Entry, Table
from reldl.data.schema.entries import infers_links
from reldl.data.schema.text import MOST_DECISIONS
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.report import report
from reldl.task.audit.review import review
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import Folded, Note, View, ViewBlock
from reldl.utils.views.wording import counted

if TYPE_CHECKING:
    from reldl_connectors import Catalog


def database_view(snapshot: Snapshot, declared: Mapping[str, Entry], skipped: Mapping[str, str]) -> View:
    schema = snapshot.schema
    frames = snapshot.frames
    audit = report(snapshot, review(snapshot), None, None, schema.tables)
    boxes = [
        replace(
            box_of(table, audit),
            size=f"{counted(frames[table.name].height, 'row')}, {counted(frames[table.name].width, 'column')}",
            inferred=table.links if infers_links(declared.get(table.name, {})) else (),
        )
        for table in schema
    ]
    blocks = [*_worth_checking(schema.decisions), Diagram(boxes), *_unreadable(skipped), *left_out(audit)]
    if evidence := [(*place, why) for place, why in sorted(schema.evidence.items()) if why]:
        blocks.append(
            Folded("What was inferred, and why", Grid("", ["table", "column", "evidence"], evidence))
        )
    rows = sum(frame.height for frame in frames.values())
    return View(f"Database of {counted(len(boxes), 'table')} and {counted(rows, 'row')}", blocks)


def _worth_checking(decisions: Sequence[Decision]) -> list[ViewBlock]:
    notes: list[ViewBlock] = [Note(f"Worth checking: {decision}", stressed=True) for decision in decisions]
    if len(notes) > MOST_DECISIONS:
        notes[MOST_DECISIONS:] = [Note(f"{len(notes) - MOST_DECISIONS:,} more are in db.schema.decisions.")]
    return notes


def declared_view(catalog: "Catalog", declared: Mapping[str, Entry]) -> View:
    boxes = []
    for name, entry in declared.items():
        size = "derived"
        clock = entry.get("time") or _inherited(*entry.get("time_from", ()))
        if table := catalog.tables.get(name):
            size = counted(len(table.columns), "column")
            size = f"about {counted(table.rows, 'row')}, {size}" if table.rows else size
        links = list(entry.get("foreign_keys", {}).values())
        boxes.append(Box(name, size, entry.get("primary_key", ()), clock, links, (), entry.get("ignore", ())))
    note = Note(
        "No rows have been read, so this is only what is declared. db.show() reads them and infers the rest."
    )
    return View(
        f"Database of {counted(len(boxes), 'table')}", [note, Diagram(boxes), *_unreadable(catalog.skipped)]
    )


def box_of(table: Table, audit: pl.DataFrame) -> Box:
    columns = audit.filter(table=table.name)
    return Box(
        table.name,
        f"{columns['used'].sum()} of {counted(columns.height, 'column')} used",
        table.primary_key,
        table.time or _inherited(*(link.name for link in table.time_from)),
        table.links,
        left_out=columns.filter(~pl.col("used"))["column"].to_list() if columns["used"].any() else (),
    )


def left_out(audit: pl.DataFrame) -> list[ViewBlock]:
    return by_reason("Columns left out", audit.filter(~pl.col("used")))


def by_reason(title: str, audit: pl.DataFrame) -> list[ViewBlock]:
    """Audit rows, with the columns of a table that share a reason on one line. Nothing if there are none."""
    groups = audit.group_by("table", "reason", maintain_order=True).agg(pl.col("column").str.join(", "))
    rows = groups.select("table", "column", pl.col("reason").str.strip_prefix("Left out: ")).rows()
    return [Grid(title, ["table", "columns", "reason"], rows)] if rows else []


def _inherited(*links: str) -> str | None:
    return f"from {', '.join(links)}" if links else None


def _unreadable(skipped: Mapping[str, str]) -> list[ViewBlock]:
    return [Note(f"Left out: {name} ({why})", stressed=True) for name, why in skipped.items()]
