"""What `connect` returns."""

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
from reldl.utils.caller import warn
from reldl.utils.errors import Error, unknown
from reldl.utils.files import as_path, expanded
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, Moment, to_instant
from reldl_connectors import Catalog, Source, open_source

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

    Returns:
        A `Database`, to give to `fit` and `predict`. The source is never written to.

    Examples:
        >>> url = reldl.synthetic.write_shop("shop.db", 50)
        >>> shop = reldl.connect(url, tables=["customers", "orders"], schema={"orders": {"ignore": ["channel"]}})
        >>> print(shop.schema["orders"].time, shop.schema["orders"].ignore)
        placed_at ('channel',)

        A snapshot keeps the rows on disk, and later opens without its source:

        >>> shop = reldl.connect(url, tables=["customers"], snapshot="copy")
        >>> list(reldl.connect("copy").schema.tables)
        ['customers']
    """
    check_process()
    limit = None if memory_limit is None else read_limit(memory_limit)
    timezone = _read_timezone(timezone)
    if isinstance(source, str | PathLike) and is_snapshot(expanded(source)):
        if any(option is not None for option in (namespaces, tables, encoding, snapshot, append_only)):
            raise Error(
                f"{source} is a snapshot, which opens as it was made. Give namespaces, tables, encoding, "
                "snapshot and append_only only with its source."
            )
        return _reopened(expanded(source), schema, timezone, since, limit)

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
            overrides = without_tables(overrides, catalog, everything)

    settings = Settings(overrides, timezone, since)
    if folder is None:
        database = _copied_on_first_use(opened, catalog, settings, limit)
    else:
        database = _copied_to(folder, append_only, opened, catalog, settings, limit)
    if catalog.skipped:
        reasons = "; ".join(f"{name} ({reason})" for name, reason in catalog.skipped.items())
        warn(f"Left out of {opened.name}: {reasons}")
    return database


def _read_timezone(given: object) -> str | None:
    """The name of the zone, which may also be given as a `ZoneInfo`."""
    if given is None:
        return None
    if given != "UTC" and str(given) not in available_timezones():
        raise unknown("time zone", given, sorted(available_timezones()))
    return str(given)


def _copied_on_first_use(
    source: Source, catalog: Catalog, settings: Settings, limit: int | None
) -> "Database":
    """Its rows will be in memory if they fit with ease, and otherwise in a temporary snapshot."""
    fits = limit is None and estimate_of(catalog).in_memory <= machine_limit() // 2
    copy = Copy(source, catalog) if fits else temporary_copy(source, catalog)
    return Database(source.name, catalog, settings, copy, limit)


def _copied_to(
    folder: Path,
    append_only: AppendOnly,
    source: Source,
    catalog: Catalog,
    settings: Settings,
    limit: int | None,
) -> "Database":
    """Its rows are in a snapshot, which is made or brought up to date now."""
    declared = declare(catalog, settings.overrides)
    primary_keys = {name: entry.get("primary_key", ()) for name, entry in declared.items()}
    store = Store(folder, read_append_only(append_only, catalog, primary_keys), settings.to_dict())
    database = Database(source.name, catalog, settings, StoredCopy(source, catalog, store), limit)
    database._update(catalog)
    return database


def _reopened(
    folder: Path,
    schema: Overrides,
    timezone: str | None,
    since: Moment | Mapping[str, Moment] | None,
    limit: int | None,
) -> "Database":
    """A snapshot without its source. An option that is not given is as it was when the snapshot was made."""
    manifest, generation = reopen(folder)
    stored = manifest.settings
    settings = Settings(
        overrides=read_overrides(stored["schema"] if schema is None else schema),
        timezone=timezone or stored["timezone"],
        since=stored["since"] if since is None else since,
    )
    copy = StoredCopy(None, manifest.catalog, generation=generation)
    return Database(f"the snapshot in {folder}", manifest.catalog, settings, copy, limit)


class Database(Reader):
    """A source, and one local copy of its rows, as `connect` returns it.

    All tables are copied in one transaction, and every later call reads that copy, so results agree with each
    other however the source changes meanwhile. To see newer rows, call `refresh`.

    Examples:
        >>> print(reldl.connect({"orders": pl.DataFrame({"id": [1, 2], "amount": [9.5, 20.0]})}))
        Database the dict of frames
          orders: 2 columns
    """

    def graph(self) -> "DatabaseGraph":
        """The heterogeneous graph, with rows as nodes and foreign keys as edges.

        Returns:
            A `DatabaseGraph`, which exports to PyG.

        Examples:
            >>> "orders" in db.graph().to_pyg().node_types
            True
        """
        from reldl.features.pyg.export import DatabaseGraph

        return DatabaseGraph(self)

    def audit(self, task: "Task | str | None" = None) -> pl.DataFrame:
        """Which columns a model would use, and why.

        Args:
            task: A task, or the name of a column to predict. With one, columns that give its labels away are
                found too.

        Returns:
            A row for each column: whether it is `used`, whether that is only `assumed` safe, and the `reason`.

        Examples:
            >>> db.audit(task).columns
            ['table', 'column', 'used', 'assumed', 'reason']
        """
        from reldl.task.audit import audit_frame

        return audit_frame(self, None if task is None else task_on(self, task))

    def homophily(self, task: "Task | str") -> pl.DataFrame:
        """Which columns of the entity would make good edges: those whose equal or close rows have like labels.

        Only training labels are used.

        Returns:
            A row for each `column`, the most promising first. `homophily` is 0 for chance and 1 if the labels
            always agree. `edges` says how to declare such edges, and `linked` is the share of rows that would
            have any.

        Examples:
            >>> sorted(db.homophily(task)["column"])
            ['age', 'region']
        """
        from reldl.features.homophily import homophily

        spec = task_on(self, task)
        return homophily(spec.snapshot(self), spec)

    def show(
        self, task: "Task | str | None" = None, key: object = None, at: "Moment | None" = None
    ) -> "View":
        """A view of the schema, of a task's labels, or of the rows behind one label.

        Args:
            task: A task, or the name of a column to predict. Without one, the schema is shown.
            key: An entity's key, to show the rows behind its label.
            at: The cutoff of that label. By default it is the latest.

        Returns:
            A `View`, which a notebook draws and `print` gives as text.

        Examples:
            >>> "order_items" in str(db.show())
            True
        """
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
