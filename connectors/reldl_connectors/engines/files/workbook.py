"""A workbook's sheets. Their cells are spelt as text, so that the rules for CSV apply to them too."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from reldl_connectors.engines.files.cells import decimal_mark
from reldl_connectors.engines.files.grid import SAMPLE_ROWS, Grid, records
from reldl_connectors.engines.files.layout import Header, find_header
from reldl_connectors.engines.files.margins import refuse_margins
from reldl_connectors.errors import ConnectorError, cause

_LARGEST_EXACT_FLOAT = 2**53


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: tuple[str, ...] = ()
    """There are none in an empty sheet, a chart, or a sheet with a `problem`."""
    rows: int = 0
    is_hidden: bool = False
    is_notes: bool = False
    problem: str | None = None

    @property
    def why_unread(self) -> str | None:
        if self.is_hidden:
            return "a hidden sheet"
        return "a sheet of notes" if self.is_notes else self.problem


def sheets(path: Path) -> list[Sheet]:
    surveyed = []
    with _open(path) as book:
        for sheet in book.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet:
                is_hidden = sheet.visible != SheetVisibleEnum.Visible
                surveyed.append(_survey(_load(book, sheet.name), is_hidden, path))
            else:
                surveyed.append(Sheet(sheet.name))
    return surveyed


def tables_among(sheets: list[Sheet]) -> list[Sheet]:
    """The sheets that are read unless others are named."""
    shown = [sheet for sheet in sheets if not sheet.is_hidden]
    readable = [sheet for sheet in shown if sheet.columns]
    tables = [sheet for sheet in readable if not sheet.is_notes]
    return tables or [sheet for sheet in shown if sheet.problem] or readable


def read(path: Path, name: str) -> Grid:
    place = _place(name, path)
    with _open(path) as book:
        sheet = _load(book, name)
        header = _header(sheet, place)
        body = sheet.to_python()[header.line - _first_line(sheet) + 1 :]
    columns = [[row[index] for row in body] for index in range(len(header.names))]
    # Numbers are spelt as those that were typed as text are, so that one reading suits both.
    typed_as_text = [[cell for cell in column[:SAMPLE_ROWS] if isinstance(cell, str)] for column in columns]
    mark = decimal_mark(typed_as_text) or "."
    fields = []
    times = set()
    for index, (column_name, column) in enumerate(zip(header.names, columns, strict=True)):
        kinds = set(map(type, column))
        if time in kinds and kinds & {date, datetime}:
            column = _without_bare_times(column, f"column {column_name!r} of {place}")
        spelt = [_spell(cell, mark) for cell in column]
        if index and not column_name and any(spelt):
            raise ConnectorError(f"Column {index + 1} of {place} has values and no name. Name it.")
        fields.append(pl.Series(f"c{index}", spelt, dtype=pl.String))
        if all(isinstance(cell, date) or cell == "" for cell in column):
            times.add(column_name)
    cells = records(pl.DataFrame(fields), header.names)
    refuse_margins(cells, place)
    return Grid(cells, cells.head(SAMPLE_ROWS), ";" if mark == "," else ",", frozenset(times))


@contextmanager
def _open(path: Path) -> Iterator[CalamineWorkbook]:
    try:
        # From a file, the format is told by the content and not by the name.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            yield book
    except CalamineError as error:
        raise ConnectorError(
            f"{path} is empty, cut off, locked by a password or no workbook ({cause(error)}). Save it again."
        ) from None


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _survey(sheet: CalamineSheet, is_hidden: bool, path: Path) -> Sheet:
    sample = [_spell(cell).strip() for row in sheet.to_python(nrows=SAMPLE_ROWS) for cell in row]
    if not any(sample):
        return Sheet(sheet.name)
    try:
        header = _header(sheet, _place(sheet.name, path))
    except ConnectorError as error:
        return Sheet(sheet.name, is_hidden=is_hidden, problem=str(error))
    columns = tuple(filter(None, header.names))
    rows = _first_line(sheet) + sheet.height - 1 - header.line
    # A lone column of real data, such as a list of keys, has a short name and short values.
    has_sentence = any(len(cell.split()) > 3 for cell in sample)
    is_notes = len(columns) == 1 and (not rows or has_sentence or len(columns[0].split()) > 2)
    return Sheet(sheet.name, columns, rows, is_hidden, is_notes)


def _header(sheet: CalamineSheet, place: str) -> Header:
    rows = {}
    for line, row in enumerate(sheet.to_python(nrows=SAMPLE_ROWS), start=_first_line(sheet)):
        cells = [_spell(cell).strip() for cell in row]
        if any(cells):
            rows[line] = cells
    return find_header(rows, place)


def _without_bare_times(dates: list[Any], place: str) -> list[Any]:
    """A workbook counts days from 1900, and of an earlier date only the time of day can be read."""
    lost = sum(isinstance(cell, time) for cell in dates)
    warnings.warn(
        f"In {place}, {lost} of the dates have no day or are before 1900, and are read as missing. "
        "To keep them, store the column as text.",
        stacklevel=2,
    )
    return ["" if isinstance(cell, time) else cell for cell in dates]


def _first_line(sheet: CalamineSheet) -> int:
    """Empty rows above the first cell are not returned, but messages count them as the sheet does."""
    return sheet.start[0] + 1 if sheet.start else 1


def _place(sheet: str, path: Path) -> str:
    return f"sheet {sheet!r} of {path}"


def _spell(cell: Any, mark: str = ".") -> str:
    """An empty cell and an error, such as #DIV/0!, both arrive as empty text."""
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) <= _LARGEST_EXACT_FLOAT
        return str(int(cell)) if is_whole else repr(cell).replace(".", mark)
    return str(cell)
