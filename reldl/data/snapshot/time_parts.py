"""A time that is spread over columns for its year, its month and perhaps its day."""

import polars as pl

from reldl.data.schema import ColumnType


def type_of_parts(parts: tuple[str, ...]) -> ColumnType:
    """The type of a column of years that has these further parts."""
    return ColumnType("date", "%Y%m%d" if len(parts) > 1 else "%Y%m")


def joined(frame: pl.DataFrame, year: str, parts: tuple[str, ...]) -> pl.Series:
    """Numbers such as 20240315. A month or a day that is missing or impossible is the last that it could be."""
    years, months, *days = (
        pl.col(name).cast(pl.Float64, strict=False).cast(pl.Int64, strict=False) for name in (year, *parts)
    )
    is_month = months.is_between(1, 12)
    months = pl.when(is_month).then(months).otherwise(12)
    numbers = years * 100 + months
    if days:
        last = pl.date(years.clip(1, 9999), months, 1).dt.month_end().dt.day()
        numbers = numbers * 100 + pl.when(is_month & days[0].is_between(1, last)).then(days[0]).otherwise(
            last
        )
    return frame.select(pl.when(years > 0).then(numbers).alias(year)).to_series()
