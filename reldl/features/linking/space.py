"""Rows as points, so that each column counts about the same towards their distance."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from reldl.data.schema import ColumnType
from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.data.snapshot.columns import instants
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.values import commonest
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.magnitudes import binary_scale
from reldl.utils.times import NEVER

Scales = dict[str, list[Any]]
"""By column: a number's mean and deviation, a category's or a list's commonest values, a vector's length."""

_MOST_VALUES = 64
_FARTHEST = 5.0


def fit_scales(snapshot: Snapshot, table: str, columns: Iterable[str], rows: Array) -> Scales:
    scales: Scales = {}
    for name in columns:
        cells = snapshot.frames[table][name].gather(rows)
        column_type = snapshot.schema[table].types[name]
        if column_type.kind in ("category", "list"):
            values, _ = _values(cells)
            scales[name] = commonest(values, _MOST_VALUES)["value"].to_list()
        elif column_type.kind == "vector":
            scales[name] = [int(np.bincount(as_items(cells)[1]).max(initial=0))]
        else:
            numbers = np.sort(_numbers(cells, column_type, snapshot.timezone))
            numbers = numbers[~np.isnan(numbers)]
            # A few wild values must not squeeze all the others together.
            usual = numbers[len(numbers) // 200 : len(numbers) - len(numbers) // 200]
            mean, deviation = _mean_and_deviation(usual)
            scales[name] = [mean, deviation or _mean_and_deviation(numbers)[1] or 1.0]
    return scales


def _mean_and_deviation(numbers: Array) -> tuple[float, float]:
    if not len(numbers):
        return 0.0, 0.0
    scale = binary_scale(numbers)
    scaled = numbers / scale
    return float(scaled.mean() * scale), float(scaled.std() * scale)


def points(snapshot: Snapshot, table: str, scales: Scales, rows: Array) -> Array:
    """`[rows, dimensions]`, in which 1 less the squared distance is the similarity. What is missing is at 0."""
    parts = [np.zeros((len(rows), 0), np.float32)]
    for name, scale in scales.items():
        cells = snapshot.frames[table][name].gather(rows)
        column_type = snapshot.schema[table].types[name]
        if column_type.kind in ("category", "list"):
            part = _unit(_flags(cells, scale))
        elif column_type.kind == "vector":
            vectors = _vectors(cells, scale[0], table)
            part = _unit(vectors / binary_scale(vectors, axis=1)[:, None])
        else:
            mean, deviation = scale
            numbers = (_numbers(cells, column_type, snapshot.timezone) - mean) / deviation
            part = np.nan_to_num(numbers).clip(-_FARTHEST, _FARTHEST)[:, None]
        parts.append((part / np.sqrt(2 * len(scales))).astype(np.float32))
    return np.hstack(parts)


def _numbers(cells: pl.Series, column_type: ColumnType, timezone: str) -> Array:
    if not column_type.is_temporal:
        return as_numbers(cells)
    times = instants(cells, column_type, timezone)
    return np.where(times == NEVER, np.nan, times)


def _values(cells: pl.Series) -> tuple[pl.Series, Array]:
    items, rows = as_items(cells) if cells.dtype.is_nested() else (cells, np.arange(len(cells)))
    return as_text(items), rows


def _flags(cells: pl.Series, known: list[str]) -> Array:
    values, rows = _values(cells)
    codes = values.cast(pl.Enum(known), strict=False).to_physical().cast(int).fill_null(len(known))
    flags = np.zeros((len(cells), len(known) + 1), np.float32)
    flags[rows, codes.to_numpy()] = 1
    return flags[:, :-1]


def _vectors(cells: pl.Series, length: int, table: str) -> Array:
    items, rows = as_items(cells)
    vectors = np.zeros((len(cells), length))
    if length and len(rows):
        filled = np.unique(rows)
        if len(items) != length * len(filled):
            raise Error(f"Column {cells.name!r} of table {table!r} must hold vectors of {length} numbers.")
        vectors[filled] = np.nan_to_num(as_numbers(items)).reshape(-1, length)
    return vectors


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit: Array = vectors / np.where(lengths > 0, lengths, 1)
    return unit
