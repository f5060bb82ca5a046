"""Task SQL, run where it can read the snapshot and nothing else."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import duckdb
import polars as pl

from reldl.data.snapshot.array_cache import duckdb_room
from reldl.data.snapshot.delimited import as_written
from reldl.data.snapshot.selection import ColumnNames
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.loading import Arrivals, load, show_before
from reldl.task.labels.spelling import meant_by, renamed_apart
from reldl.task.labels.syntax import SEALED, objects, parse
from reldl.task.labels.time_forms import Form, in_form, possible_forms
from reldl.utils.errors import Error, unknown
from reldl.utils.times import NEVER, to_datetime

_OF_TYPES = (duckdb.BinderException, duckdb.ConversionException)
_MANY_RUNS = 8
_FEW_CELLS = 2**20


class Runner(Protocol):
    def __call__(self, cutoff: int, until: int, before: int = NEVER) -> pl.DataFrame:
        """The result for one window, from what had arrived strictly `before` an instant."""


class Query:
    """One SELECT statement in DuckDB's dialect, whose only parameters are `$cutoff` and `$until`.

    Attributes:
        parameters: Which of the two it takes.
        columns: The columns that it may read, in any table, as its parse tree tells.
    """

    def __init__(self, sql: str) -> None:
        if not isinstance(sql, str):
            raise Error(f"Expected SQL as text, not a {type(sql).__name__}. For a file, use Task.from_file.")
        self.sql = sql
        with duckdb.connect(config=SEALED) as connection:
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
        for name in sorted(self.parameters - {"cutoff", "until"}):
            raise unknown("parameter", f"${name}", ["$cutoff", "$until"], "the task's SQL")
        self._tree = list(objects(parse(sql)))
        self._named = _named_columns(self._tree)
        self.columns = ColumnNames.of(
            self._named | _qualifying_columns(self._tree), everything=self._takes_unnamed_columns()
        )

    def tables(self, known: Mapping[str, object]) -> list[str]:
        """Which of the `known` tables the query reads."""
        allowed = set(map(str.lower, known))
        for node in self._tree:
            allowed.update(step["key"].lower() for step in node.get("cte_map", {}).get("map", []))
        written = set()
        for node in self._tree:
            if node.get("type") == "BASE_TABLE":
                name = ".".join(filter(None, (node["schema_name"], node["table_name"]))).removeprefix("main.")
                if name.lower() not in allowed:
                    raise unknown("table", name, known, "the task's SQL")
                written.add(name)
        return sorted(meant_by(written, known, "tables"))

    def names(self, column: str) -> bool:
        """Whether the query refers to a column by this name."""
        return column.lower() in map(str.lower, self._named)

    def may_read(self, column: str) -> bool:
        """Whether the query names the column, or takes columns without naming them."""
        return column in self.columns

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
        typed = {**snapshot.frames, **(changed or {})}
        typed = {name: self._needed(typed[name]) for name in self.tables(typed)}
        typed = {name: as_written(snapshot.schema[name], frame) for name, frame in typed.items()}
        forms = self._forms(snapshot, typed)
        failures: dict[Form, Exception] = {}

        def opened(form: Form) -> duckdb.DuckDBPyConnection:
            stack.close()
            frames = in_form(snapshot, typed, form)
            return stack.enter_context(self._loaded(snapshot, frames, arrivals, runs))

        connection: duckdb.DuckDBPyConnection

        def run(cutoff: int, until: int, before: int = NEVER) -> pl.DataFrame:
            nonlocal connection
            while True:
                try:
                    if arrivals:
                        show_before(connection, before)
                    result = self._result(connection, cutoff, until)
                except (duckdb.Error, pl.exceptions.PolarsError) as error:
                    # Some comparisons bind in any form, and fail only on the first row that they meet.
                    failures[forms[0]] = error
                    if len(forms) == 1 or not isinstance(error, _OF_TYPES):
                        raise _failed(failures) from None
                    forms.pop(0)
                    connection = opened(forms[0])
                else:
                    return result

        with ExitStack() as stack:
            connection = opened(forms[0])
            yield run

    def _forms(self, snapshot: Snapshot, frames: Mapping[str, pl.DataFrame]) -> list[Form]:
        """The forms of its time columns in which the SQL binds, the preferred first."""
        forms = possible_forms(snapshot, frames, self.names)
        if len(forms) == 1:
            return forms
        empty = {name: frame.clear() for name, frame in frames.items()}
        failures: dict[Form, Exception] = {}
        for position, form in enumerate(forms):
            with self._loaded(snapshot, in_form(snapshot, empty, form), None, runs=1) as connection:
                try:
                    self._result(connection, 0, 0)
                except (duckdb.Error, Error) as error:
                    failures[form] = error
                else:
                    return forms[position:]
        raise _failed(failures)

    @contextmanager
    def _loaded(
        self,
        snapshot: Snapshot,
        frames: Mapping[str, pl.DataFrame],
        arrivals: Callable[[str], Arrivals] | None,
        runs: int,
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        with (
            snapshot.array_cache.duckdb_settings() as spill,
            duckdb.connect(config=SEALED | spill) as connection,
        ):
            for name, frame in frames.items():
                renames = renamed_apart(self._named, frame.columns, name)
                frame = frame.rename(renames)
                arrived = arrivals(name).renamed(renames) if arrivals else None
                times = [column.name for column in frame if _is_time(column) and column.name in self.columns]
                order = times[0] if times and runs >= _MANY_RUNS else None
                with duckdb_room():
                    load(connection, name, frame, arrived, order)
            # A read-only transaction also stops the writes that a SELECT can hide in a WITH.
            connection.sql("SET TimeZone = 'UTC'; SET lock_configuration = true; BEGIN READ ONLY")
            yield connection

    def _result(self, connection: duckdb.DuckDBPyConnection, cutoff: int, until: int) -> pl.DataFrame:
        window = {"cutoff": to_datetime(cutoff), "until": to_datetime(until)}
        with duckdb_room():
            result = connection.sql(self.sql, params={name: window[name] for name in self.parameters})
            if "INTERVAL" in map(str, result.types):
                raise Error(
                    "The task's SQL returns an INTERVAL. Make it a number, such as epoch(...) / 86400."
                )
            return pl.DataFrame(result.pl())

    def _needed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A small table keeps all its columns, from which DuckDB suggests the one that a typo meant."""
        if frame.height * frame.width < _FEW_CELLS:
            return frame
        return frame[[name for name in frame.columns if name in self.columns] or frame.columns[:1]]

    def _takes_unnamed_columns(self) -> bool:
        """Whether it reads columns by `*`, by position, by a natural join, or as a whole row."""
        for node in self._tree:
            if (
                node.get("type") in ("STAR", "POSITIONAL_REFERENCE", "PIVOT")
                or node.get("ref_type") == "NATURAL"
            ):
                return True
            if node.get("function_name") in ("query", "query_table"):
                return True
            if node.get("type") == "BASE_TABLE":
                is_read_whole = self.names(node["alias"] or node["table_name"])
                if is_read_whole or node["column_name_alias"]:
                    return True
        return False


def _failed(failures: Mapping[Form, Exception]) -> Error:
    """What DuckDB said of the SQL, for the first two forms of which it said different things."""
    forms: dict[str, Form] = {}
    for form, error in failures.items():
        forms.setdefault(str(error), form)
    said = list(forms)[:2]
    if len(said) > 1:
        said = [f"With {_described(forms[message])}: {message}" for message in said]
    return Error("\n".join(["The task's SQL failed. Correct it as DuckDB says:", *said]))


def _described(form: Form) -> str:
    return f"{', '.join(sorted(form))} as stored" if form else "all times as dates and timestamps"


def _is_time(column: pl.Series) -> bool:
    return column.dtype in (pl.Date, pl.Datetime)


def _named_columns(tree: list[dict[str, Any]]) -> set[str]:
    """The last part of each reference to a column, and the columns of `USING`, as they are spelt."""
    names = {node["column_names"][-1] for node in tree if node.get("type") == "COLUMN_REF"}
    return names | {name for node in tree for name in node.get("using_columns", ())}


def _qualifying_columns(tree: list[dict[str, Any]]) -> set[str]:
    """The columns that stand before a dot, as in `address.city` or `name.lower()`."""
    relations = set()
    for node in tree:
        if "sample" in node and "alias" in node:  # Only what stands in a FROM clause has both.
            relations.add((node["alias"] or node.get("table_name", "")).lower())
    names = set()
    for node in tree:
        if node.get("type") == "COLUMN_REF":
            qualifiers = node["column_names"][:-1]
        elif node.get("type") == "FUNCTION":
            # The parser takes what a method is called on for the function's catalog and schema.
            qualifiers = [name for name in (node.get("catalog"), node.get("schema")) if name]
        else:
            continue
        if qualifiers and qualifiers[0].lower() in {*relations, "main"}:
            qualifiers = qualifiers[1:]
        names.update(qualifiers)
    return names
