"""From a source to snapshots of its rows."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl

from reldl.data.discovery import discover
from reldl.data.discovery.entities import with_entity
from reldl.data.discovery.possible_links import entity_links, possible_entity_links, possible_links
from reldl.data.discovery.since import Since
from reldl.data.discovery.time_types import find_time
from reldl.data.schema import Link, Schema
from reldl.data.schema.overrides import declare
from reldl.data.schema.text import summarize
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.columns import conform
from reldl.data.snapshot.conforming import conformed
from reldl.data.snapshot.copy import Copy, RowCounts
from reldl.data.snapshot.memory import Estimate, check_heights, machine_limit
from reldl.data.snapshot.selection import (
    ColumnNames,
    by_position,
    declared_columns,
    model_columns,
    requested_columns,
    under_other_name,
)
from reldl.data.snapshot.settings import Settings
from reldl.data.snapshot.snapshot import Snapshot
from reldl.data.snapshot.spellings import Spellings
from reldl.utils.errors import Error, unknown
from reldl.utils.processes import Lock, check_process
from reldl_connectors import Catalog, Selection


def estimate_of(catalog: Catalog, heights: Mapping[str, int] | None = None) -> Estimate:
    """By the catalog's guesses, for the tables whose `heights` are not known."""
    known = heights or {}
    return Estimate.of({x: (known.get(x, y.rows or 0), len(y.columns)) for x, y in catalog.tables.items()})


class Reader:
    """A source, and one local copy of its rows, which it reads under a schema on request.

    This is all that tasks, features and models need of a database. Users hold its subclass, `Database`.
    """

    def __init__(
        self, name: str, catalog: Catalog, settings: Settings, copy: Copy, memory_limit: int | None
    ) -> None:
        self._name = name
        self._catalog = catalog
        self._settings = settings
        self._declared = declare(catalog, settings.overrides)
        self._possible_links = possible_links(catalog, self._declared)
        self._timezone = settings.timezone
        self._since = Since(settings.since, catalog)
        self._copy = copy
        self._schema: Schema | None = None
        self._snapshots: dict[object, Snapshot] = {}
        self._memory_limit = memory_limit
        self._lock = Lock()
        # The catalog also counts the rows that `since` leaves in the source.
        if memory_limit and settings.since is None:
            self.estimate().check(memory_limit)

    def __getstate__(self) -> dict[str, Any]:
        """For a worker process: the rows read so far, but neither the source nor what was derived."""
        return vars(self) | {"_snapshots": {}}

    @property
    def schema(self) -> Schema:
        """Keys, links, clocks and column types: as overridden, or else as declared, or else as inferred."""
        return self._schema or self.snapshot().schema

    def refresh(self) -> pl.DataFrame:
        """Catch up with the source. Returns each `table` with its `rows` and how many were `copied`.

        Without a snapshot on disk the copy is only forgotten, so `rows` is null until the next use reads them.
        """
        check_process()
        with self._lock.held():
            counts = self._update(self._copy.present_catalog())
        columns = {"table": pl.String, "rows": pl.Int64, "copied": pl.Int64}
        return pl.DataFrame([(name, *x) for name, x in counts.items()], columns, orient="row")

    def estimate(self) -> Estimate:
        """The `rows`, and the bytes of `disk` and of memory (`on_disk` or `in_memory`) that a fit needs."""
        return estimate_of(self._catalog, self._copy.heights)

    def locate(self, column: str) -> tuple[str, str]:
        """The table and the column that "column" or "table.column" names. No row is read."""
        places = [(name, x) for name, table in self._catalog.tables.items() for x in table.columns]
        found = [x for x in places if column == ".".join(x)] or [x for x in places if column == x[1]]
        if not found:
            several = len(self._catalog.tables) > 1 and "." in column
            raise unknown("column", column, [".".join(x) if several else x[1] for x in places])
        if len(found) > 1:
            names = " or ".join(repr(".".join(x)) for x in found)
            raise Error(f"Several tables have a column {column!r}. Write {names}.")
        return found[0]

    def snapshot(
        self,
        schema: Schema | None = None,
        *,
        extra_columns: ColumnNames | None = None,
        timezone: str | None = None,
        entity: str | None = None,
    ) -> Snapshot:
        """The rows under this database's schema, or under a fitted model's, in which case nothing is inferred.

        Args:
            schema: A model's schema.
            extra_columns: Columns to fetch even if they are ignored, such as those that a task's SQL reads.
            timezone: The zone of naive times, unless `connect` was given one.
            entity: A task's entity. If it names a column, a table of that name is derived from it.
        """
        check_process()
        # One thread copies the rows and infers the schema, and the others wait for them.
        with self._lock.held():
            return self._snapshot(schema, extra_columns, timezone, entity)

    def _snapshot(
        self,
        schema: Schema | None,
        extra_columns: ColumnNames | None,
        timezone: str | None,
        entity: str | None,
    ) -> Snapshot:
        zone = self._timezone or timezone or "UTC"
        if schema and extra_columns:
            schema = by_position(self._catalog, schema, extra_columns)
        if schema and (renamed := under_other_name(self._catalog, schema)):
            found = self.snapshot(renamed, extra_columns=extra_columns, timezone=timezone)
            frames = dict(zip(schema.tables, found.frames.values(), strict=True))
            read = partial(Snapshot, schema, frames, zone, found.array_cache.within("renamed"))
            return found.memoize(("renamed", *schema.tables), read)
        if schema == self._schema and zone == (self._timezone or "UTC"):
            schema = None
        if schema is None:
            columns = declared_columns(self._catalog, self._declared)
            ignored = {name: entry.get("ignore", ()) for name, entry in self._declared.items()}
            skips = self._since.for_declared(self._declared)
        else:
            columns = model_columns(self._catalog, schema, self._name)
            ignored = {table.name: table.ignore for table in schema}
            skips = self._since.for_schema(schema)
        derived = Spellings(self._catalog, entity_links(entity, columns)).links
        settled = schema or self._schema
        links = [*derived, *(settled.links if settled else ()), *(() if schema else self._possible_links)]
        spellings = Spellings(self._catalog, links)
        selections = []
        for name, wanted in columns.items():
            unread = (x for x in ignored[name] if x in self._catalog.tables[name].columns and x not in wanted)
            extras = requested_columns(unread, extra_columns) if extra_columns else []
            selection = Selection(name, (*wanted, *extras, *spellings.comparison_keys(name)), skips.get(name))
            selections.append(self._copy.obtainable(selection))
        if not self._copy.covers(selections):
            self._snapshots.clear()
        key = (schema and json.dumps(schema.to_dict()), tuple(selections), zone, tuple(derived))
        if key not in self._snapshots:
            self._snapshots[key] = self._read(schema, self._copy.frames(selections), columns, zone, derived)
        if not settled and not set(Spellings(self._catalog, self.schema.links).links) <= set(spellings.links):
            # A link that no name foretold compares text under a collation, so the source must be asked again.
            return self.snapshot(extra_columns=extra_columns, timezone=timezone, entity=entity)
        if entity is None:
            return self._snapshots[key]
        if (key, entity) not in self._snapshots:
            self._snapshots[key, entity] = with_entity(self._snapshots[key], entity)
        return self._snapshots[key, entity]

    def __repr__(self) -> str:
        tables = self._catalog.tables
        lines = [summarize(name, self._declared[name], table.columns) for name, table in tables.items()]
        lines += [f"{name}: left out ({reason})" for name, reason in self._catalog.skipped.items()]
        return "\n  ".join([f"Database {self._name}", *lines])

    def _update(self, catalog: Catalog) -> dict[str, RowCounts]:
        declared, since = declare(catalog, self._settings.overrides), Since(self._settings.since, catalog)
        skips, columns = since.for_declared(declared), declared_columns(catalog, declared)
        before = self._copy.folder if self._snapshots or self._schema else None
        links = possible_links(catalog, declared)
        spellings = Spellings(catalog, [*links, *possible_entity_links(columns)])
        selections = [
            Selection(name, (*columns[name], *spellings.comparison_keys(name)), skips.get(name))
            for name in columns
        ]
        counts = self._copy.refresh(catalog, selections)
        if before is None or before != self._copy.folder or declared != self._declared:
            self._schema, self._snapshots = None, {}
        self._catalog, self._declared, self._since = catalog, declared, since
        self._possible_links = links
        return counts

    def _read(
        self,
        schema: Schema | None,
        stored: dict[str, pl.DataFrame],
        columns: dict[str, list[str]],
        zone: str,
        derived: list[Link],
    ) -> Snapshot:
        """Of the stored columns, those not in `columns` are there only for SQL, and play no part in inference.

        `derived` are the links to a task's entity, if that is a column.
        """
        check_heights(self._copy.heights)
        if self._memory_limit:
            self.estimate().check(self._memory_limit)
        array_cache = self._copy.array_cache(self._memory_limit or machine_limit()).within(zone)

        def under(spellings: Spellings) -> tuple[dict[str, pl.DataFrame], ArrayCache]:
            frames, own_cache = spellings.apply(stored, array_cache)
            return {name: frame[columns[name]] for name, frame in frames.items()}, own_cache

        schema = schema or self._schema
        snapshot = None
        guessed = Spellings(self._catalog, self._possible_links)
        if schema is None:
            known, own_cache = under(guessed)
            snapshot = discover(self._catalog, self._declared, known, zone, own_cache)
            schema = self._schema = snapshot.schema
        spellings = Spellings(self._catalog, [*schema.links, *derived])
        if snapshot is None or spellings.links != guessed.links:
            known, own_cache = under(spellings)
            snapshot = conformed(schema, known, zone, own_cache)
        for name, frame in stored.items():
            unread = (
                x for x in frame if x.name in self._catalog.tables[name].columns and x.name not in known[name]
            )
            extras = [self._for_sql(schema, name, column, zone) for column in unread]
            snapshot.frames[name] = snapshot.frames[name].hstack(extras)
        return self._since.apply(snapshot)

    def _for_sql(self, schema: Schema, table: str, column: pl.Series, zone: str) -> pl.Series:
        """An ignored column, with its times in the form that SQL can compare with a cutoff."""
        declared = self._catalog.tables[table].columns[column.name]
        if column_type := schema[table].types.get(column.name):
            return conform(table, column, column_type, zone)
        # Ignoring a column is the way out when it cannot be read, so here that is no error.
        with suppress(Error):
            if reading := find_time(table, column, declared, zone):
                return conform(table, column, reading[0], zone)
        return column
