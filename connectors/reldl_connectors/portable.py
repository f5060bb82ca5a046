"""Any Arrow array in the few types that every reader of Arrow takes without loss."""

import json
from collections.abc import Iterable
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_FIRST_DAY = (date.min - date(1970, 1, 1)).days
_LAST_DAY = (date.max - date(1970, 1, 1)).days
_INFINITY = 2**63 - 1
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
_PLAIN_FORM = {
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.bool8(): pa.bool_(),
}


def portable(array: pa.Array) -> pa.Array:
    """Bring an array to a plain type, which every reader of Arrow takes.

    Returns:
        The array, in which categories have become their values, records JSON text, and times beyond the
        calendar its ends.

    Examples:
        >>> portable(pa.array([{"size": 2}])).to_pylist()
        ['{"size": 2}']
    """
    dtype = array.type
    if isinstance(dtype, pa.ExtensionType):  # Those defined in Python, such as pandas periods.
        return portable(array.storage)
    if dtype in _PLAIN_FORM:
        return portable(array.cast(_PLAIN_FORM[dtype], safe=False))
    if pa.types.is_dictionary(dtype):
        return portable(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(dtype):
        return portable(pc.run_end_decode(array))
    if isinstance(dtype, pa.UuidType):
        return as_text(array.to_pylist())
    if isinstance(dtype, pa.BaseExtensionType):
        return portable(array.storage)
    if isinstance(dtype, _LISTS) and not pa.types.is_map(dtype):
        return _list(array)
    if pa.types.is_nested(dtype):
        return as_text(array.to_pylist())
    if pa.types.is_decimal(dtype):
        fits = 0 <= dtype.scale <= dtype.precision <= 38
        return array.cast(pa.decimal128(dtype.precision, dtype.scale) if fits else pa.large_string())
    if pa.types.is_fixed_size_binary(dtype):
        return array.cast(pa.large_binary())
    return _temporal(array) if pa.types.is_temporal(dtype) else array


def as_text(values: Iterable[Any]) -> pa.Array:
    """Values that Arrow has no plain type for: containers as JSON, others as Python prints them."""
    return pa.array([None if value is None else _text(value) for value in values], pa.large_string())


def _text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _list(array: pa.Array) -> pa.Array:
    lengths = pc.list_value_length(array).cast(pa.int64()).fill_null(0)
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
    return pa.LargeListArray.from_arrays(offsets, portable(array.flatten()), mask=array.is_null())


def _temporal(array: pa.Array) -> pa.Array:
    dtype = array.type
    if pa.types.is_interval(dtype):
        lengths = [None if span is None else _microseconds(span) for span in array.to_pylist()]
        return pa.array(lengths, pa.duration("us"))
    if pa.types.is_date(dtype):
        return _clipped(array, _FIRST_DAY, _LAST_DAY)
    if pa.types.is_time(dtype):
        return _within(array, 0, _PER_DAY[dtype.unit] - 1)
    if pa.types.is_timestamp(dtype):
        day = _PER_DAY[dtype.unit]
        array = array.cast(pa.timestamp(dtype.unit, "UTC" if dtype.tz else None))
        if dtype.unit == "ns":  # Its earliest moment is in 1677, which would pass for a real date.
            return _within(array, 1 - _INFINITY, _INFINITY)
        return _clipped(array, _FIRST_DAY * day, (_LAST_DAY + 1) * day - 1)
    return array


def _microseconds(span: pa.MonthDayNano) -> int:
    """A month counts as 30 days, as it does when PostgreSQL and DuckDB compare intervals."""
    days = span.months * 30 + span.days
    return int(days * _PER_DAY["us"] + span.nanoseconds // 1000)


def _clipped(array: pa.Array, first: int, last: int) -> pa.Array:
    """Infinity becomes the last moment rather than null, so that it is still later than any other."""
    counts = _counts(array)
    capped = pc.min_element_wise(counts, last, skip_nulls=False)
    return pc.max_element_wise(capped, first, skip_nulls=False).cast(counts.type).view(array.type)


def _within(array: pa.Array, first: int, last: int) -> pa.Array:
    counts = _counts(array)
    return pc.if_else(pc.and_(pc.greater_equal(counts, first), pc.less_equal(counts, last)), array, None)


def _counts(array: pa.Array) -> pa.Array:
    return array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
