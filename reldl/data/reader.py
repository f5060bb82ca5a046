"""From a source to snapshots of its rows."""

import json
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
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
from reldl.data.snapshot.conforming import conformed, deduplicated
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
    """What a fit needs. For a table whose height is not known yet, the catalog's guess is taken."""
    known = heights or {}
    shapes = {}
    for name, table in catalog.tables.items():
        shapes[name] = (known.get(name, table.rows or 0), len(table.columns))
    return Estimate.of(shapes)


@dataclass(frozen=True)
class _ReadPlan:
    """What to fetch for one snapshot, and how to read it."""

    schema: Schema | None
    """A model's schema, or None for the database's own."""
    timezone: str
    columns: dict[str, list[str]]
    """By table, the columns that the schema covers. No other plays any part in inference."""
    selections: tuple[Selection, ...]
    """Those columns, with the ignored ones that task SQL may read, and comparison keys."""
    collated_links: list[Link]
    """The foreign keys that compare text under a collation, for which those comparison keys are fetched."""
    entity_links: list[Link]
    """Those of them that lead to a task's entity, if that is a column."""

    @property
    def key(self) -> Hashable:
        """It is equal for plans that give the same snapshot."""
        schema = json.dumps(self.schema.to_dict()) if self.schema else None
        return schema, self.selections, self.timezone, tuple(self.entity_links)


class Reader:
    """A source, and one local copy of its rows, which it reads under a schema on request.

    This is all that tasks, features and models need of a database. Users hold its subclass, `Database`.

    A request for a snapshot takes two steps. `_plan` works out from the catalog alone which columns and rows are
    needed. `_read` gets them from the copy, infers the schema if none is known yet, types the columns and
    applies `since`. Under a model's schema nothing is inferred, so new rows cannot change how a column is read.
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
        """Keys, time columns and column types: as overridden, or else as declared, or else as inferred.

        The first use copies the rows.

        Returns:
            The `Schema`. Print it to see the reason for each choice.

        Examples:
            >>> db.schema["orders"].time
            'placed_at'
        """
        return self._schema or self.snapshot().schema

    def refresh(self) -> pl.DataFrame:
        """Catch up with the source.

        Without a snapshot on disk the copy is only forgotten, and the next use reads the rows again.

        Returns:
            Each `table`, with its `rows` and how many were `copied`. `rows` is null until they are read.

        Examples:
            >>> url = reldl.synthetic.write_shop("shop.db", 50)
            >>> reldl.connect(url, snapshot="copy").refresh().columns
            ['table', 'rows', 'copied']
        """
        check_process()
        with self._lock.held():
            counts = self._update(self._copy.present_catalog())
        rows = [(table, count.rows, count.copied) for table, count in counts.items()]
        return pl.DataFrame(rows, {"table": pl.String, "rows": pl.Int64, "copied": pl.Int64}, orient="row")

    def estimate(self) -> Estimate:
        """How much memory and disk a default fit needs. No row is read.

        Returns:
            The `rows`, and the bytes of `disk` and of memory, both `on_disk` and `in_memory`.

        Examples:
            >>> reldl.connect(pl.DataFrame({"amount": range(1000)})).estimate().rows
            1000
        """
        return estimate_of(self._catalog, self._copy.heights)

    def locate(self, column: str) -> tuple[str, str]:
        """Find the column that "column" or "table.column" names. No row is read.

        Returns:
            The table's name and the column's.

        Examples:
            >>> db.locate("placed_at")
            ('orders', 'placed_at')
        """
        tables = self._catalog.tables
        places = [(table, name) for table in tables for name in tables[table].columns]
        matches = [(table, name) for table, name in places if column == f"{table}.{name}"]
        if not matches:
            matches = [(table, name) for table, name in places if column == name]
        if not matches:
            is_qualified = len(tables) > 1 and "." in column
            choices = [f"{table}.{name}" if is_qualified else name for table, name in places]
            raise unknown("column", column, choices)
        if len(matches) > 1:
            names = " or ".join(repr(f"{table}.{name}") for table, name in matches)
            raise Error(f"Several tables have a column {column!r}. Write {names}.")
        return matches[0]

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

        Returns:
            A `Snapshot`, whose `frames` are the typed tables. The same request gives the same one again.

        Examples:
            >>> db.snapshot().frames["orders"].columns
            ['order_id', 'customer_id', 'placed_at', 'channel']
        """
        check_process()
        # One thread copies the rows and infers the schema, and the others wait for them.
        with self._lock.held():
            return self._snapshot(schema, extra_columns, self._timezone or timezone or "UTC", entity)

    def __repr__(self) -> str:
        tables = self._catalog.tables
        lines = [summarize(name, self._declared[name], table.columns) for name, table in tables.items()]
        lines += [f"{name}: left out ({reason})" for name, reason in self._catalog.skipped.items()]
        return "\n  ".join([f"Database {self._name}", *lines])

    def _snapshot(
        self, schema: Schema | None, extra_columns: ColumnNames | None, timezone: str, entity: str | None
    ) -> Snapshot:
        # A model of one table also reads a source that lacks its key, or has another name for it.
        if schema and extra_columns:
            schema = by_position(self._catalog, schema, extra_columns)
        if schema and (as_in_source := under_other_name(self._catalog, schema)):
            return _renamed(self._snapshot(as_in_source, extra_columns, timezone, entity=None), schema)

        # A model that was fitted on this database shares its snapshot, and all that was derived from it.
        if schema == self._schema and timezone == (self._timezone or "UTC"):
            schema = None
        must_infer = schema is None and self._schema is None

        plan = self._plan(schema, extra_columns, timezone, entity)
        if not self._copy.covers(plan.selections):
            self._snapshots.clear()  # Every table will be read again, and the source may have moved on.
        key = plan.key
        if key not in self._snapshots:
            self._snapshots[key] = self._read(plan)

        if must_infer and self._lacks_comparison_keys(plan):
            return self._snapshot(None, extra_columns, timezone, entity)
        if entity is None:
            return self._snapshots[key]
        if (key, entity) not in self._snapshots:
            self._snapshots[key, entity] = with_entity(self._snapshots[key], entity)
        return self._snapshots[key, entity]

    def _plan(
        self, schema: Schema | None, extra_columns: ColumnNames | None, timezone: str, entity: str | None
    ) -> _ReadPlan:
        if schema is None:
            columns = declared_columns(self._catalog, self._declared)
            ignored = {name: entry.get("ignore", ()) for name, entry in self._declared.items()}
            bounds = self._since.for_declared(self._declared)
            links = [*self._possible_links, *(self._schema.links if self._schema else ())]
        else:
            columns = model_columns(self._catalog, schema, self._name)
            ignored = {table.name: table.ignore for table in schema}
            bounds = self._since.for_schema(schema)
            links = schema.links
        to_entity = Spellings(self._catalog, entity_links(entity, columns)).links
        spellings = Spellings(self._catalog, [*links, *to_entity])

        selections = []
        for name, covered in columns.items():
            present = self._catalog.tables[name].columns
            unread = [column for column in ignored[name] if column in present and column not in covered]
            for_sql = requested_columns(unread, extra_columns) if extra_columns else []
            fetched = (*covered, *for_sql, *spellings.comparison_keys(name))
            selections.append(self._copy.obtainable(Selection(name, fetched, bounds.get(name))))
        return _ReadPlan(schema, timezone, columns, tuple(selections), spellings.links, to_entity)

    def _lacks_comparison_keys(self, plan: _ReadPlan) -> bool:
        """Whether a foreign key was inferred that no name foretold, and that compares text under a collation."""
        needed = Spellings(self._catalog, self.schema.links).links
        return not set(needed) <= set(plan.collated_links)

    def _read(self, plan: _ReadPlan) -> Snapshot:
        stored = self._copy.frames(plan.selections)
        check_heights(self._copy.heights)
        if self._memory_limit:
            self.estimate().check(self._memory_limit)
        snapshot = self._typed(stored, plan)
        for name, frame in stored.items():
            present = self._catalog.tables[name].columns
            ignored = [
                column for column in frame.columns if column in present and column not in plan.columns[name]
            ]
            if ignored and snapshot.schema[name].deduplicated:
                frame = deduplicated(frame, snapshot.schema[name].primary_key)
            for_sql = [self._typed_for_sql(snapshot, name, frame[column]) for column in ignored]
            snapshot.frames[name] = snapshot.frames[name].hstack(for_sql)
        return self._since.apply(snapshot)

    def _typed(self, stored: dict[str, pl.DataFrame], plan: _ReadPlan) -> Snapshot:
        """The covered columns under the plan's schema. If this is the first read, that is inferred from them."""
        array_cache = self._copy.array_cache(self._memory_limit or machine_limit()).within(plan.timezone)

        def respelt(spellings: Spellings) -> tuple[dict[str, pl.DataFrame], ArrayCache]:
            frames, own_cache = spellings.apply(stored, array_cache)
            return {name: frame[plan.columns[name]] for name, frame in frames.items()}, own_cache

        schema = plan.schema or self._schema
        guessed = Spellings(self._catalog, self._possible_links)
        inferred = None
        if schema is None:
            # Foreign keys are found by their values, so all that might be one are spelt alike first.
            frames, own_cache = respelt(guessed)
            is_zone_given = self._timezone is not None
            inferred = discover(
                self._catalog, self._declared, frames, plan.timezone, own_cache, is_zone_given=is_zone_given
            )
            schema = self._schema = inferred.schema

        spellings = Spellings(self._catalog, [*schema.links, *plan.entity_links])
        if inferred is not None and spellings.links == guessed.links:
            return inferred
        frames, own_cache = respelt(spellings)
        # A model's keys may be guesses that later rows refute. It need not stop for one that it does not use.
        return conformed(schema, frames, plan.timezone, own_cache, checks_every_key=plan.schema is None)

    def _typed_for_sql(self, snapshot: Snapshot, table: str, column: pl.Series) -> pl.Series:
        """An ignored column, with its times in the form that SQL can compare with a cutoff."""
        if column_type := snapshot.schema[table].types.get(column.name):
            return conform(table, column, column_type, snapshot.timezone)
        declared = self._catalog.tables[table].columns[column.name]
        # Ignoring a column is the way out when it cannot be read, so here that is no error.
        with suppress(Error):
            if reading := find_time(table, column, declared, snapshot.timezone):
                return conform(table, column, reading.column_type, snapshot.timezone)
        return column

    def _update(self, catalog: Catalog) -> dict[str, RowCounts]:
        """Bring the copy up to date with a source that has this catalog. If that fails, nothing changes."""
        declared = declare(catalog, self._settings.overrides)
        since = Since(self._settings.since, catalog)
        bounds = since.for_declared(declared)
        columns = declared_columns(catalog, declared)
        links = possible_links(catalog, declared)
        spellings = Spellings(catalog, [*links, *possible_entity_links(columns)])
        selections = []
        for name, covered in columns.items():
            selections.append(Selection(name, (*covered, *spellings.comparison_keys(name)), bounds.get(name)))

        # On disk, rows that have not changed stay in their folder, and what was derived from them still holds.
        has_been_read = bool(self._snapshots or self._schema)
        old_folder = self._copy.folder if has_been_read else None
        counts = self._copy.refresh(catalog, selections)
        has_same_rows = old_folder is not None and old_folder == self._copy.folder
        if not has_same_rows or declared != self._declared:
            self._schema = None
            self._snapshots = {}

        self._catalog = catalog
        self._declared = declared
        self._since = since
        self._possible_links = links
        return counts


def _renamed(snapshot: Snapshot, schema: Schema) -> Snapshot:
    """The same rows under a schema that differs only in the names of its tables."""

    def rename() -> Snapshot:
        frames = dict(zip(schema.tables, snapshot.frames.values(), strict=True))
        return Snapshot(schema, frames, snapshot.timezone, snapshot.array_cache.within("renamed"))

    return snapshot.memoize(("renamed", *schema.tables), rename)
