"""A CSV file as people save it. DuckDB splits it into text, and `grid` gives each column its type."""

import csv
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl

from reldl_connectors.connector import MARKER
from reldl_connectors.engines.files.grid import SAMPLE_ROWS, Grid, records
from reldl_connectors.engines.files.layout import Header, find_header, split_lines
from reldl_connectors.engines.files.margins import refuse_margins
from reldl_connectors.engines.files.text import CUT_OFF, decoded, lines_of, open_text
from reldl_connectors.errors import ConnectorError

_SAMPLE_BYTES = 2**19
_SAMPLED_FILES = 8
_ENOUGH_ROWS = 20
"""Above the last row, for it to stand out if it is unlike them all."""
_LAST_ROW = "the last row that reldl adds"
_QUOTING = "Put text that holds the separator in double quotes, and double the quotes inside it."


def marker_path(path: Path) -> Path:
    """CSV has no room for a marker, so it lies beside the file."""
    path = path.resolve()
    return path.with_name(f".{path.name}.reldl")


def marker_text(path: Path) -> bytes:
    """Holds the header, so that a marker left behind does not claim another table of the same name."""
    with path.open("rb") as file:
        return f"{MARKER}\n".encode() + file.readline().rstrip()


def holds_scores(path: Path) -> bool:
    marker = marker_path(path)
    return marker.exists() and marker.read_bytes() == marker_text(path)


def first_lines(path: Path, encoding: str | None) -> list[str]:
    with open_text(path, encoding) as text:
        return list(islice(lines_of(text), SAMPLE_ROWS))


def columns(path: Path, encoding: str | None) -> list[str]:
    """There are none in an empty file."""
    _, rows = split_lines(first_lines(path, encoding))
    return list(filter(None, find_header(rows, str(path)).names)) if rows else []


def estimate_rows(paths: list[Path], encoding: str | None) -> int:
    """Of all the files together, from the start of a few."""
    step = -(-len(paths) // _SAMPLED_FILES)
    sampled = sorted(paths, key=_size, reverse=True)[::step]
    rows = sum(_estimate_one(path, encoding) for path in sampled)
    return round(rows * sum(map(_size, paths)) / max(sum(map(_size, sampled)), 1))


def read(path: Path, encoding: str | None) -> Grid:
    separator, rows = split_lines(first_lines(path, encoding))
    header = find_header(rows, str(path))
    with TemporaryDirectory() as folder:
        body = Path(folder, "body.csv")
        has_line_end = _copy_body(path, encoding, header, body)
        fields = _split(body, separator, header, path)
    cells = records(fields, header.names)
    refuse_margins(cells, str(path))
    if not has_line_end and (sign := _sign_of_cut(fields)):
        raise ConnectorError(
            f"{path} seems cut off: its last row has no line end, and {sign}. {CUT_OFF} "
            "If the row is whole, end it with a line break."
        )
    return Grid(cells, cells.head(SAMPLE_ROWS), separator)


def _size(path: Path) -> int:
    return path.stat().st_size


def _estimate_one(path: Path, encoding: str | None) -> float:
    separator, _ = split_lines(first_lines(path, encoding))
    with path.open("rb") as stored, decoded(stored, path, encoding) as text:
        rows = 0
        with suppress(csv.Error):  # A field too long for this module.
            for _row in filter(None, csv.reader(text, delimiter=separator)):
                rows += 1
                if rows % 100 == 0 and _SAMPLE_BYTES <= stored.tell() < _size(path):
                    break
        return max(rows - 1, 0) * _size(path) / max(stored.tell(), 1)


def _copy_body(path: Path, encoding: str | None, header: Header, body: Path) -> bool:
    """Write the rows as DuckDB's strict mode wants them: in UTF-8, with one kind of line end.

    Returns whether the last row had a line end.
    """
    last = "\n"
    with open_text(path, encoding) as source, body.open("w", encoding="utf-8", newline="\n") as target:
        target.writelines("\n" for _ in islice(source, header.line))
        while block := source.read(2**20):
            target.write(block)
            last = block.rstrip(" ")[-1:] or last
        target.write(f"\n{_LAST_ROW}\n")
    return last == "\n"


def _split(body: Path, separator: str, header: Header, path: Path) -> pl.DataFrame:
    """Each row's fields as text. Only those that a short row lacks are null."""
    query = """FROM read_csv($path, columns = $columns, sep = $separator, quote = '"', escape = '"',
        header = false, auto_detect = false, null_padding = true, parallel = false, new_line = '\\n',
        max_line_size = 16_000_000, nullstr = $no_value)"""
    options = {
        "path": str(body),
        "columns": {f"c{index}": "VARCHAR" for index in range(len(header.names))},
        "separator": separator,
        "no_value": "\x1a\x1a",
    }
    try:
        with duckdb.connect() as engine:
            fields: pl.DataFrame = engine.sql(query, params=options).pl()
    except duckdb.InvalidInputException as error:
        raise ConnectorError(_broken_row(str(error), path)) from None
    # DuckDB drops all that follows an open quote without a word, and this row with it.
    if fields.is_empty() or fields[-1, 0] != _LAST_ROW:
        raise ConnectorError(
            f"Near record {fields.height}, {path} is cut off or has a quote that is not closed. {_QUOTING}"
        )
    return fields[:-1]


def _sign_of_cut(fields: pl.DataFrame) -> str | None:
    """What shows that the last row is unfinished. A row that is like those above it shows nothing."""
    is_filled = pl.any_horizontal(pl.all().str.strip_chars() != "")
    if fields[-1:].filter(is_filled).is_empty():
        return None
    *_, last_column = fields.iter_columns()
    widths = fields.filter(is_filled).select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    width = widths[-1]
    widths_above = widths[:-1]
    # Some programs leave out the empty fields at the end of any row.
    is_regular = widths_above.n_unique() == 1 or len(widths_above) >= _ENOUGH_ROWS
    if (widths_above.is_empty() or is_regular) and width < fields.width and (widths_above > width).all():
        return f"only {width} of {fields.width} fields"
    value = last_column[-1]
    above = last_column[:-1].filter(last_column[:-1] != "")
    if value == "" and len(above) == len(widths_above) >= _ENOUGH_ROWS:
        return "is the only one whose last field is empty"
    if value and _is_cut_short(value, above):
        return f"ends in {value!r}, which is only the start of a value like those above it"
    return None


def _is_cut_short(value: str, above: pl.Series) -> bool:
    """A number or a name may have any length, but a date or one of a few words may not."""
    if len(above) > 1 and above.str.contains(r"^\d{4}-\d\d-\d\d").all():
        return value[0].isdigit() and (above.str.len_chars().clip(upper_bound=19) > len(value)).all()
    words = above.unique()
    is_category = len(above) >= _ENOUGH_ROWS and len(words) * 5 <= len(above) and value[0].isalpha()
    return is_category and value not in words and words.str.starts_with(value).any()


def _broken_row(report: str, path: Path) -> str:
    row = re.search(r"Line: (\d+)", report)
    counts = re.search(r"Columns: (\d+) Found: (\d+)", report)
    problem = f"more fields than the header's {counts[1]}" if counts else "a quote that is not closed"
    if not row or not (counts or "quote" in report):
        return f"Cannot read {path}: {report.splitlines()[0]}"
    return f"Row {row[1]} of {path} has {problem}. {_QUOTING}"
