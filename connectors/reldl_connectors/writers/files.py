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
from reldl_connectors.writers.rules import LOCK_SECONDS, matching_columns, not_ours
from reldl_connectors.writers.scores import Scores
from reldl_connectors.writers.spreadsheet import as_cells, escaped, unescaped


def write_parquet(scores: Scores, path: Path) -> None:
    with _taking_turn(scores, path, parquet.holds_scores):
        rows = scores.lazy()
        if has_content(path):
            old = pl.scan_parquet(path, glob=False)
            matching = matching_columns(scores, old.collect_schema(), str(path))
            rows = rows.select(by_name(*old.collect_schema()))
            rows = pl.concat([_without(old, rows, matching), rows], how="vertical_relaxed")
        with replacing(path, parquet.holds_scores) as draft:
            rows.sink_parquet(draft, metadata={MARKER: ""})


def read_parquet(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path, glob=False)


def write_csv(scores: Scores, path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise ConnectorError(f"Cannot write {path}. Name a file that ends in .csv or .parquet.")
    with _taking_turn(scores, path, delimited.holds_scores):
        kept = as_cells(scores.empty).lazy()
        if has_content(path):
            old = _scan_csv(path)
            matching = matching_columns(scores, _number_types(old, scores.empty.schema), str(path))
            new = pl.concat(as_cells(values) for values in scores.values_of(matching))
            kept = _without(old, new.lazy(), matching)
        columns = kept.collect_schema().names()
        with replacing(path, delimited.holds_scores) as draft:
            kept.rename(dict(zip(columns, escaped(pl.Series(columns)), strict=True))).sink_csv(draft)
            with draft.open("ab") as file:
                for batch in scores:
                    as_cells(batch).select(by_name(*columns)).write_csv(file, include_header=False)
            # The marker goes first, so that scores are never there without it.
            with replacing(delimited.marker_path(path), _is_marker) as marker:
                marker.write_bytes(delimited.marker_text(draft))


def read_csv(path: Path) -> pl.DataFrame:
    """As text, so that a key such as 007 stays one."""
    return _scan_csv(path).select(unescaped(pl.all())).collect()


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
