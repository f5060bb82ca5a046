"""Keeping only the recent rows of event tables."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from reldl.data.discovery.key_names import match_table
from reldl.data.discovery.time_types import is_time_type
from reldl.data.discovery.words import BEGINNING, INSERTION, has_word, names_entities, names_events
from reldl.data.schema import Entry, Schema
from reldl.data.schema.assembly import inheritance_order
from reldl.data.schema.entries import infers_links
from reldl.data.snapshot.columns import instants
from reldl.data.snapshot.conforming import with_derived
from reldl.data.snapshot.keys import ABSENT
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error, unknown
from reldl.utils.times import Moment, to_datetime, to_instant
from reldl_connectors import Catalog


class Since:
    """The option `since`: one bound for all event tables, or a bound for each named table.

    `apply` drops the earlier rows. `for_schema` and `for_declared` only spare the copy some of that work, by
    telling the source which rows it may skip.
    """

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
        """The time column and the bound by which the source may skip rows, by table."""
        skips = {}
        for name, bound in self._bounds(schema).items():
            if time_column := schema[name].time:
                skips[name] = time_column, to_datetime(bound)
        return skips

    def for_declared(self, entries: Mapping[str, Entry]) -> dict[str, tuple[str, datetime]]:
        """The same before any inference, for the tables whose time column and kind are already certain."""
        # Finding a foreign key takes the whole of the table that it points at.
        undeclared = [name for name in self._catalog.tables if infers_links(entries[name])]
        if len(undeclared) == len(entries) > 1:
            return {}
        skips = {}
        for name in self._catalog.tables:
            bound = self._named.get(name, self._general if names_events(name) else None)
            time_column = self._certain_time_column(name, entries[name])
            if bound is not None and time_column and not self._may_be_referred_to(name, undeclared):
                skips[name] = time_column, to_datetime(bound)
        return skips

    def apply(self, snapshot: Snapshot) -> Snapshot:
        """Drop the earlier rows, and the rows that took their time from them."""
        schema = snapshot.schema
        bounds = self._bounds(schema)
        if not bounds:
            return snapshot
        array_cache = snapshot.array_cache.within(schema.to_dict(), bounds)
        frames = dict(snapshot.frames)
        cut: set[str] = set()
        for name in inheritance_order(schema.tables):
            table = schema[name]
            current = Snapshot(schema, frames, snapshot.timezone)
            tests = [current.parents(link) != ABSENT for link in table.time_from if link.parent in cut]
            if name in bounds:
                tests.append(_dated(current, name) >= bounds[name])
            if tests:
                frames[name] = array_cache.cached_rows(name, frames[name], np.logical_and.reduce(tests))
                cut.add(name)
        return Snapshot(schema, with_derived(schema, frames), snapshot.timezone, array_cache, snapshot.stored)

    def _certain_time_column(self, name: str, entry: Entry) -> str | None:
        """The declared one, or else the only column of times if it is named as when the row was made."""
        if "time" in entry:
            return entry["time"]
        if entry.keys() & {"time_from", "ignore", "types", "known_at"}:
            return None
        columns = self._catalog.tables[name].columns
        times = [column for column, declared in columns.items() if is_time_type(declared)]
        return times[0] if len(times) == 1 and has_word(times[0], INSERTION | BEGINNING) else None

    def _may_be_referred_to(self, name: str, undeclared: list[str]) -> bool:
        for child in undeclared:
            columns = self._catalog.tables[child].columns
            if child != name and any(match_table(child, column, name) for column in columns):
                return True
        return False

    def _bounds(self, schema: Schema) -> dict[str, int]:
        if self._general is not None:
            return {table.name: self._general for table in schema if _holds_events(schema, table.name)}
        for name in self._named.keys() & schema.tables.keys():
            if not schema[name].is_timed:
                raise Error(
                    f"Table {name!r} has no time, so since cannot bound it. Give it one in the schema."
                )
        return {name: bound for name, bound in self._named.items() if name in schema.tables}


def _dated(snapshot: Snapshot, name: str) -> NDArray[np.int64]:
    """Each row's time as the source would compare it with a bound, however much later the row is known."""
    table = snapshot.schema[name]
    if table.time:
        return instants(snapshot.frames[name][table.time], table.types[table.time], snapshot.timezone)
    return snapshot.times(name) - table.delay.longest


def _holds_events(schema: Schema, name: str) -> bool:
    """Judged without the rows, so that a model finds the same tables cut in every database."""
    if not schema[name].time:
        return False
    if names_events(name):
        return True
    if names_entities(name):
        return False
    incoming = [link for link in schema.links if link.parent == name and link.child != name]
    if incoming and not schema[name].links:
        return False
    # Events are referred to by their own parts; entities by rows that have another time.
    return all(
        not schema[link.child].is_timed or schema[link.child].time_from == (link,) for link in incoming
    )
