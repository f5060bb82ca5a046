"""Which hundred years a column's two-digit years stand for.

The choice becomes part of the format, so a model reads a value alike in whatever year it is used.
"""

from datetime import date
from itertools import pairwise

import polars as pl

from reldl.data.discovery.words import BEGINNING, BIRTH, INSERTION, has_word, vocabulary
from reldl.data.snapshot.moments import is_real, read_moments
from reldl.utils.caller import warn

_STANDARD_FIRST_YEAR = 1970
"""What `%y` alone means."""
_FIRST_YEAR_OF_BIRTHS = 1930
_BYGONE = BIRTH | vocabulary("birthdate death deceased died dod")
_COMING = vocabulary("deadline due exp expiration expire expires expiry matures maturity renewal")
_MARGIN = 10
"""Years kept free on either side of those seen, for rows that come later."""


def with_century(table: str, column: pl.Series, format: str | None) -> str | None:
    """The format, with its first year if it has a `%y` whose standard reading does not suit the column."""
    if format is None or "%y" not in format:
        return format
    # Dates in ISO form are read too, but need no century.
    short = column.filter(~column.str.contains(r"^\s*\d{4}-")).unique()
    moments = read_moments(short, format).filter(is_real(pl.col("wall")))
    endings = set(moments["wall"].dt.year() % 100)
    if not endings:
        return format
    years, is_doubtful = _years(column.name, endings, date.today().year)
    first_year = _first_year(years, is_bygone=has_word(column.name, _BYGONE))
    chosen = format if first_year == _STANDARD_FIRST_YEAR else f"{format} from {first_year}"
    if is_doubtful:
        warn(
            f"Column {column.name!r} of table {table!r} has two-digit years, which are read as {years[0]} to "
            f"{years[-1]}. If that is wrong, change the first year in its type, "
            f"'date({format} from {first_year})', or export it with four digits."
        )
    return chosen


def _years(name: str, endings: set[int], this_year: int) -> tuple[list[int], bool]:
    """The likeliest years with these endings, in order, and whether others are nearly as likely."""
    is_telling = True
    if has_word(name, _BYGONE):
        last_year = this_year
    elif has_word(name, _COMING):
        last_year = this_year + 50
    elif has_word(name, BEGINNING | INSERTION):
        last_year = this_year + 10
    else:
        last_year = this_year + 20
        is_telling = False
    expected = years = _ending_by(last_year, endings)
    if expected[0] < last_year - 95:
        # The years reach back to the edge, so some that seem late may be the earliest of the run.
        edges = range(last_year, last_year - 21, -1)
        years = min((_ending_by(edge, endings) for edge in edges), key=lambda run: run[-1] - run[0])
    is_split = any(later - earlier > 20 for earlier, later in pairwise(years))
    is_remote = not is_telling and (years[0] < _STANDARD_FIRST_YEAR or years[-1] > this_year + 10)
    return years, is_split or is_remote or years != expected or len(years) == 100


def _ending_by(last_year: int, endings: set[int]) -> list[int]:
    return sorted(last_year - (last_year - ending) % 100 for ending in endings)


def _first_year(years: list[int], *, is_bygone: bool) -> int:
    """The start of a century that holds the years with room to spare, and is as near the usual one as can be."""
    margin = min(_MARGIN, (99 - (years[-1] - years[0])) // 2)
    usual = _FIRST_YEAR_OF_BIRTHS if is_bygone else _STANDARD_FIRST_YEAR
    return max(years[-1] + margin - 99, min(usual, years[0] - margin))
