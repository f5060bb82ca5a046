"""Task SQL, run where it can read the snapshot and nothing else."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import duckdb
import polars as pl

from reldl.data.snapshot.array_cache import duckdb_room
from reldl.data.snapshot.selection import may_read
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.loading import Arrivals, load, show_before
from reldl.task.labels.spelling import meant_by, renamed_apart
from reldl.utils.errors import Error, unknown
from reldl.utils.times import NEVER, to_datetime

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_MANY_RUNS = 8
_FEW_CELLS = 2**20


class Runner(Protocol):
    def __call__(self, cutoff: int, until: int, before: int = NEVER) -> pl.DataFrame:
        """The result for one window, from what had arrived strictly `before` an instant."""


class Query:
    """One SELECT statement in DuckDB's dialect, whose only parameters are `$cutoff` and `$until`."""

    def __init__(self, sql: str) -> None:
        if not isinstance(sql, str):
            raise Error(f"Expected SQL as text, not a {type(sql).__name__}. For a file, use Task.from_file.")
        self.sql = sql
        with duckdb.connect(config=_SEALED) as connection:
            try:
                statements = connection.extract_statements(sql)
            except duckdb.Error as error:
                raise Error(
                    f"The task's SQL does not parse. Write it in DuckDB's dialect.\n{error}"
                ) from None
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise Error(
                    "The task's SQL must be exactly one SELECT statement. Use WITH for earlier steps."
                )
            self.parameters = set(statements[0].named_parameters)
            (tree,) = connection.sql("SELECT json_serialize_sql(?)", params=[sql]).fetchall()[0]
        for name in sorted(self.parameters - {"cutoff", "until"}):
            raise unknown("parameter", f"${name}", ["$cutoff", "$until"], "the task's SQL")
        self._tree = list(_objects(json.loads(tree)))
        self._columns = {node["column_names"][-1] for node in self._tree if node.get("type") == "COLUMN_REF"}
        self._columns |= {name for node in self._tree for name in node.get("using_columns", ())}

    def tables(self, known: Mapping[str, object]) -> list[str]:
        """Which of the `known` tables the query reads."""
        steps = {
            step["key"].lower() for node in self._tree for step in node.get("cte_map", {}).get("map", [])
        }
        written = set()
        for node in self._tree:
            if node.get("type") == "BASE_TABLE":
                name = ".".join(filter(None, (node["schema_name"], node["table_name"]))).removeprefix("main.")
                if name.lower() not in {*steps, *map(str.lower, known)}:
                    raise unknown("table", name, known, "the task's SQL")
                written.add(name)
        return sorted(meant_by(written, known, "tables"))

    def names(self, column: str) -> bool:
        return column.lower() in map(str.lower, self._columns)

    def may_read(self, column: str) -> bool:
        """Whether the query names the column, or takes columns without naming them."""
        tables = [node for node in self._tree if node.get("type") == "BASE_TABLE"]
        whole_rows = any(self.names(x["alias"] or x["table_name"]) or x["column_name_alias"] for x in tables)
        unnamed = any(
            node.get("type") in ("STAR", "POSITIONAL_REFERENCE", "PIVOT") or node.get("ref_type") == "NATURAL"
            for node in self._tree
        )
        return self.names(column) or whole_rows or unnamed

    @contextmanager
    def on(
        self,
        snapshot: Snapshot,
        arrivals: Callable[[str], Arrivals] | None = None,
        runs: int = 1,
        changed: Mapping[str, pl.DataFrame] | None = None,
    ) -> Iterator[Runner]:
        """Load the tables that the query reads, some perhaps `changed`, and give a function that runs it.

        Given each table's `arrivals`, that function can also run it on the tables as they stood earlier.
        For many `runs`, large tables are sorted by time, so that each run skips the rows outside its window.
        """

        def run(cutoff: int, until: int, before: int = NEVER) -> pl.DataFrame:
            window = {"cutoff": to_datetime(cutoff), "until": to_datetime(until)}
            try:
                if arrivals:
                    show_before(connection, before)
                with duckdb_room():
                    result = connection.sql(self.sql, params={x: window[x] for x in self.parameters})
                    if "INTERVAL" in map(str, result.types):
                        raise Error(
                            "The task's SQL returns an INTERVAL. Make it a number, such as epoch(...) / 86400."
                        )
                    return pl.DataFrame(result.pl())
            except (duckdb.Error, pl.exceptions.PolarsError) as error:
                raise Error(f"The task's SQL failed. Correct it as DuckDB says:\n{error}") from None

        frames = {**snapshot.frames, **(changed or {})}
        with (
            snapshot.array_cache.duckdb_settings() as spill,
            duckdb.connect(config=_SEALED | spill) as connection,
        ):
            for name in self.tables(frames):
                frame = self._needed(frames[name])
                renames = renamed_apart(self._columns, frame.columns, name)
                frame = frame.rename(renames)
                arrived = arrivals(name).renamed(renames) if arrivals else None
                times = [x.name for x in frame if x.dtype in (pl.Date, pl.Datetime) and self.may_read(x.name)]
                order = times[0] if times and runs >= _MANY_RUNS else None
                with duckdb_room():
                    load(connection, name, frame, arrived, order)
            # A read-only transaction also stops the writes that a SELECT can hide in a WITH.
            connection.sql("SET TimeZone = 'UTC'; SET lock_configuration = true; BEGIN READ ONLY")
            yield run

    def _needed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A small table keeps all its columns, from which DuckDB suggests the one that a typo meant."""
        if frame.height * frame.width < _FEW_CELLS:
            return frame
        return frame[
            [x for x in frame.columns if self.may_read(x) or may_read(self.sql, x)] or frame.columns[:1]
        ]


def _objects(tree: object) -> Iterator[dict[str, Any]]:
    """Every object in a JSON tree."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _objects(branch)
