"""Codes such as the zip 01234, which one reader gives as text and another as the number 1234."""

import polars as pl

from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error

Widths = dict[str, dict[str, int]]
"""By table and column, the digits to which codes are padded with zeros: 1 for numbers, 0 if there is no rule."""

_DIGITS = "^[0-9]+$"


def code_widths(snapshot: Snapshot) -> Widths:
    """The widths of the categories that are stored as numbers, or as text with leading zeros."""
    widths: Widths = {}
    for table in snapshot.schema:
        frame = snapshot.frames[table.name]
        keys = snapshot.schema.key_columns(table.name)
        for name in sorted((table.types.keys() - keys).intersection(frame.columns)):
            if table.types[name].kind == "category" and (width := _width(frame[name])) is not None:
                widths.setdefault(table.name, {})[name] = width
    return widths


def respelt(snapshot: Snapshot, widths: Widths) -> Snapshot | None:
    """The snapshot with its codes spelt as they were where the widths were found; None if they already are."""
    frames = {}
    for table, columns in widths.items():
        frame = snapshot.frames[table]
        changed = []
        for name, width in columns.items():
            if name in frame.columns and (cells := _respelt(table, frame[name], width)) is not None:
                changed.append(cells)
        if changed:
            frames[table] = frame.with_columns(changed)
    if not frames:
        return None
    array_cache = snapshot.array_cache.within("codes", widths)
    return Snapshot(
        snapshot.schema, snapshot.frames | frames, snapshot.timezone, array_cache, snapshot.stored
    )


def _width(cells: pl.Series) -> int | None:
    if cells.dtype.is_numeric():
        return 1
    values = as_text(cells.unique())
    padded = values.filter(values.str.contains("^0[0-9]+$"))
    if padded.is_empty():
        return None
    width = len(padded[0])
    return width if _padded(values, width).equals(values) else 0


def _respelt(table: str, cells: pl.Series, width: int) -> pl.Series | None:
    """None if the cells are right as they are."""
    if not width and cells.dtype.is_numeric() and cells.count():
        raise Error(
            f"Column {cells.name!r} of table {table!r} holds numbers, but the model was fitted on text with "
            "leading zeros and of several lengths, which numbers cannot be matched to. Read it as text, "
            f"as with pandas.read_csv(..., dtype={{{cells.name!r}: str}})."
        )
    values = as_text(cells.unique())
    if not width or _padded(values, width).equals(values):
        return None
    return _padded(as_text(cells), width)


def _padded(text: pl.Series, width: int) -> pl.Series:
    padded = text.str.strip_chars_start("0").str.zfill(width)
    return padded.zip_with(text.str.contains(_DIGITS).fill_null(False), text)
