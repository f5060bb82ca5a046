"""Times in all the forms that databases store them, read value by value."""

import re
from datetime import date, datetime, timedelta

import polars as pl

from reldl.data.schema.tables import EPOCH_UNITS
from reldl.data.snapshot.arrays import slices
from reldl_connectors.missing import MISSING_WORDS

MICROSECONDS = pl.Datetime("us")
BLANKS = (*MISSING_WORDS, "", "\\n", "unknown")
"""What people and exports write, in lower case, for a missing value."""

_FIRST = datetime(1, 1, 1)
_LAST = datetime(9999, 12, 31)
_FIRST_FAR = datetime(2200, 1, 1)
_FAR_DAYS = [
    *(date(year, 1, 1) for year in range(2300, 3000, 100)),
    *(date(year, 12, 31) for century in range(2200, 3000, 100) for year in (century, century + 99)),
    date(2222, 2, 22),
    date(2222, 12, 31),
    date(2262, 4, 11),  # The last day that a count of nanoseconds reaches.
]
_COUNT_AT_1970 = {"julian": 2_440_587.5, "excel": 25_569}
_LOCAL_COUNTS = ("d", "excel")
_NO_TIME = r"^(0[0\-/.: ]*|-1|[^\pL\d]*)$"
"""Zeros, and marks with neither letters nor digits, such as "--"."""
INFINITIES = {"infinity": _LAST, "-infinity": _FIRST}
_TIMES_OF_DAY = (" %H:%M:%S%.f", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_CENTURY = re.compile(r"(.*%y.*) from (\d{4})")
"""A pattern with two-digit years, and the first of the hundred years that they stand for."""
_OFFSET = (
    r"^(?P<wall>.*:\d\d(?:\.\d+)?) ?(?:Z|UTC|GMT)?(?:(?P<hours>[+-]\d\d):?(?P<minutes>\d\d)?|Z|UTC|GMT)$"
)


def is_real(moments: pl.Expr) -> pl.Expr:
    """False for the far dates that stand for "always" and "never", such as 9999-12-31.

    A database may be shifted centuries ahead to hide whom it is about, so until 2999 only round dates do.
    """
    is_round = moments.cast(pl.Date).is_in(_FAR_DAYS) | (moments == _FIRST_FAR)
    return moments.is_between(datetime(1000, 1, 1), datetime(2999, 1, 1), closed="left") & ~is_round


def is_in_calendar(moments: pl.Series) -> bool:
    return moments.is_between(_FIRST, _LAST).all()


_IS_BLANK = pl.first().str.strip_chars().str.to_lowercase().is_in(BLANKS).fill_null(True)


def is_blank(text: pl.Series) -> pl.Series:
    return text.to_frame().select(_IS_BLANK).to_series()


def read_moments(column: pl.Series, format: str | None) -> pl.DataFrame:
    """For each value, `wall` as it is written, `utc` if it says its zone, and whether it is `unreadable`."""
    value = pl.col("value")
    nothing = pl.lit(None, MICROSECONDS)
    frame = column.to_frame("value")
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        naive = value.cast(MICROSECONDS) if column.dtype == pl.Date else value.dt.replace_time_zone(None)
        wall = naive.cast(MICROSECONDS).clip(_FIRST, _LAST)
        aware = isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone
        utc = value.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if aware else nothing
        return frame.select(wall=wall, utc=utc.cast(MICROSECONDS).clip(_FIRST, _LAST), unreadable=False)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return frame.select(wall=nothing, utc=nothing, unreadable=value.is_not_null())
    if format in EPOCH_UNITS and column.dtype.is_numeric():
        count = value if column.dtype.is_integer() else value.cast(pl.Float64).fill_nan(None)
        wall = _from_count(count, format, whole=column.dtype.is_integer())
        return frame.select(wall=wall, utc=nothing if format in _LOCAL_COUNTS else wall, unreadable=False)
    return pl.concat(_read_text(column[rows], format) for rows in slices(len(column)))


def _read_text(column: pl.Series, format: str | None) -> pl.DataFrame:
    text = column.cast(pl.String)
    if column.dtype.is_numeric():
        text = text.str.replace(r"\.0*$", "")
    # Dates repeat, and parsing is slow.
    distinct = _from_text(text.unique().alias("value"), format)
    read = text.to_frame("value").join(distinct, "value", "left", maintain_order="left", nulls_equal=True)
    return read.drop("value")


def as_times(moments: pl.DataFrame, timezone: str) -> pl.Series:
    """Naive UTC."""
    return moments.select(pl.coalesce("utc", to_utc(pl.col("wall"), timezone))).to_series()


def as_dates(moments: pl.DataFrame, timezone: str) -> pl.Series:
    """Unshifted, except that an instant which is no midnight as written is put on the zone's calendar."""
    wall = pl.col("wall")
    utc = pl.col("utc")
    local = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)
    as_written = utc.is_null() | is_midnight(wall) | ~is_real(wall)
    return moments.select(pl.when(as_written).then(wall).otherwise(local)).to_series()


def is_midnight(moments: pl.Expr) -> pl.Expr:
    return moments == moments.dt.truncate("1d")


def to_utc(wall: pl.Expr, timezone: str) -> pl.Expr:
    """Of two possible instants, the later: a row may then appear an hour late, but never early."""
    if timezone == "UTC":
        return wall

    def shifted(moments: pl.Expr) -> pl.Expr:
        local = moments.dt.replace_time_zone(timezone, ambiguous="latest", non_existent="null")
        return local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)

    real = pl.when(is_real(wall)).then(wall)
    # A time that the clocks skipped takes the offset of the day before.
    day = timedelta(days=1)
    return pl.coalesce(shifted(real), shifted(real - day) + day, wall)


def _from_count(count: pl.Expr, unit: str, *, whole: bool) -> pl.Expr:
    scale = EPOCH_UNITS[unit]
    limit = 2**62
    if whole and unit in ("us", "ns"):  # Too large for a float to hold exactly.
        micros = count.cast(pl.Int128) // round(1 / scale)
    else:
        micros = ((count.cast(pl.Float64) - _COUNT_AT_1970.get(unit, 0)) * scale).round()
    if unit == "excel":  # A serial number is rounded, and 9:00 must not become 8:59:59.999996.
        micros = (micros / 1000).round() * 1000
    moments = micros.clip(-limit, limit).cast(pl.Int64).cast(MICROSECONDS).clip(_FIRST, _LAST)
    # Applications write 0 or -1 for "not yet", which is not 1970.
    return pl.when((count != 0) & (count != -1)).then(moments)


def _from_text(values: pl.Series, format: str | None) -> pl.DataFrame:
    """Read by the format, or else as ISO text, which no other reading competes with."""
    text = values.str.strip_chars()
    # An offset is set aside, so that one pattern reads a time with or without one.
    spaced = text.str.replace(r"(\d)T(\d)", "${1} ${2}")
    parts = spaced.str.extract_groups(_OFFSET).struct.unnest()
    minutes = (pl.col("hours").str.head(1) + pl.col("minutes")).cast(pl.Int64).fill_null(0)
    offset = pl.duration(hours=pl.col("hours").cast(pl.Int64).fill_null(0), minutes=minutes)

    wall = text.replace_strict(INFINITIES, default=None, return_dtype=MICROSECONDS)
    days = ["%Y-%m-%d"]
    in_utc = False
    first_year = None
    if century := _CENTURY.fullmatch(format or ""):
        format = century[1]
        first_year = int(century[2])
    if format in EPOCH_UNITS:
        counts = pl.lit(text.cast(pl.Float64, strict=False).fill_nan(None))
        wall = wall.fill_null(pl.select(_from_count(counts, format, whole=False)).to_series())
        in_utc = format not in _LOCAL_COUNTS
    elif format and re.search("%[HIT]", format):
        wall = _parse(wall, text, format.replace(".%f", "%.f"), first_year)
        in_utc = bool(re.search("%[:#]?z|Z$", format))
    elif format:
        days.insert(0, format)
    utc = wall if in_utc else wall.clear(len(wall))
    plain = parts["wall"].fill_null(spaced)
    for pattern in (day + time for day in days for time in _TIMES_OF_DAY):
        wall = _parse(wall, plain, pattern, first_year)
    missing = is_blank(text) | text.str.contains(_NO_TIME)
    by_offset = pl.when(pl.col("wall").is_not_null()).then(pl.lit(wall) - offset)
    return parts.select(
        value=values,
        wall=wall.clip(_FIRST, _LAST),
        utc=pl.coalesce(utc, by_offset).clip(_FIRST, _LAST),
        unreadable=wall.is_null() & ~missing,
    )


def _parse(moments: pl.Series, text: pl.Series, pattern: str, first_year: int | None) -> pl.Series:
    """Fill the gaps in `moments` from the text that fits the pattern."""
    pending = moments.is_null() & text.is_not_null()
    if not pending.any():
        return moments
    # To the parser 03/04/24 is a fine day in the year 24.
    fitting = pl.when(pending & text.str.contains(r"\d{4}" if "%Y" in pattern else r"\d")).then(text)
    parsed = fitting.str.to_datetime(pattern, time_unit="us", strict=False).dt.replace_time_zone(None)
    read = pl.select(parsed).to_series()
    if first_year is not None and "%y" in pattern:
        year = read.dt.year()
        shift = first_year + (year - first_year) % 100 - year
        read = read.dt.offset_by(shift.cast(pl.String) + "y")
    return moments.fill_null(read)
