from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reldl_connectors import concat
from reldl_connectors.batches import from_numerals, from_values
from reldl_connectors.portable import portable


def joined(*parts):
    return concat(pa.record_batch({"x": from_values(part)}) for part in parts)["x"].to_pylist()


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([[None], [1], [2.5]], [None, 1.0, 2.5]),
        ([[1, 2.5], ["a"]], ["1", "2.5", "a"]),
        ([[2**53 + 1], [0.5]], ["9007199254740993", "0.5"]),
        ([[2**64], [-1]], [2**64, -1]),
        ([[2**64 + 1], [0.5]], ["18446744073709551617", "0.5"]),
        ([[Decimal("1.5")], [Decimal("100.25")]], [Decimal("1.5"), Decimal("100.25")]),
        ([[b"\xff"], ["é", 1]], [b"\xff", "é".encode(), b"1"]),
        ([[date(2024, 3, 1), datetime(2024, 3, 1, 9)]], [datetime(2024, 3, 1), datetime(2024, 3, 1, 9)]),
        ([[[]], [[1]], [[0.5]]], [[], [1.0], [0.5]]),
        ([[{"a": 1}], [{"b": [2]}]], ['{"a": 1}', '{"b": [2]}']),
        ([[{"a": 1}, {"b": 2}]], ['{"a": 1}', '{"b": 2}']),
    ],
)
def test_widening_loses_nothing(parts, expected):
    assert joined(*parts) == expected


CELLS = (
    st.none() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.text("a1") | st.binary()
)


@settings(deadline=None)
@given(st.lists(CELLS, max_size=6), st.integers(0, 6))
def test_neither_row_order_nor_batch_size_matters(cells, cut):
    assert joined(cells[:cut], cells[cut:]) == joined(cells[::-1])[::-1]


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        (["1", "2.00", None], pa.int64()),
        (["1", "2.5"], pa.float64()),
        (["1", "9" * 38], pa.decimal128(38, 0)),
        (["1", "9" * 60], pa.string()),
    ],
)
def test_numerals_take_the_narrowest_exact_type(text, dtype):
    numbers = from_numerals(pa.array(text))
    assert numbers.type == dtype
    assert [x and Decimal(x) for x in numbers.to_pylist()] == [x and Decimal(x) for x in text]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([Decimal(10**50)], pa.decimal256(60, 0)), [str(10**50)]),
        (
            pa.array([0, 2**63 - 1, None], pa.timestamp("s", "+05:30")),
            [datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC), None],
        ),
        (pa.array([[2**31 - 1, 0]], pa.list_(pa.date32())), [[date.max, date(1970, 1, 1)]]),
        (pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2))[1:], [None, [3, 4]]),
        (pa.array(["b", None, "b"]).dictionary_encode(), ["b", None, "b"]),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), ['[["k", 1]]']),
    ],
)
def test_polars_reads_every_portable_array(array, expected):
    assert pl.Series(portable(array)).to_list() == expected
