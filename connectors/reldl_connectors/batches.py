"""Columns whose values differ in type, brought to one type without loss."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reldl_connectors.portable import as_text, portable

_WHOLE_DECIMAL = pa.decimal128(38, 0)
_LARGEST_EXACT_FLOAT = 2.0**53
_UNCONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)


def concat(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Join one table's batches, widening null to integer to float to text as far as the values need.

    The result does not depend on the order of the rows or on where the batches were cut.

    Returns:
        One table, with a chunk for each batch.

    Examples:
        >>> concat([pa.record_batch({"n": [1]}), pa.record_batch({"n": [2.5]})])["n"].to_pylist()
        [1.0, 2.5]
    """
    batches = list(batches)
    names = batches[0].schema.names
    columns = {}
    for name in names:
        chunks = [batch[name] for batch in batches]
        columns[name] = pa.chunked_array(_widen(chunks))
    return pa.table(columns)


def from_values(values: Sequence[Any], expected: pa.DataType | None = None) -> pa.Array:
    """Python values of any mix of types as one array. `expected` is the type if all are missing."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values), expected)
    if len(kinds) == 1:
        return _from_one_kind(values)
    positions = defaultdict(list)
    for position, value in enumerate(values):
        positions[type(value)].append(position)
    # The values of each type are converted together, and then put back in their order.
    parts = []
    order = []
    for group in positions.values():
        parts.append(_from_one_kind([values[position] for position in group]))
        order += group
    return pa.concat_arrays(_widen(parts)).take(pc.sort_indices(order))


def from_numerals(text: pa.Array) -> pa.Array:
    """Numbers of any size, given as text. Whole ones stay exact, since they may be keys."""
    if text.null_count == len(text):
        return pa.nulls(len(text), pa.int64())
    text = pc.replace_substring_regex(text, r"\.0*$", "")
    is_whole = pc.match_substring_regex(text, r"^-?\d+$")
    whole = pc.if_else(is_whole, text, None)
    fractions = pc.if_else(is_whole, None, text)
    # Arrow wraps longer numbers round without a word.
    if not pc.any(pc.match_substring_regex(whole, r"\d{39}")).as_py():
        whole = _as_whole_numbers(whole)
    return pc.coalesce(*_widen([whole, fractions.cast(pa.float64())]))


def _from_one_kind(values: Sequence[Any]) -> pa.Array:
    if isinstance(next((value for value in values if value is not None), None), dict):
        return as_text(values)  # Arrow would give each record the keys of all the others in its batch.
    try:
        return portable(pa.array(values))
    except _UNCONVERTIBLE:
        numeric = all(isinstance(value, int | Decimal | None) for value in values)
        return from_numerals(as_text(values)) if numeric else as_text(values)


def widening(chunks: Callable[[], Iterable[pa.Array]]) -> Callable[[pa.Array], pa.Array]:
    """Work out the type that `concat` would give a column, holding only one of its chunks at a time.

    Args:
        chunks: Gives the column's chunks afresh each time that it is called.

    Returns:
        A function that brings each of those chunks to that type.

    Examples:
        >>> widen = widening(lambda: [pa.array([1]), pa.array(["a"])])
        >>> widen(pa.array([1])).to_pylist()
        ['1']
    """
    seen = {(chunk.type, chunk.null_count < len(chunk)) for chunk in chunks()}
    types = {dtype for dtype, is_filled in seen if is_filled} or {dtype for dtype, _ in seen}
    if len(types) == 1:
        [only] = types
        return lambda chunk: chunk if chunk.type == only else pa.nulls(len(chunk), only)

    def typed(chunk: pa.Array) -> pa.Array:
        return chunk if chunk.type in types else pa.nulls(len(chunk))

    for wider in _wider_types(types):
        if all(_cast(typed(chunk), wider) is not None for chunk in chunks()):
            return lambda chunk: typed(chunk).cast(wider)

    def spelt(chunk: pa.Array) -> pa.Array:
        return _spell(typed(chunk))

    def as_bytes(chunk: pa.Array) -> pa.Array:
        cells = chunk if _is_binary(chunk.type) else spelt(chunk)
        return cells.cast(pa.large_binary())

    return as_bytes if any(map(_is_binary, types)) else spelt


def _widen(chunks: list[pa.Array]) -> list[pa.Array]:
    return list(map(widening(lambda: chunks), chunks))


def _wider_types(types: set[pa.DataType]) -> list[pa.DataType]:
    if all(pa.types.is_integer(dtype) or dtype == _WHOLE_DECIMAL for dtype in types):
        return [pa.int64(), _WHOLE_DECIMAL]
    if _WHOLE_DECIMAL in types and any(map(pa.types.is_floating, types)):
        return []  # Arrow would round these integers without a word.
    if any(map(pa.types.is_timestamp, types)):
        types = types - {pa.date32()}
    try:
        schemas = [pa.schema({"column": dtype}) for dtype in types]
        return [pa.unify_schemas(schemas, promote_options="permissive").field(0).type]
    except pa.ArrowException:
        return []


def _as_whole_numbers(text: pa.Array) -> pa.Array:
    """In the first type that holds every value, or else still as text."""
    for dtype in (pa.int64(), _WHOLE_DECIMAL):
        if (numbers := _cast(text, dtype)) is not None:
            return numbers
    return text


def _cast(chunk: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    """None unless the type holds every value."""
    try:
        return chunk.cast(dtype)
    except pa.ArrowException:
        return None


def _is_binary(dtype: pa.DataType) -> bool:
    return dtype in (pa.binary(), pa.large_binary())


def _spell(chunk: pa.Array) -> pa.Array:
    if pa.types.is_nested(chunk.type):
        return as_text(chunk.to_pylist())
    text = chunk.cast(pa.large_string())
    if pa.types.is_timestamp(chunk.type) or pa.types.is_time(chunk.type):
        # Without trailing zeros, so that no earlier step to a finer unit shows.
        text = pc.replace_substring_regex(text, r"\.0+(Z?)$|(\.\d*[1-9])0+(Z?)$", r"\1\2\3")
        return pc.replace_substring_regex(text, r" 00:00:00Z?$", "")
    if not pa.types.is_floating(chunk.type):
        return text
    # An integer that an earlier step made a float must read as it would have without that step.
    is_whole = pc.and_(pc.equal(chunk, pc.floor(chunk)), pc.less_equal(pc.abs(chunk), _LARGEST_EXACT_FLOAT))
    return pc.coalesce(pc.if_else(is_whole, chunk, None).cast(pa.int64()).cast(pa.large_string()), text)
