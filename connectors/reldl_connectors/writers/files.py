"""Scores into a Parquet or CSV file, which is replaced in one step."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import polars as pl
from polars.selectors import by_name

from reldl_connectors.connector import MARKER
from reldl_connectors.engines.files import delimited, parquet
from reldl_connectors.errors import ConnectorError
from reldl_connectors.writers.rules import check_columns, nested_as_json, not_ours
from reldl_connectors.writers.scores import Scores

_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"^-[0-9.]+$"


def write_parquet(scores: Scores, path: Path) -> None:
    rows = scores.lazy()
    if path.exists():
        if not parquet.holds_scores(path):
            raise not_ours(str(path))
        kept = _kept(pl.scan_parquet(path, glob=False), scores.empty, scores.cutoffs(), path)
        rows = pl.concat([kept, rows.select(by_name(*kept.collect_schema()))], how="vertical_relaxed")
    with _replacing(path) as draft:
        rows.sink_parquet(draft, metadata={MARKER: ""})


def write_csv(scores: Scores, path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise ConnectorError(f"Cannot write {path}. Name a file that ends in .csv or .parquet.")
    kept = _text(scores.empty).lazy()
    if path.exists():
        if not delimited.holds_scores(path):
            raise not_ours(str(path))
        # As a row, since Polars leaves the quotes in a header doubled.
        rows = pl.scan_csv(path, has_header=False, infer_schema=False, glob=False)
        old = rows.slice(1).rename(rows.head(1).collect().row(0, named=True))
        kept = _kept(old, _text(scores.empty), _cells(scores.cutoffs()), path)
    with _replacing(path) as draft:
        kept.sink_csv(draft)
        with draft.open("ab") as file:
            for batch in scores:
                _text(batch).select(by_name(*kept.collect_schema())).write_csv(file, include_header=False)
        # The marker goes first, so that scores are never there without it.
        with _replacing(delimited.marker_path(path)) as marker:
            marker.write_bytes(delimited.marker_text(draft))


def _kept(old: pl.LazyFrame, new: pl.DataFrame, cutoffs: pl.Series, path: Path) -> pl.LazyFrame:
    check_columns(old.collect_schema(), new, str(path))
    return old.filter(~pl.col("cutoff").is_in(cutoffs.implode()).fill_null(False))


def _text(scores: pl.DataFrame) -> pl.DataFrame:
    names = _inert(pl.Series(scores.columns))
    return pl.DataFrame([_cells(column).alias(name) for name, column in zip(names, scores, strict=True)])


def _cells(column: pl.Series) -> pl.Series:
    column = nested_as_json(column)
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return _inert(column) if column.dtype == pl.String else column.cast(pl.String)


def _inert(text: pl.Series) -> pl.Series:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A hidden draft that takes the file's place once it is whole and on disk."""
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
