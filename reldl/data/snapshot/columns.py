"""One stored column, brought to the form that its type promises."""

import json
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.schema import ColumnType
from reldl.data.snapshot.arrays import slices
from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.delimited import split
from reldl.data.snapshot.moments import (
    MICROSECONDS,
    as_dates,
    as_times,
    is_blank,
    is_in_calendar,
    is_real,
    read_moments,
    to_utc,
)
from reldl.utils.caller import warn
from reldl.utils.errors import Error
from reldl.utils.times import NEVER, Duration

TOLERATED = 0.01
"""The share of a column's values that may be unreadable, and so count as missing."""
_DECODED = ("number", "list", "vector")
_PERIODS: dict[str | None, str] = {"%Y": "1y", "%Y-%m": "1mo", "%Y%m": "1mo"}
_EMPTY: dict[str, pl.DataType] = {
    "number": pl.Float64(),
    "time": MICROSECONDS,
    "date": MICROSECONDS,
    "list": pl.List(pl.String),
    "vector": pl.List(pl.Float64),
}


class Mismatch(Exception):
    """A column does not hold what its type says. The message says what it holds instead."""


def conform(table: str, column: pl.Series, column_type: ColumnType, timezone: str) -> pl.Series:
    """The column as its type promises, with times in UTC. One that cannot be read so is an error."""
    try:
        return _conform(table, column, column_type, timezone).alias(column.name)
    except (Mismatch, pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError) as error:
        example = "'date(%d/%m/%Y)' or 'time(ms)'" if column_type.is_temporal else "'category' or 'unused'"
        raise Error(
            f"Cannot read column {column.name!r} of table {table!r} as {column_type}: "
            f"{str(error).splitlines()[0]}. Correct the column, or give it another type in the schema's "
            f"`types`, such as {example}. A fitted model needs the type that it was fitted with."
        ) from None


def is_converted(column: pl.Series, column_type: ColumnType, timezone: str) -> bool:
    """Whether `conform` may make a new column, rather than only check this one."""
    if column_type.is_temporal:
        return not _is_plain_time(column, column_type.kind, timezone)
    return column.dtype == pl.String and column_type.kind in _DECODED


def instants(
    column: pl.Series, column_type: ColumnType, timezone: str, period: Duration | None = None
) -> NDArray[np.int64]:
    """A conformed time or date column in UTC microseconds, with `NEVER` for missing and sentinel values.

    A date stands for the last instant of its day in the zone; a year or a month likewise. Given a `period`,
    each value stands for the last instant of the period that starts with it.
    """
    moments = pl.first().cast(MICROSECONDS)
    moments = pl.when(is_real(moments)).then(moments)
    if column_type.kind == "date":
        unit = unit_of(column_type)
        first = moments.dt.truncate(unit)
        after = first.dt.offset_by(unit)
        if period:
            after = pl.max_horizontal(after, first.dt.offset_by(f"{period.months}mo{period.seconds}s"))
        moments = to_utc(after, timezone).cast(pl.Int64) - 1
    elif period:
        moments = moments.cast(pl.Int64) + period.longest - 1
    as_counts = moments.cast(pl.Int64).fill_null(NEVER)
    times = np.empty(len(column), np.int64)
    for rows in slices(len(column)):
        times[rows] = column[rows].to_frame("cells").select(as_counts).to_series().to_numpy()
    return times


def unit_of(column_type: ColumnType) -> str:
    """What one value of a date column stands for: "1d", "1mo" or "1y"."""
    return _PERIODS.get(column_type.format, "1d")


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration)


def read_numbers(text: pl.Series) -> pl.Series:
    """Numbers and sums of money such as $1,200.50, with null for anything else."""
    money = text.str.extract(r"^\s*(-?[$€£¥](?:\d{1,3}(?:,\d{3})*|\d+)(?:\.\d\d)?)\s*$")
    amounts = money.str.replace_all(r"[^\d.-]", "")
    return amounts.fill_null(text.str.strip_chars()).cast(pl.Float64, strict=False)


def read_lists(text: pl.Series) -> pl.Series:
    """JSON arrays of scalars as lists of numbers if they all are, or else of text; null for anything else."""
    lists = {}
    for cell in text.drop_nulls().unique():
        if (items := _json_items(cell)) is not None:
            lists[cell] = items
    spelt = [list(map(_item_as_text, items)) for items in lists.values()]
    item_type = _item_type(lists.values())
    decoded = pl.Series(spelt, dtype=pl.List(pl.String)).cast(pl.List(item_type), strict=False)
    positions = text.replace_strict(list(lists), range(len(lists)), default=None, return_dtype=pl.UInt32)
    return decoded.gather(positions)


def _json_items(cell: str) -> list[object] | None:
    try:
        value = json.loads(cell)
    except ValueError:
        return None
    if not isinstance(value, list) or any(isinstance(item, list | dict) for item in value):
        return None
    return value


def _item_as_text(item: object) -> str | None:
    return item if item is None or isinstance(item, str) else json.dumps(item)


def _item_type(lists: Iterable[list[object]]) -> pl.DataType:
    kinds = {type(item) for items in lists for item in items if item is not None}
    if kinds == {int}:
        return pl.Int64()
    if kinds and kinds <= {int, float}:
        return pl.Float64()
    return pl.String()


def _conform(table: str, column: pl.Series, column_type: ColumnType, timezone: str) -> pl.Series:
    kind = column_type.kind
    dtype = column.dtype
    if not column_type.is_readable:
        return column
    if not column.count() and (
        column_type.is_temporal or dtype in (pl.Null, pl.Object) or not _holds(column, kind)
    ):
        return pl.Series(dtype=_EMPTY.get(kind, pl.String)).clear(len(column))
    if column_type.is_temporal:
        if _is_plain_time(column, kind, timezone):
            return column
        moments = read_moments(column, column_type.format)
        _check_readable(table, column, moments["unreadable"])
        return as_dates(moments, timezone) if kind == "date" else as_times(moments, timezone)
    if kind == "list" and column_type.format and not dtype.is_nested():
        return split(as_text(column), column_type.format)
    if dtype == pl.String and kind in _DECODED:
        column = _decode(table, column, read_numbers if kind == "number" else read_lists)
    if not _holds(column, kind):
        raise Mismatch(f"it is stored as {dtype}")
    if kind == "vector" and (lengths := column.list.len().drop_nulls().unique().sort()).len() > 1:
        raise Mismatch(f"it holds lists of both {lengths[0]} and {lengths[-1]} numbers")
    return column


def _is_plain_time(column: pl.Series, kind: str, timezone: str) -> bool:
    if column.dtype == pl.Date:
        return kind == "date"
    return column.dtype == MICROSECONDS and (kind == "date" or timezone == "UTC") and is_in_calendar(column)


def _holds(column: pl.Series, kind: str) -> bool:
    dtype = column.dtype
    if kind == "number":
        return is_number(dtype)
    if kind in ("category", "text"):
        return not dtype.is_nested() and dtype != pl.Binary
    if not isinstance(dtype, pl.List) or dtype.inner.is_nested() or dtype.inner == pl.Binary:
        return False
    return kind == "list" or dtype.inner.is_numeric()


def _decode(table: str, text: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    decoded = read(text)
    _check_readable(table, text, decoded.is_null() & ~is_blank(text))
    return decoded


def _check_readable(table: str, column: pl.Series, unreadable: pl.Series) -> None:
    count = unreadable.sum()
    if not count:
        return
    example = column.filter(unreadable).sort()[0]
    finding = f"{count:,} of its {column.count():,} values are like {example!r:.60}"
    if count > TOLERATED * column.count():
        raise Mismatch(finding)
    warn(f"Unreadable cells in column {column.name!r} of table {table!r} count as missing: {finding}.")
