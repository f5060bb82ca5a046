"""A CSV file as people save it. DuckDB splits it into text, and `cells` gives each column its type."""

import gzip
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import duckdb
import polars as pl
import pyarrow as pa

from reldl_connectors.catalog import Table
from reldl_connectors.connector import MARKER
from reldl_connectors.engines.files.cells import typed
from reldl_connectors.engines.files.layout import Layout, find_layout
from reldl_connectors.engines.files.margins import refuse_footer, refuse_units_row
from reldl_connectors.errors import ConnectorError
from reldl_connectors.source import Selection

_SAMPLE_LINES = 200
_NULLS = ["", "NULL", r"\N"]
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


def describe(name: str, path: Path, encoding: str | None) -> Table:
    return Table(name, dict.fromkeys(filter(None, _layout(path, encoding).names), ""))


def fetch(path: Path, selection: Selection, encoding: str | None) -> Iterator[pa.RecordBatch]:
    layout = _layout(path, encoding)
    text = _split(path, layout, encoding)
    if text.height > 2:
        refuse_units_row(text, path)
        refuse_footer(text, path)
    columns = []
    for name in selection.columns:
        # Where commas part the fields, 1.234 is a fraction unless other numbers show otherwise.
        is_plain = layout.separator != ";" and not text[name].str.contains(",", literal=True).any()
        columns.append(typed(text[name], path, layout.decimal or ("." if is_plain else None)))
    yield pa.record_batch(columns, names=selection.columns)


@contextmanager
def _open(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise ConnectorError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with encoding=."
        ) from None


def _layout(path: Path, encoding: str | None) -> Layout:
    with _open(path, encoding) as file:
        return find_layout(list(islice(file, _SAMPLE_LINES)), path)


def _split(path: Path, layout: Layout, encoding: str | None) -> pl.DataFrame:
    """The named columns as trimmed text, without the empty rows."""
    fields = [f"c{i}" for i in range(len(layout.names))]
    with TemporaryDirectory() as folder, duckdb.connect() as engine:
        # DuckDB's strict mode, which alone reports broken rows, wants one kind of line end.
        body = Path(folder, "body.csv")
        with _open(path, encoding) as source, body.open("w", encoding="utf-8", newline="\n") as target:
            target.writelines("\n" for _ in islice(source, layout.header_line))
            shutil.copyfileobj(source, target)
            target.write(f"\n{_LAST_ROW}\n")
        query = """FROM read_csv($path, columns = $columns, sep = $separator, quote = '"', escape = '"',
            header = false, auto_detect = false, null_padding = true, parallel = false, new_line = '\\n',
            max_line_size = 16_000_000)"""
        options = {
            "path": str(body),
            "columns": dict.fromkeys(fields, "VARCHAR"),
            "separator": layout.separator,
        }
        try:
            text = engine.sql(query, params=options).pl()
        except duckdb.InvalidInputException as error:
            raise ConnectorError(_broken_row(str(error), path)) from None
    # DuckDB drops all that follows an open quote without a word, and this row with it.
    if text.is_empty() or text[-1, 0] != _LAST_ROW:
        raise ConnectorError(f"Near record {text.height}, {path} has a quote that is not closed. {_QUOTING}")
    cells = text[:-1].select(pl.all().str.strip_chars().str.normalize("NFC").replace(_NULLS, None))
    columns = [cells[field].alias(name) for field, name in zip(fields, layout.names, strict=True) if name]
    named = pl.DataFrame(columns)
    return named.filter(pl.any_horizontal(pl.all().is_not_null()))


def _broken_row(report: str, path: Path) -> str:
    row = re.search(r"Line: (\d+)", report)
    counts = re.search(r"Columns: (\d+) Found: (\d+)", report)
    problem = f"more fields than the header's {counts[1]}" if counts else "a quote that is not closed"
    if not row or not (counts or "quote" in report):
        return f"Cannot read {path}: {report.splitlines()[0]}"
    return f"Row {row[1]} of {path} has {problem}. {_QUOTING}"
