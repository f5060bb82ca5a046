"""What `connect` returns."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import available_timezones

import polars as pl

from reldl.data.reader import Reader, estimate_of
from reldl.data.schema.overrides import Overrides, declare, read_overrides, without_tables
from reldl.data.snapshot.copy import Copy, source_errors
from reldl.data.snapshot.memory import machine_limit, read_limit
from reldl.data.snapshot.settings import Settings
from reldl.data.snapshot.stored import StoredCopy, temporary_copy
from reldl.data.store.appending import AppendOnly, read_append_only
from reldl.data.store.folder import is_snapshot
from reldl.data.store.store import Store, reopen
from reldl.task.task import Task, task_on
from reldl.utils.errors import Error, unknown
from reldl.utils.files import as_path, expanded
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, Moment, to_instant
from reldl_connectors import open_source

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

    from reldl.features.pyg.export import DatabaseGraph
    from reldl.utils.views.view import View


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
        fits = limit is None and estimate_of(catalog).in_memory <= machine_limit() // 2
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


def _reopened(folder: Path, limit: int | None, **given: Any) -> "Database":
    manifest, generation = reopen(folder)
    options = manifest.settings | {name: value for name, value in given.items() if value is not None}
    timezone = options["timezone"] and str(options["timezone"])
    settings = Settings(read_overrides(options["schema"]), timezone, options["since"])
    copy = StoredCopy(None, manifest.catalog, generation=generation)
    return Database(f"the snapshot in {folder}", manifest.catalog, settings, copy, limit)


class Database(Reader):
    """A source, and one local copy of its rows. To see newer rows, call `refresh`."""

    def graph(self) -> "DatabaseGraph":
        """The heterogeneous graph: rows as nodes, links as edges."""
        from reldl.features.pyg.export import DatabaseGraph

        return DatabaseGraph(self)

    def audit(self, task: "Task | str | None" = None) -> pl.DataFrame:
        """Which columns a model would use, and why."""
        from reldl.task.audit import audit_frame

        return audit_frame(self, None if task is None else task_on(self, task))

    def homophily(self, task: "Task | str") -> pl.DataFrame:
        """For each `column` of the entity, how alike the training labels of the rows that it would link are.

        `homophily` is 0 for chance and 1 if they always agree. `edges` says how to declare such links, and
        `linked` is the share of rows that would have any. The most promising columns come first.
        """
        from reldl.features.linking.homophily import homophily

        spec = task_on(self, task)
        return homophily(spec.snapshot(self), spec)

    def show(
        self, task: "Task | str | None" = None, key: object = None, at: "Moment | None" = None
    ) -> "View":
        """A view for a notebook or `print`: of the schema, of a task's labels, or of the rows behind one."""
        # Imported only now, since most programs show nothing.
        from reldl.api.views.databases import database_view
        from reldl.api.views.label_rows import label_rows_view
        from reldl.api.views.tasks import task_view

        if task is None and key is None and at is None:
            return database_view(self.snapshot(), self._declared, self._catalog.skipped)
        if not isinstance(task, Task | str):
            raise Error(
                f"Expected a task, not a {type(task).__name__}. Call db.show(task) or db.show(task, key)."
            )
        spec = task_on(self, task)
        if key is not None:
            latest = NEVER if at is None else to_instant(at, "cutoff `at`")
            return label_rows_view(spec, spec.snapshot(self), key, latest)
        if at is not None:
            raise Error("`at` picks one label of one entity, so it needs a key. Call db.show(task, key, at).")
        return task_view(spec, spec.snapshot(self))

    def _repr_html_(self) -> str:
        from reldl.api.views.databases import declared_view

        # Merely displaying a database must not copy it, so until it has been read this shows what is declared.
        view = self.show() if self._schema else declared_view(self._catalog, self._declared)
        return view._repr_html_()
