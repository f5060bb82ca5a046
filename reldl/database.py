"""What `connect` returns."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import available_timezones

import polars as pl

from reldl.discovery import discover
from reldl.discovery.entities import with_entity
from reldl.discovery.possible_links import entity_links, possible_entity_links, possible_links
from reldl.discovery.since import Moment, Since
from reldl.discovery.time_types import find_time
from reldl.errors import Error, unknown
from reldl.files import as_path, expanded
from reldl.labels.task import task_on
from reldl.processes import Lock, check_process
from reldl.schema import Link, Schema
from reldl.schema.overrides import Overrides, declare, read_overrides, without_tables
from reldl.schema.text import summarize
from reldl.snapshot.columns import conform
from reldl.snapshot.conforming import conformed
from reldl.snapshot.copy import Copy, source_errors
from reldl.snapshot.memory import Estimate, check_heights, machine_limit, read_limit
from reldl.snapshot.selection import by_position, declared_columns, may_read, model_columns, under_other_name
from reldl.snapshot.settings import Settings
from reldl.snapshot.shelf import Shelf
from reldl.snapshot.snapshot import Snapshot
from reldl.snapshot.spellings import Spellings
from reldl.snapshot.stored import StoredCopy, temporary_copy
from reldl.store.appending import AppendOnly, read_append_only
from reldl.store.folder import is_snapshot
from reldl.store.store import Store, reopen
from reldl_connectors import Catalog, Selection, open_source

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

    from reldl.display import View
    from reldl.encoding.export import DatabaseGraph
    from reldl.labels import Task


def connect(
    source: "str | PathLike[str] | URL | Engine | Mapping[str, Any] | Any",
    *,
    schema: Overrides = None,
    namespaces: Sequence[str] | None = None,
    tables: Sequence[str] | Mapping[str, Sequence[str] | None] | None = None,
    encoding: str | None = None,
    timezone: str | None = None,
    since: Moment | Mapping[str, Moment] | None = None,
    snapshot: str | PathLike[str] | None = None,
    append_only: AppendOnly = None,
    memory_limit: str | int | None = None,
) -> "Database":
    """Open a database for reading. Rows are copied, and the rest of the schema inferred, on first use.

    Args:
        source: A SQLAlchemy URL or Engine, a SQLite or DuckDB file, a Parquet, CSV, JSON lines or xlsx file
            or a folder of them, a dict of frames, one frame (the table "data"), or a snapshot's folder.
        schema: Overrides for what is declared or inferred, as a dict or the path of a YAML file.
        namespaces: The database schemas to read, if not the default one.
        tables: The tables and views to read, or a dict of them to their columns.
        encoding: That of the source's text files, such as "cp1252", if it is not UTF-8.
        timezone: How to read times that have no zone. By default UTC, or a model's own zone.
        since: Leave out events before this moment; or a dict of tables to their moments.
        snapshot: A folder in which to keep the rows instead of in memory. It is brought up to date now.
        append_only: Tables of which a snapshot fetches only the new rows, found by an increasing primary
            key; or a dict of tables to a column that increases.
        memory_limit: The most private memory to take, such as "6GB". The rows then stay on disk, in a temporary
            snapshot if none is named, and a job that cannot fit is refused.
    """
    check_process()
    limit = None if memory_limit is None else read_limit(memory_limit)
    if timezone not in (None, "UTC") and str(timezone) not in available_timezones():
        raise unknown("time zone", timezone, sorted(available_timezones()))
    if isinstance(source, str | PathLike) and is_snapshot(expanded(source)):
        if any(option is not None for option in (namespaces, tables, encoding, snapshot, append_only)):
            raise Error(
                f"{source} is a snapshot, which opens as it was made. Give namespaces, tables, encoding, "
                "snapshot and append_only only with its source."
            )
        return _reopened(expanded(source), limit, schema=schema, timezone=timezone, since=since)
    if snapshot is None and append_only:
        raise Error("append_only says how to refresh a snapshot. Give snapshot= a folder too.")
    folder = None if snapshot is None else as_path(snapshot, "a folder for `snapshot`")
    overrides = read_overrides(schema)
    with source_errors():
        opened = open_source(source, namespaces=namespaces, tables=tables, encoding=encoding)
        catalog = opened.catalog()
        if tables is not None and overrides.keys() - catalog.tables.keys():
            # One schema file serves every choice of tables.
            everything = open_source(source, namespaces=namespaces, encoding=encoding).catalog()
            overrides = without_tables(overrides, everything.tables.keys() - catalog.tables.keys())
    settings = Settings(overrides, timezone and str(timezone), since)
    if folder is None:
        fits = limit is None and _estimate(catalog).in_memory <= machine_limit() // 2
        copy = Copy(opened, catalog) if fits else temporary_copy(opened, catalog)
        database = Database(opened.name, catalog, settings, copy, limit)
    else:
        keys = {name: entry.get("primary_key", ()) for name, entry in declare(catalog, overrides).items()}
        store = Store(folder, read_append_only(append_only, catalog, keys), settings.to_dict())
        database = Database(opened.name, catalog, settings, StoredCopy(opened, catalog, store), limit)
        database._update(catalog)
    if catalog.skipped:
        reasons = "; ".join(f"{name} ({reason})" for name, reason in catalog.skipped.items())
        warnings.warn(f"Left out of {opened.name}: {reasons}", stacklevel=2)
    return database


def _estimate(catalog: Catalog, heights: Mapping[str, int] | None = None) -> Estimate:
    """By the catalog's guesses, for the tables whose `heights` are not known."""
    known = heights or {}
    return Estimate.of({x: (known.get(x, y.rows or 0), len(y.columns)) for x, y in catalog.tables.items()})


def _reopened(folder: Path, limit: int | None, **given: Any) -> "Database":
    manifest, generation = reopen(folder)
    options = manifest.settings | {name: value for name, value in given.items() if value is not None}
    timezone = options["timezone"] and str(options["timezone"])
    settings = Settings(read_overrides(options["schema"]), timezone, options["since"])
    copy = StoredCopy(None, manifest.catalog, generation=generation)
    return Database(f"the snapshot in {folder}", manifest.catalog, settings, copy, limit)


class Database:
    """A source, and one local copy of its rows. To see newer rows, call `refresh`."""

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
        return _estimate(self._catalog, self._copy.heights)

    def graph(self) -> "DatabaseGraph":
        """The heterogeneous graph: rows as nodes, links as edges."""
        from reldl.encoding.export import DatabaseGraph

        return DatabaseGraph(self)

    def audit(self, task: "Task | str | None" = None) -> pl.DataFrame:
        """Which columns a model would use, and why."""
        from reldl.audit import audit_frame

        return audit_frame(self, task)

    def homophily(self, task: "Task | str") -> pl.DataFrame:
        """For each `column` of the entity, how alike the training labels of the rows that it would link are.

        `homophily` is 0 for chance and 1 if they always agree. `edges` says how to declare such links, and
        `linked` is the share of rows that would have any. The most promising columns come first.
        """
        from reldl.linking.homophily import homophily

        task = task_on(self, task)
        return homophily(task.snapshot(self), task)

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

    def show(
        self, task: "Task | str | None" = None, key: object = None, at: "Moment | None" = None
    ) -> "View":
        """A view for a notebook or `print`: of the schema, of a task's labels, or of the rows behind one."""
        from reldl.display import database_view, view_of

        if task is None and key is None and at is None:
            return database_view(self.snapshot(), self._declared, self._catalog.skipped)
        return view_of(self, task_on(self, task) if isinstance(task, str) else task, key, at)

    def _repr_html_(self) -> str:
        from reldl.display import declared_view

        # Merely displaying a database must not copy it, so until it has been read this shows what is declared.
        return (self.show() if self._schema else declared_view(self._catalog, self._declared))._repr_html_()

    def snapshot(
        self,
        schema: Schema | None = None,
        *,
        sql: str | None = None,
        timezone: str | None = None,
        entity: str | None = None,
    ) -> Snapshot:
        """The rows under this database's schema, or under a fitted model's, in which case nothing is inferred.

        Args:
            schema: A model's schema.
            sql: A task's SQL. The ignored columns that it may read are fetched too.
            timezone: The zone of naive times, unless `connect` was given one.
            entity: A task's entity. If it names a column, a table of that name is derived from it.
        """
        check_process()
        # One thread copies the rows and infers the schema, and the others wait for them.
        with self._lock.held():
            return self._snapshot(schema, sql, timezone, entity)

    def _snapshot(
        self, schema: Schema | None, sql: str | None, timezone: str | None, entity: str | None
    ) -> Snapshot:
        zone = self._timezone or timezone or "UTC"
        if schema and sql:
            schema = by_position(self._catalog, schema, sql)
        if schema and (renamed := under_other_name(self._catalog, schema)):
            found = self.snapshot(renamed, sql=sql, timezone=timezone)
            frames = dict(zip(schema.tables, found.frames.values(), strict=True))
            read = partial(Snapshot, schema, frames, zone, found.shelf.within("renamed"))
            return found.remember(("renamed", *schema.tables), read)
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
            extras = [column for column in unread if sql and may_read(sql, column)]
            selection = Selection(name, (*wanted, *extras, *spellings.comparison_keys(name)), skips.get(name))
            selections.append(self._copy.obtainable(selection))
        if not self._copy.covers(selections):
            self._snapshots.clear()
        key = (schema and json.dumps(schema.to_dict()), tuple(selections), zone, tuple(derived))
        if key not in self._snapshots:
            self._snapshots[key] = self._read(schema, self._copy.frames(selections), columns, zone, derived)
        if not settled and not set(Spellings(self._catalog, self.schema.links).links) <= set(spellings.links):
            # A link that no name foretold compares text under a collation, so the source must be asked again.
            return self.snapshot(sql=sql, timezone=timezone, entity=entity)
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

    def _update(self, catalog: Catalog) -> dict[str, tuple[int | None, int]]:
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
        shelf = self._copy.shelf(self._memory_limit or machine_limit()).within(zone)

        def under(spellings: Spellings) -> tuple[dict[str, pl.DataFrame], Shelf]:
            frames, own_shelf = spellings.apply(stored, shelf)
            return {name: frame[columns[name]] for name, frame in frames.items()}, own_shelf

        schema = schema or self._schema
        snapshot = None
        guessed = Spellings(self._catalog, self._possible_links)
        if schema is None:
            known, own_shelf = under(guessed)
            snapshot = discover(self._catalog, self._declared, known, zone, own_shelf)
            schema = self._schema = snapshot.schema
        spellings = Spellings(self._catalog, [*schema.links, *derived])
        if snapshot is None or spellings.links != guessed.links:
            known, own_shelf = under(spellings)
            snapshot = conformed(schema, known, zone, own_shelf)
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
