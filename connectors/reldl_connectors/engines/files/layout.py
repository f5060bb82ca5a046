"""Where the table is in a CSV file: its separator, its header, and what lies above."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from reldl_connectors.engines.files.cells import decimal_mark
from reldl_connectors.errors import ConnectorError

_SEPARATORS = ",;\t|"
Rows = dict[int, list[str]]
"""The rows that hold anything, by the number of the line on which each ends."""


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: int
    names: list[str]
    """One for each field of the header; empty for padding and for row numbers."""
    decimal: str | None
    """The decimal mark, where the first rows leave no doubt."""


def find_layout(lines: list[str], path: Path) -> Layout:
    """Read the layout off a file's first lines."""
    readings = {separator: _rows(lines, separator) for separator in _SEPARATORS}
    separator = max(readings, key=lambda separator: _regularity(readings[separator]))
    rows = readings[separator]
    if not rows:
        raise ConnectorError(f"{path} is empty. Export it again, or leave it out with tables=.")
    width = _usual_width(rows)
    used = {i for row in rows.values() for i, cell in enumerate(row[:width]) if cell}
    line = next((line for line, row in rows.items() if not _is_title(row, len(used))), min(rows))
    names = [name.strip() for name in rows[line]]
    names += [""] * (width - len(names))
    _check_header(names, used, f"Line {line} of {path} should name the columns, but")
    body = [row for number, row in rows.items() if number > line]
    mark = decimal_mark([[row[i] for row in body if i < len(row)] for i in sorted(used)])
    return Layout(separator, line, names, mark)


def _rows(lines: list[str], separator: str) -> Rows:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows[reader.line_num] = [cell.strip() for cell in row]
    except csv.Error:
        pass  # A field too long for this module; the rows before it are sample enough.
    return rows


def _usual_width(rows: Rows) -> int:
    widths = Counter(map(len, rows.values()))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(rows: Rows) -> tuple[int, int]:
    """The right separator splits the most rows, and into the most fields."""
    return sum(len(row) > 1 for row in rows.values()) * (_usual_width(rows) > 1), _usual_width(rows)


def _is_title(row: list[str], columns: int) -> bool:
    filled = sum(map(bool, row))
    if not row[0] and filled == columns - 1:  # A header above row numbers, as pandas and R write.
        return False
    return filled <= columns / 2 or len(row) < min(columns, 3)


def _check_header(names: list[str], used: set[int], problem: str) -> None:
    given = list(filter(None, names))
    numbered = given == [str(i) for i in range(len(given))]
    starts_as_data = re.fullmatch(r"[-+\d][\d.,:/ T-]*", given[0]) and not numbered
    if starts_as_data or any(re.fullmatch(r"-?\d+[.,]\d+|\d{4}-\d\d-\d\d[ T].*", name) for name in given):
        raise ConnectorError(f"{problem} it holds values: {', '.join(given[:5])}. Add a header row.")
    if unnamed := [i + 1 for i in sorted(used) if i and not names[i]]:
        raise ConnectorError(
            f"{problem} column {unnamed[0]} has values and no name. "
            "Name it, and keep one header row with nothing above it."
        )
    name, count = Counter(given).most_common(1)[0]
    if count > 1:
        raise ConnectorError(f"{problem} {name!r} appears {count} times. Keep one row of distinct names.")
