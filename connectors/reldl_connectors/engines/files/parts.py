"""Reading one table from its parts, which may differ in format, columns, types and partitions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import polars as pl
import pyarrow as pa

from reldl_connectors.catalog import Table
from reldl_connectors.engines.files import delimited, json_records, parquet, workbook
from reldl_connectors.engines.files.cells import typed
from reldl_connectors.engines.files.formats import Format
from reldl_connectors.engines.files.grid import Grid, typed_together
from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.stamps import stamp_of

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Part:
    """A file, or one sheet of a workbook."""

    path: Path
    format: Format
    sheet: str = ""
    partitions: dict[str, str | None] = field(default_factory=dict)
    """The values that Hive's `column=value` folders give to all its rows."""


class _Survey(NamedTuple):
    columns: dict[str, str]
    rows: int
    """0 for a CSV file, whose rows are only estimated."""


class _Memo(NamedTuple):
    stamp: str | None
    result: Any


class PartReader:
    """Describes and reads a table that lies in one or more files.

    It remembers the columns of each file until that changes, since some formats are read whole to find them.
    """

    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding
        self._memos: dict[Path, _Memo] = {}

    def sheets(self, path: Path) -> list[workbook.Sheet]:
        return self._memoized(path, lambda: workbook.sheets(path))

    def columns(self, part: Part) -> dict[str, str]:
        """The stored columns with their declared types. An empty file has none."""
        return self._survey(part).columns

    def describe(self, name: str, parts: Sequence[Part], path: Path) -> Table:
        columns = self._all_columns(parts)
        if not columns:
            raise ConnectorError(f"{path} is empty. Export it again, or leave it out with tables=.")
        for column, values in _partitions(parts, path).items():
            columns.setdefault(column, str(values.type).upper())
        rows = sum(self._survey(part).rows for part in parts)
        if uncounted := [part.path for part in parts if part.format == "csv"]:
            with explained(f"Cannot read {path}"):
                rows += delimited.estimate_rows(uncounted, self.encoding)
        return Table(name, columns, rows=rows)

    def fetch(self, parts: Sequence[Part], columns: Sequence[str], path: Path) -> Iterator[pa.RecordBatch]:
        parts = [part for part in parts if self.columns(part)]
        known = self._all_columns(parts)
        partitions = _partitions(parts, path)
        for column in columns:
            if column not in known and column not in partitions:
                raise KeyError(column)
        spellings = [_spellings(columns, self.columns(part), known) for part in parts]
        parquet_files = {
            part.path: own for part, own in zip(parts, spellings, strict=True) if part.format == "parquet"
        }
        times = parquet.common_times(parquet_files)

        # Typed parts are passed on as they come. Parts of text wait, since their types follow from all of them.
        grids = defaultdict(list)
        for index, (part, stored) in enumerate(zip(parts, spellings, strict=True)):
            lacking = [column for column in columns if column not in stored]
            with explained(f"Cannot read {part.path}"):
                if part.format in ("csv", "workbook"):
                    as_text = {column: part.partitions.get(column) for column in lacking}
                    grid = self._grid(part).select(stored, as_text)
                    grids[grid.separator].append(grid)
                    continue
                constants = {
                    column: partitions[column][index] if column in partitions else None for column in lacking
                }
                for rows, arrays in self._batches(part, stored, times):
                    named = {column: arrays[own] for column, own in stored.items()}
                    named |= {column: pa.repeat(value, rows) for column, value in constants.items()}
                    yield pa.record_batch([named[column] for column in columns], names=columns)
        for alike in grids.values():
            yield typed_together(alike, columns, path)

    def _grid(self, part: Part) -> Grid:
        if part.format == "workbook":
            return workbook.read(part.path, part.sheet)
        return delimited.read(part.path, self.encoding)

    def _batches(
        self, part: Part, stored: dict[str, str], times: dict[str, pa.DataType]
    ) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        if part.format == "json":
            return json_records.read(part.path, self.encoding, list(stored.values()))
        own_times = {own: times[column] for column, own in stored.items() if column in times}
        return parquet.read(part.path, list(stored.values()), own_times)

    def _all_columns(self, parts: Sequence[Part]) -> dict[str, str]:
        """Those of all parts, in order of appearance. One whose case changed keeps its first spelling."""
        columns: dict[str, str] = {}
        for part in parts:
            own = self.columns(part)
            known = set(_spellings(list(columns), own, columns).values())
            columns |= {column: declared for column, declared in own.items() if column not in known}
        return columns

    def _survey(self, part: Part) -> _Survey:
        if part.format == "workbook":
            [sheet] = [sheet for sheet in self.sheets(part.path) if sheet.name == part.sheet]
            if sheet.problem:
                raise ConnectorError(sheet.problem)
            return _Survey(dict.fromkeys(sheet.columns, ""), sheet.rows)
        return self._memoized(part.path, lambda: self._survey_file(part))

    def _survey_file(self, part: Part) -> _Survey:
        if part.format == "parquet":
            return _Survey(*parquet.survey(part.path))
        if part.format == "csv":
            return _Survey(dict.fromkeys(delimited.columns(part.path, self.encoding), ""), rows=0)
        keys, rows = json_records.survey(part.path, self.encoding)
        return _Survey(dict.fromkeys(keys, ""), rows)

    def _memoized(self, path: Path, make: Callable[[], _Result]) -> _Result:
        with explained(f"Cannot read {path}"):
            stamp = stamp_of([path])
            if stamp is None or path not in self._memos or self._memos[path].stamp != stamp:
                self._memos[path] = _Memo(stamp, make())
        result: _Result = self._memos[path].result
        return result


def _spellings(wanted: Sequence[str], own: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    """A part's `own` name for each wanted column that it has. `known` are all the table's columns."""
    respelt = {column.casefold(): column for column in own if column not in known}
    spellings = {}
    for column in wanted:
        if column in own:
            spellings[column] = column
        elif column.casefold() in respelt:
            spellings[column] = respelt[column.casefold()]
    return spellings


def _partitions(parts: Sequence[Part], path: Path) -> dict[str, pa.Array]:
    """For each partition column, its value in each part. Arrow's own reader would turn 007 into 7."""
    columns = dict.fromkeys(column for part in parts for column in part.partitions)
    partitions = {}
    for column in columns:
        values = pl.Series(column, [part.partitions.get(column) for part in parts], pl.String)
        partitions[column] = typed(values, path, decimal=".")
    return partitions
