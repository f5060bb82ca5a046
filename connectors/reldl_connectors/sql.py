"""The little SQL and row handling that engines have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import pyarrow as pa

from reldl_connectors.batches import from_numerals, from_values
from reldl_connectors.source import KEY_MODULUS, Selection

BATCH_ROWS = 2**14
"""For readers that make their own batches. Few enough that rows of long text stay within memory."""
_VALUES_PER_BATCH = 100_000


@dataclass(frozen=True)
class Transfer:
    """How a column travels: the expression to select, then the type to cast to or a function to apply."""

    sql: str
    into: pa.DataType | Callable[[pa.Array], pa.Array] | None


class FirstDay(NamedTuple):
    column: str
    day: date


def exact_number(text: str, precision: int | None = None, scale: int | None = None) -> Transfer:
    """A decimal that is selected as text."""
    if precision is None or scale is None or not 0 <= scale <= precision <= 38:
        return Transfer(text, lambda numerals: from_numerals(numerals.cast(pa.string())))
    return Transfer(text, pa.decimal128(precision, scale))


def finish(batch: pa.RecordBatch, transfers: list[Transfer]) -> pa.RecordBatch:
    """The batch with each column converted as its transfer says."""

    def convert(column: pa.Array, transfer: Transfer) -> pa.Array:
        if transfer.into is None:
            return column
        return transfer.into(column) if callable(transfer.into) else column.cast(transfer.into)

    return pa.record_batch(list(map(convert, batch.columns, transfers)), names=batch.schema.names)


def quote(*parts: str | None, mark: str = '"') -> str:
    """A dotted name in which any character is safe. Parts that are `None` are left out."""
    return ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts if part is not None)


def first_day(selection: Selection, is_time: Callable[[str], bool]) -> FirstDay | None:
    """The column and the day before which rows can be skipped, if the engine stores real times there."""
    if selection.since is None or not is_time(selection.since[0]):
        return None
    column, bound = selection.since
    # The bound has no zone, so a day's margin makes it safe in all of them.
    margin = timedelta(days=1)
    return FirstDay(column, max(bound.date(), date.min + margin) - margin)


def where(
    selection: Selection, is_time: Callable[[str], bool], mark: str = '"', undated: str = "", also: str = ""
) -> str:
    """The selection's WHERE clause with a space before it, or nothing if every row is wanted.

    Args:
        selection: Its `since` and `only` become tests.
        is_time: Says whether the engine stores real times in a column. No other is compared with `since`.
        mark: What the engine quotes names with.
        undated: A further test, after the time column's name, for values that stand for null.
        also: A whole condition that rows must meet too.
    """
    tests = [also] if also else []
    if start := first_day(selection, is_time):
        column = quote(start.column, mark=mark)
        alternatives = [f"{column} >= DATE '{start.day}'", f"{column} IS NULL"]
        if undated:
            alternatives.append(f"{column} {undated}")
        tests.append(f"({' OR '.join(alternatives)})")
    if only := selection.only:
        assert only.literal
        tests.append(f"{quote(only.column, mark=mark)} {only.operator} {only.literal}")
    return f" WHERE {' AND '.join(tests)}" if tests else ""


def tally_of(key: str | None, mark: str = '"') -> str:
    """The two values of `Transaction.tally`, to select."""
    remainders = "0" if key is None else f"coalesce(sum(abs({quote(key, mark=mark)} % {KEY_MODULUS})), 0)"
    return f"count(*) AS n, {remainders} AS remainders"


def row_batches(
    fetchmany: Callable[[int], Sequence[Sequence[Any]]], expected: dict[str, pa.DataType | None]
) -> Iterator[pa.RecordBatch]:
    """A cursor's rows as batches. `expected` names the columns, with the type of each if it is all null."""
    size = max(_VALUES_PER_BATCH // len(expected), 100)
    rows = fetchmany(size)
    while True:
        columns = zip(*rows, strict=True) if rows else [()] * len(expected)
        yield pa.record_batch(list(map(from_values, columns, expected.values())), names=list(expected))
        rows = fetchmany(size)
        if not rows:
            return
