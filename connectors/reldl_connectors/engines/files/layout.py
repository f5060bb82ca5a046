"""Where the table is in a CSV file or a sheet: its separator, its header, and what lies above."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from reldl_connectors.errors import ConnectorError

_SEPARATORS = ",;\t|"
_INDEX = "index"
"""The name of a first column that has none and holds keys or times, as pandas and R write them."""
Rows = dict[int, list[str]]
"""The rows that hold anything, by the number of the line on which each ends."""


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    """One for each field; empty for padding and for row numbers."""


def split_lines(lines: list[str]) -> tuple[str, Rows]:
    """The separator that a file's first lines use, and their fields."""
    readings = {separator: _rows(lines, separator) for separator in _SEPARATORS}
    separator = max(readings, key=lambda separator: _regularity(readings[separator]))
    return separator, readings[separator]


def find_header(rows: Rows, place: str) -> Header:
    """The row that names the columns, among the first rows of a file or a sheet."""
    width = _usual_width(rows)
    used = {i for row in rows.values() for i, cell in enumerate(row[:width]) if cell}
    line = next((line for line, row in rows.items() if not _is_title(row, len(used))), min(rows))
    names = [name.strip() for name in rows[line]]
    names += [""] * (width - len(names))
    _check_header(names, used, f"Line {line} of {place} should name the columns, but")
    if (
        not names[0]
        and _INDEX not in names
        and _are_labels([row[0] for at, row in rows.items() if at > line])
    ):
        names[0] = _INDEX
    return Header(line, names)


def is_plainly_a_table(lines: list[str], *, fewest_records: int) -> bool:
    """Whether the first lines of a file that might be prose, code or a log are a header and its records."""
    separator, rows = split_lines(lines)
    if _usual_width(rows) < 2:
        return False
    try:
        header = find_header(rows, "")
    except ConnectorError:
        return False
    widths = [len(row) for line, row in rows.items() if line > header.line]
    titles = len(rows) - len(widths) - 1
    is_sentence = separator in ",;" and f"{separator} " in lines[header.line - 1] and len(widths) < 10
    # The last record may be cut off, which is for the reader to say.
    is_regular = all(width == len(header.names) for width in widths[:-1] or widths)
    return is_regular and len(widths) >= max(fewest_records, 2 * titles) and not is_sentence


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


def _are_labels(cells: list[str]) -> bool:
    """Whether they are neither padding nor row numbers."""
    return all(cells) and not all(map(str.isdigit, cells))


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
