"""Which columns hold times, and how they spell them."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from reldl.data.discovery.centuries import with_century
from reldl.data.discovery.words import (
    BEGINNING,
    BIRTH,
    CALENDAR,
    CODES,
    IDENTIFIERS,
    INSERTION,
    LATER,
    MEASURES,
    OVERWRITTEN,
    TIME_WORDS,
    has_word,
    names_moment,
    words,
)
from reldl.data.schema import ColumnType
from reldl.data.schema.tables import EPOCH_UNITS
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.columns import TOLERATED, unit_of
from reldl.data.snapshot.moments import INFINITIES, as_dates, is_blank, is_midnight, is_real, read_moments
from reldl.utils.errors import Error

_FIRST_YEAR = 1800
_LAST_YEAR = 2199
_YEAR = 365.25 * 86_400e6
_SHORTEST_FAINT_SPAN = 3600e6
"""In microseconds. Unnamed numbers that would all lie within an hour are likelier a measurement far from zero."""
_DATE_LIKE = r"""(?x) ^\s* (
    \d{1,4} [-/.] \d{1,2} [-/.] \d{1,4} ([\ T]|$)
  | (19|20)\d\d - [01]\d $
  | \d{1,2} [-\ ] \pL{3,9} [-\ ] \d\d
  | \pL{3,9} \  \d{1,2} ,? \  \d{4}
)"""
_FORMATS = (
    *("%Y/%m/%d", "%Y.%m.%d"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m.%d.%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d-%m-%y", "%m-%d-%y", "%d.%m.%y", "%m.%d.%y"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%Y-%m"),
)


class Reading(NamedTuple):
    """A column's type, and the evidence for it."""

    column_type: ColumnType
    why: str


def find_time(
    table: str, column: pl.Series, declared: str, timezone: str, *, sure: bool = False
) -> Reading | None:
    """How to read a column as times, if it holds them. `sure` says that the user calls it a time."""
    column = column[sampled(len(column))]
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return _reading(column, None, timezone, "Stored as a time")
    sure = sure or is_time_type(declared)
    if not column.count():
        return Reading(ColumnType("time"), "Declared as a time; it has no values.") if sure else None
    if column.dtype == pl.String:
        distinct = column.unique()
        distinct = distinct.filter(~is_blank(distinct) & ~distinct.is_in(list(INFINITIES)))
        distinct = distinct.filter(distinct.str.contains(r"[\pL\d]"))
        if looks_like_dates(distinct):
            return _from_text(table, column, timezone, sure)
        numbers = distinct.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            return None
    elif column.dtype.is_numeric():
        numbers = column
    else:
        return None
    if (sure or is_time_name(column.name)) and (format := _numeric_format(numbers, 1975, years=sure)):
        return _reading(column, format, timezone, "Named or declared as a time, and its numbers fit")
    # A `time` of 45352 may as well be a duration, or seconds since midnight.
    is_day = sure or names_moment(column.name) or words(column.name)[-1:] in (("on",), ("day",), ("dt",))
    if is_day and is_spreadsheet_serial(numbers):
        return _reading(
            column, "excel", timezone, "Named or declared as a time, and a spreadsheet's serial numbers"
        )
    return None


def possible_time(column: pl.Series) -> ColumnType | None:
    """How a column with no telling name would spell times, if it held them: as years, say, or counts since 1970."""
    name = column.name
    is_named = has_word(name, CALENDAR)
    # `yearID` is a year, but `customer_id` only a key.
    codes = CODES | {"no", "number"}
    if has_word(name, BIRTH | MEASURES | {"model"} | (codes - IDENTIFIERS if is_named else codes)):
        return None
    if column.dtype == pl.String and column.head(100).cast(pl.Float64, strict=False).count():
        numbers = column.cast(pl.Float64, strict=False)
    else:
        numbers = column
    if not numbers.dtype.is_numeric() or not 0 < column.count() <= numbers.count():
        return None
    # Most columns are ruled out by their extremes, which spares sorting them.
    values = numbers.cast(pl.Float64).to_numpy()
    values = values[np.isfinite(values) & (values > 0)]
    if not len(values) or values.min() < _FIRST_YEAR or _LAST_YEAR < values.min() < 100 * _FIRST_YEAR:
        return None
    format = _numeric_format(numbers, 2000, years=True)
    is_flag = column.n_unique() <= 2 and not (format == "%Y" and np.ptp(values) == 1)
    if not format or (not is_named and (format == "julian" or is_flag)):
        return None
    if format in EPOCH_UNITS and _span(numbers) * EPOCH_UNITS[format] < _SHORTEST_FAINT_SPAN:
        return None
    return _reading(column, format, "UTC", "").column_type


def looks_like_dates(text: pl.Series) -> bool:
    return text.str.contains(_DATE_LIKE).sum() * 2 >= len(text) > 0


def is_coarse(column_type: ColumnType) -> bool:
    """Whether each value stands for a whole month or year."""
    return column_type.kind == "date" and unit_of(column_type) != "1d"


def is_spreadsheet_serial(numbers: pl.Series) -> bool:
    """Whether the numbers all count the days from 1900 to a date between 1990 and 2050."""
    days = _counts(numbers)
    return len(days) > 0 and days.is_between(32_874, 54_789).all()


def is_time_type(declared: str) -> bool:
    return bool(re.match(r"(SMALL)?DATE(?!.*(RANGE|\[))|TIMESTAMP(?!.*\[)", declared))


def is_time_name(name: str) -> bool:
    parts = words(name)
    if has_word(name, MEASURES) or not parts:
        return names_moment(name)
    told = has_word(name, TIME_WORDS) or parts[-1].endswith(("date", "time", "datekey", "stamp"))
    return told or parts[-1] in INSERTION | OVERWRITTEN | BEGINNING - {"order"} | LATER | {"dob"}


def unreadable_time(table: str, column: pl.Series, otherwise: str) -> Error:
    return Error(
        f"Cannot read column {column.name!r} of table {table!r} as a time: it holds values such as "
        f"{column.drop_nulls().sort()[0]!r:.40}. Give its format, as in {_declaration(table, column)}, or "
        f"'time(s)', 'time(ms)' or 'date(d)' for seconds, milliseconds or days since 1970, or "
        f"'time(excel)' for a spreadsheet's serial numbers; or convert it to dates. {otherwise}"
    )


def _declaration(table: str, column: pl.Series, format: str | None = "%d/%m/%Y") -> str:
    return f"schema={{{table!r}: {{'types': {{{column.name!r}: 'date({format})'}}}}}}"


def _reading(column: pl.Series, format: str | None, timezone: str, why: str) -> Reading:
    dates = pl.lit(as_dates(read_moments(column, format), timezone))
    real = pl.select(dates.filter(is_real(dates))).to_series()
    if column.dtype != pl.Date and not (len(real) and pl.select(is_midnight(pl.lit(real)).all()).item()):
        return Reading(ColumnType("time", format), f"{why}.")
    # A month's figures are filed under its first day, but are known only after its last.
    if not format and has_word(column.name, frozenset({"month"})) and set(real.dt.day().unique()) == {1}:
        return Reading(ColumnType("date", "%Y-%m"), "Named as a month, and every value is the first of one.")
    if column.dtype == pl.Date:
        return Reading(ColumnType("date", format), "Stored as a date.")
    return Reading(ColumnType("date", format), f"{why}; every value is a midnight.")


def _from_text(table: str, column: pl.Series, timezone: str, sure: bool) -> Reading | None:
    def misses(values: pl.Series, format: str | None) -> int:
        return int(read_moments(values, format)["unreadable"].sum())

    allowed = TOLERATED * column.count()
    if misses(column, None) <= allowed and not column.str.contains(r"^\s*\d{1,2}[-/.]").any():
        return _reading(column, None, timezone, "Text in ISO form")
    # A sample that follows the values, not their order, rules most formats out cheaply.
    distinct = column.drop_nulls().unique()
    sample = distinct.gather(distinct.hash().arg_sort().head(200))
    unread = misses(sample, None)
    promising = [format for format in _FORMATS if misses(sample, format) < unread]
    counts = {format: misses(column, format) for format in (None, *promising)}
    fewest = min(counts.values())
    best = [format for format, count in counts.items() if count == fewest]
    if fewest <= allowed and len(best) > 1:
        best = [format for format in best if _are_months(column, format)] or best
    if fewest <= allowed and len(best) == 1:
        format = with_century(table, column, best[0])
        return _reading(column, format, timezone, "Text that only this format fits")
    if fewest <= allowed:
        # The format that the user is shown must be right as it stands.
        example = with_century(table, column, best[0])
        raise Error(
            f"Column {column.name!r} of table {table!r} holds dates such as {sample[0]!r}, which fit both "
            f"{best[0]} and {best[1]}. Give the format, as in {_declaration(table, column, example)}."
        )
    if sure:
        odd = column.filter(read_moments(column, best[0])["unreadable"])
        raise unreadable_time(table, odd, "No one format fits all its values: correct them, or ignore it.")
    # Version numbers such as 1.2.10 look like dates too, but have no year.
    if is_time_name(column.name) or (fewest * 2 < column.count() and column.str.contains(r"\d{4}").all()):
        return Reading(ColumnType("unused"), "It looks like times, but no one format fits all its values.")
    return None


def _are_months(column: pl.Series, format: str | None) -> bool:
    """Whether the format gives the first days of months, in several years, and not the first days of January."""
    days = read_moments(column.unique(), format)["wall"].drop_nulls()
    return (days.dt.day() == 1).all() and days.dt.year().n_unique() > 1 and days.dt.month().n_unique() > 1


def _counts(numbers: pl.Series) -> pl.Series:
    """The distinct numbers in order, without those that stand for "not yet"."""
    numbers = numbers.cast(pl.Float64)
    return numbers.filter(numbers.is_finite() & ~numbers.is_in([0.0, -1.0])).unique().sort()


def _span(numbers: pl.Series) -> float:
    counts = _counts(numbers)
    return float(counts[-1] - counts[0])


def _numeric_format(numbers: pl.Series, first_year: int, *, years: bool) -> str | None:
    """The one way to read the numbers that puts them all in living memory."""
    numbers = _counts(numbers)
    if numbers.is_empty():
        return None
    calendars = {"%Y%m%d": 10**4, "%Y%m%d%H%M%S": 10**10}
    if years:
        calendars |= {"%Y": 1, "%Y%m": 100}
    for format, scale in calendars.items():
        year = numbers // scale
        if (year.is_between(_FIRST_YEAR, _LAST_YEAR) | (year == 9999)).all() and (numbers % 1 == 0).all():
            unreadable = read_moments(numbers.cast(pl.Int64), format)["unreadable"]
            if unreadable.sum() <= TOLERATED * len(numbers):
                return format
    if numbers.is_between(2_415_020, 2_488_070).all():
        return "julian"
    for unit in ("s", "ms", "us", "ns"):
        year = 1970 + numbers * (EPOCH_UNITS[unit] / _YEAR)
        means_never = (year // 1 >= 2200) & (year < 10_001)
        if year[0] < 2100 and (year.is_between(first_year, 2100) | means_never).all():
            return unit
    return None
