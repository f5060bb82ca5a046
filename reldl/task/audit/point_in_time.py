"""Columns that become known after their row, as events of their own.

They move to a table that has one row for each such event, linked to the original row and to that
row's parents. Until the event, the original row looks like one for which it never came, and the
graph needs no rule beyond "strictly before the cutoff".
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reldl.data.schema import ColumnType, Link, Schema, Table
from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import delayed, known_times, stamp_times
from reldl.utils.times import NEVER, SECOND, Duration

Outcomes = Mapping[str, Sequence[str]]
"""By table, the columns and links that a row shows only once the horizon has passed.

A table's clock, or a link that dates it, stands for the whole row.
"""

ROW = "reldl row"
TIME = "reldl time"
CLOCK = {TIME: ColumnType("time")}


class _Event(NamedTuple):
    stamp: str | None
    """The column that dates the event, or None for the end of the horizon."""
    columns: list[str]


def point_in_time_schema(schema: Schema, outcomes: Outcomes, horizon: Duration) -> Schema:
    """The schema after applying its `known_at`, and holding the outcomes back by the horizon."""
    tables = {}
    for table in schema:
        name = table.name
        events = _events(table, outcomes)
        stamps = set(table.known_at.values())
        moved = stamps.union(*(event.columns for event in events.values()))
        staying_links = tuple(
            link for link in table.links if moved.isdisjoint(link.columns) or link in table.dating_links
        )
        for title, event in events.items():
            links = [
                replace(link, child=title)
                for link in table.links
                if link in staying_links or set(link.columns) & set(event.columns)
            ]
            types = {
                column: column_type
                for column, column_type in schema.inputs(name).items()
                if column in event.columns and column not in stamps
            }
            to_original = Link(title, (ROW,), name, (ROW,))
            tables[title] = Table(title, links=(to_original, *links), time=TIME, types=types | CLOCK)
        dating = {table.time, *(link.name for link in table.dating_links)}
        held_back = dating.intersection(outcomes.get(name, ()))
        if table.time in table.known_at:
            moved.add(table.time)
            table = replace(
                table,
                time=TIME,
                delay=Duration(),
                period=Duration(),
                time_parts=(),
                types=table.types | CLOCK,
            )
        if held_back:
            table = replace(table, delay=Duration(seconds=(table.delay.longest + horizon.longest) // SECOND))
        tables[name] = replace(
            table, links=staying_links, known_at={}, ignore=(*table.ignore, *sorted(moved))
        )
    return Schema(tables)


def to_point_in_time(snapshot: Snapshot, outcomes: Outcomes, horizon: Duration) -> Snapshot:
    """The rows under `point_in_time_schema`. They keep their positions."""
    affected = [table for table in snapshot.schema if table.known_at or outcomes.get(table.name)]
    if not affected:
        return snapshot
    frames = dict(snapshot.frames)
    array_cache = snapshot.array_cache.within(snapshot.schema.to_dict(), outcomes, horizon)
    for table in affected:
        frame = frames[table.name].with_row_index(ROW)
        times = known_times(snapshot, table.name)
        if table.time in table.known_at:
            frame = frame.with_columns(time_column(TIME, times))
        frames[table.name] = frame
        for title, event in _events(table, outcomes).items():
            if event.stamp:
                event_times = np.maximum(times, stamp_times(snapshot, table.name, event.stamp))
            else:
                event_times = delayed(times, horizon)
            dated = frame.with_columns(time_column(TIME, event_times))
            frames[title] = array_cache.cached_rows(title, dated, event_times != NEVER)
    schema = point_in_time_schema(snapshot.schema, outcomes, horizon)
    return Snapshot(schema, frames, snapshot.timezone, array_cache)


def _events(table: Table, outcomes: Outcomes) -> dict[str, _Event]:
    """By the name of the table that will hold them."""
    dating = [link.name for link in table.dating_links]
    stamps: dict[str, str | None] = dict.fromkeys(outcomes.get(table.name, ())) | table.known_at
    groups = defaultdict(list)
    for column, stamp in sorted(stamps.items()):
        if column not in (table.time, *dating, *table.ignore):
            groups[stamp].append(column)
    return {
        f"{table.name} at {stamp or 'the horizon'}": _Event(stamp, columns)
        for stamp, columns in groups.items()
    }
