"""Scores in a Parquet or CSV file, which is read, changed and replaced by one job at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout
from polars.selectors import by_name

from reldl_connectors.atomic import Recognizer, has_content, replacing
from reldl_connectors.connector import MARKER
from reldl_connectors.engines.files import delimited, parquet
from reldl_connectors.errors import ConnectorError
from reldl_connectors.scores import Scores
from reldl_connectors.sink import Sink
from reldl_connectors.writers.rules import LOCK_SECONDS, matching_columns, not_ours
from reldl_connectors.writers.spreadsheet import as_cells, escaped, unescaped


class FileSink(Sink):
    """A file is one table, so it needs no name for it."""

    def __init__(self, path: Path, table: str | None, namespace: str | None) -> None:
        self.name = str(path)
        self.path = path


class ParquetSink(FileSink):
    """The mark is in the file's metadata."""

    def write(self, scores: Scores) -> None:
        with _taking_turn(scores, self.path, parquet.holds_scores):
            rows = scores.lazy()
            if has_content(self.path):
                old = pl.scan_parquet(self.path, glob=False)
                matching = matching_columns(scores, old.collect_schema(), self.name)
                rows = rows.select(by_name(*old.collect_schema()))
                rows = pl.concat([_without(old, rows, matching), rows], how="vertical_relaxed")
            with replacing(self.path, parquet.holds_scores) as draft:
                rows.sink_parquet(draft, metadata={MARKER: ""})

    def read(self) -> pl.DataFrame:
        return pl.read_parquet(self.path, glob=False)


class CsvSink(FileSink):
    """The mark is a second file beside it."""

    def write(self, scores: Scores) -> None:
        if self.path.suffix.lower() != ".csv":
            raise ConnectorError(f"Cannot write {self.path}. Name a file that ends in .csv or .parquet.")
        with _taking_turn(scores, self.path, delimited.holds_scores):
            kept = self._rows_to_keep(scores)
            columns = kept.collect_schema().names()
            with replacing(self.path, delimited.holds_scores) as draft:
                kept.rename(dict(zip(columns, escaped(pl.Series(columns)), strict=True))).sink_csv(draft)
                with draft.open("ab") as file:
                    for batch in scores:
                        as_cells(batch).select(by_name(*columns)).write_csv(file, include_header=False)
                # The marker goes first, so that scores are never there without it.
                with replacing(delimited.marker_path(self.path), _is_marker) as marker:
                    marker.write_bytes(delimited.marker_text(draft))

    def read(self) -> pl.DataFrame:
        """As text, so that a key such as 007 stays one."""
        return _scan_csv(self.path).select(unescaped(pl.all())).collect()

    def _rows_to_keep(self, scores: Scores) -> pl.LazyFrame:
        if not has_content(self.path):
            return as_cells(scores.empty).lazy()
        old = _scan_csv(self.path)
        matching = matching_columns(scores, _number_types(old, scores.empty.schema), self.name)
        new = pl.concat(as_cells(values) for values in scores.values_of(matching))
        return _without(old, new.lazy(), matching)


def _scan_csv(path: Path) -> pl.LazyFrame:
    """The cells as they are stored, under the names that the columns were given."""
    # The header is read as a row, since Polars leaves the quotes in a header doubled.
    rows = pl.scan_csv(path, has_header=False, infer_schema=False, glob=False)
    header = rows.head(1).select(unescaped(pl.all()).fill_null("")).collect()
    return rows.slice(1).rename(header.row(0, named=True))


def _number_types(cells: pl.LazyFrame, new: pl.Schema) -> dict[str, pl.DataType | None]:
    """Where the new scores have integers or floats, which of them the first stored row has.

    Keys are compared as text, so 7.0 would not replace 7.
    """
    types: dict[str, pl.DataType | None] = {}
    for column in cells.head(1).collect():
        dtype = new.get(column.name, pl.Null())
        types[column.name] = None
        if not (dtype.is_integer() or dtype.is_float()):
            continue
        if column.str.contains(r"^-?\d+$").any():
            types[column.name] = pl.Int64()
        elif column.str.contains(r"^-?\d+\.\d+$").any():
            types[column.name] = pl.Float64()
    return types


def _without(old: pl.LazyFrame, new: pl.LazyFrame, matching: list[str]) -> pl.LazyFrame:
    """The old rows that equal no new one in the matching columns."""
    old_values = old.select(by_name(matching))
    new_values = new.select(by_name(matching))
    types = pl.concat([old_values, new_values], how="vertical_relaxed").collect_schema()
    on = [by_name(name).as_expr().cast(dtype) for name, dtype in types.items()]
    return old.join(new_values.unique(), on=on, how="anti", nulls_equal=True, maintain_order="left")


def _is_marker(path: Path) -> bool:
    return path.read_bytes().startswith(MARKER.encode())


@contextmanager
def _taking_turn(scores: Scores, path: Path, is_ours: Recognizer) -> Iterator[None]:
    """Two jobs at once would both read the old file, and the later one would drop the other's rows."""
    # Checked before the lock too, so that a refusal leaves nothing in the folder.
    if not has_content(path):
        matching_columns(scores, None, str(path))
    elif not is_ours(path):
        raise not_ours(str(path))
    real = path.resolve()
    # The lock file stays, and whoever may replace the scores must be able to open it.
    lock = FileLock(real.with_name(f".{real.name}.lock"), timeout=LOCK_SECONDS, mode=0o666)
    try:
        with lock:
            yield
    except Timeout:
        raise TimeoutError("another write to this file has not finished.") from None
