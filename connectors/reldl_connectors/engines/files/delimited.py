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
from reldl_connectors.engines.files.cells import are_numbers, typed
from reldl_connectors.engines.files.layout import Layout, find_layout
from reldl_connectors.errors import ConnectorError
from reldl_connectors.source import Selection

_SAMPLE_LINES = 200
_NULLS = ["", "NULL", r"\N"]
_HOLDS_ANYTHING = pl.any_horizontal(pl.all().is_not_null())
_LAST_ROW = "the last row that reldl adds"
_QUOTING = "Put text that holds the separator in double quotes, and double the quotes inside it."
_TOTAL = r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal)\b.{0,12}"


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


def describe(name: str, path: Path) -> Table:
    return Table(name, dict.fromkeys(filter(None, _layout(path).names), ""))


def fetch(path: Path, selection: Selection) -> Iterator[pa.RecordBatch]:
    layout = _layout(path)
    text = _split(path, layout)
    _refuse_other_rows(text, path)
    columns = []
    for name in selection.columns:
        # Where commas part the fields, 1.234 is a fraction unless other numbers show otherwise.
        is_plain = layout.separator != ";" and not text[name].str.contains(",", literal=True).any()
        columns.append(typed(text[name], path, layout.decimal or ("." if is_plain else None)))
    yield pa.record_batch(columns, names=selection.columns)


@contextmanager
def _open(path: Path) -> Iterator[TextIO]:
    try:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise ConnectorError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _layout(path: Path) -> Layout:
    with _open(path) as file:
        return find_layout(list(islice(file, _SAMPLE_LINES)), path)


def _split(path: Path, layout: Layout) -> pl.DataFrame:
    """The named columns as trimmed text, without the empty rows."""
    fields = [f"c{i}" for i in range(len(layout.names))]
    with TemporaryDirectory() as folder, duckdb.connect() as engine:
        # DuckDB's strict mode, which alone reports broken rows, wants one kind of line end.
        body = Path(folder, "body.csv")
        with _open(path) as source, body.open("w", encoding="utf-8", newline="\n") as target:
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
        records = text.filter(_HOLDS_ANYTHING).height
        raise ConnectorError(f"After {records} records, {path} has a quote that is not closed. {_QUOTING}")
    cells = text[:-1].select(pl.all().str.strip_chars().str.normalize("NFC").replace(_NULLS, None))
    columns = [cells[field].alias(name) for field, name in zip(fields, layout.names, strict=True) if name]
    named = pl.DataFrame(columns)
    return named.filter(_HOLDS_ANYTHING)


def _broken_row(report: str, path: Path) -> str:
    row = re.search(r"Line: (\d+)", report)
    counts = re.search(r"Columns: (\d+) Found: (\d+)", report)
    problem = f"more fields than the header's {counts[1]}" if counts else "a quote that is not closed"
    if not row or not (counts or "quote" in report):
        return f"Cannot read {path}: {report.splitlines()[0]}"
    return f"Row {row[1]} of {path} has {problem}. {_QUOTING}"


def _refuse_other_rows(text: pl.DataFrame, path: Path) -> None:
    """Units under the header and totals at the foot would pass for data, and turn numbers into text."""
    if text.height < 3:
        return
    top = [x.drop_nulls() for x in text.head(_SAMPLE_LINES) if x[0] is not None]
    above_numbers = [x[0] for x in top if len(x) > 2 and are_numbers(x[1:]).all()]
    if len(above_numbers) > 1 and not any(
        re.search(r"^[-+.(]?\W?\d|^(?i:n/?a|nan)$", x) for x in above_numbers
    ):
        raise ConnectorError(
            f"The row under the header of {path} has {above_numbers[0]!r} above numbers, like a row of units "
            "or a second header. Delete it."
        )
    label = next(x for x in text if x[-1] is not None)
    has_new_gap = any(x[-1] is None and x.null_count() == 1 for x in text)
    if re.fullmatch(_TOTAL, label[-1]) and (has_new_gap or are_numbers(label[:-1]).all()):
        raise ConnectorError(f"The last row of {path} is a total ({label[-1]!r}), not a record. Delete it.")
