"""Keeping only the recent rows of event tables."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np

from reldl.data.discovery.key_names import match_table
from reldl.data.discovery.time_types import is_time_type
from reldl.data.discovery.words import BEGINNING, INSERTION, has_word, names_entities, names_events
from reldl.data.schema import Entry, Schema
from reldl.data.schema.assembly import inheritance_order
from reldl.data.snapshot.conforming import with_derived
from reldl.data.snapshot.keys import ABSENT
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error, unknown
from reldl.utils.times import Moment, to_datetime, to_instant
from reldl_connectors import Catalog


class Since:
    """One bound for all event tables, or a bound for each named table."""

    def __init__(self, since: Moment | Mapping[str, Moment] | None, catalog: Catalog) -> None:
        self._catalog = catalog
        self._named: dict[str, int] = {}
        self._general: int | None = None
        if isinstance(since, Mapping):
            for name, moment in since.items():
                if name not in catalog.tables:
                    raise unknown("table", name, catalog.tables, "since")
                self._named[name] = to_instant(moment, f"`since` of table {name!r}")
        elif since is not None:
            self._general = to_instant(since, "`since`")

    def for_schema(self, schema: Schema) -> dict[str, tuple[str, datetime]]:
        """The clock and the bound by which the source may skip rows, by table."""
        bounds = self._bounds(schema).items()
        return {name: (clock, to_datetime(x)) for name, x in bounds if (clock := schema[name].time)}

    def for_declared(self, entries: Mapping[str, Entry]) -> dict[str, tuple[str, datetime]]:
        """The same before any inference, for the tables whose clock and kind are already certain."""
        # Finding a link takes the whole of the table that it points at.
        linkless = [
            table for name, table in self._catalog.tables.items() if "foreign_keys" not in entries[name]
        ]
        if len(linkless) == len(entries) > 1:
            return {}
        skips = {}
        for name, table in self._catalog.tables.items():
            bound = self._named.get(name, self._general if names_events(name) else None)
            times = [column for column, declared in table.columns.items() if is_time_type(declared)]
            evident = len(times) == 1 and has_word(times[0], INSERTION | BEGINNING)
            evident &= not entries[name].keys() & {"time_from", "ignore", "types", "known_at"}
            clock = entries[name].get("time", times[0] if evident else None)
            others = ((x.name, column) for x in linkless if x is not table for column in x.columns)
            if bound is not None and clock and not any(match_table(*other, name) for other in others):
                skips[name] = clock, to_datetime(bound)
        return skips

    def apply(self, snapshot: Snapshot) -> Snapshot:
        """Drop the earlier rows, and the rows that took their time from them."""
        schema, bounds = snapshot.schema, self._bounds(snapshot.schema)
        if not bounds:
            return snapshot
        frames, cut, array_cache = (
            dict(snapshot.frames),
            set(),
            snapshot.array_cache.within(schema.to_dict(), bounds),
        )
        for name in inheritance_order(schema.tables):
            table, current = schema[name], Snapshot(schema, frames, snapshot.timezone)
            tests = [current.parents(link) != ABSENT for link in table.time_from if link.parent in cut]
            if name in bounds:
                tests.append(current.times(name) - table.delay.longest >= bounds[name])
            if tests:
                frames[name] = array_cache.keep_rows(name, frames[name], np.logical_and.reduce(tests))
                cut.add(name)
        return Snapshot(schema, with_derived(schema, frames), snapshot.timezone, array_cache)

    def _bounds(self, schema: Schema) -> dict[str, int]:
        if self._general is not None:
            return {table.name: self._general for table in schema if _holds_events(schema, table.name)}
        for name in self._named.keys() & schema.tables.keys():
            if not schema[name].is_timed:
                raise Error(
                    f"Table {name!r} has no time, so since cannot bound it. Give it one in the schema."
                )
        return {name: bound for name, bound in self._named.items() if name in schema.tables}


def _holds_events(schema: Schema, name: str) -> bool:
    """Judged without the rows, so that a model finds the same tables cut in every database."""
    if not schema[name].time or names_events(name) or names_entities(name):
        return bool(schema[name].time) and names_events(name)
    referrers = [link for link in schema.links if link.parent == name and link.child != name]
    if referrers and not schema[name].links:
        return False
    # Events are referred to by their own parts; entities by rows that have another time.
    return all(not schema[x.child].is_timed or schema[x.child].time_from == (x,) for x in referrers)
