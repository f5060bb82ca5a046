"""Scores into a Parquet or CSV file, which is replaced in one step."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import polars as pl

from reldl_connectors.connector import MARKER
from reldl_connectors.engines.files import delimited, parquet
from reldl_connectors.errors import ConnectorError
from reldl_connectors.writers.rules import check_columns, nested_as_json, not_ours

_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"^-[0-9.]+$"


def write_parquet(scores: pl.DataFrame, path: Path) -> None:
    if path.exists():
        if not parquet.holds_scores(path):
            raise not_ours(str(path))
        scores = _merge(pl.read_parquet(path, glob=False), scores, path)
    with _replacing(path) as draft:
        scores.write_parquet(draft, metadata={MARKER: ""})


def write_csv(scores: pl.DataFrame, path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise ConnectorError(f"Cannot write {path}. Name a file that ends in .csv or .parquet.")
    names = _inert(pl.Series(scores.columns))
    text = pl.DataFrame([_cells(column).alias(name) for name, column in zip(names, scores, strict=True)])
    if path.exists():
        if not delimited.holds_scores(path):
            raise not_ours(str(path))
        # As a row, since Polars leaves the quotes in a header doubled.
        rows = pl.read_csv(path, has_header=False, infer_schema=False, glob=False)
        text = _merge(rows[1:].rename(rows.row(0, named=True)), text, path)
    with _replacing(path) as draft:
        text.write_csv(draft)
        # The marker goes first, so that scores are never there without it.
        with _replacing(delimited.marker_path(path)) as marker:
            marker.write_bytes(delimited.marker_text(draft))


def _merge(old: pl.DataFrame, new: pl.DataFrame, path: Path) -> pl.DataFrame:
    check_columns(old.columns, new, str(path))
    kept = old.join(new.select("cutoff").unique(), on="cutoff", how="anti", maintain_order="left")
    return pl.concat([kept, new.select(pl.selectors.by_name(old.columns))], how="vertical_relaxed")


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
