"""How a model should read a column that holds neither keys nor times."""

import polars as pl

from reldl.data.discovery.delimited import find_delimiter, may_be_delimited
from reldl.data.discovery.key_names import key_name
from reldl.data.discovery.time_types import Reading
from reldl.data.discovery.words import CODES, IDENTIFIERS, MEASURES, has_word
from reldl.data.schema import ColumnType, Kind
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.columns import TOLERATED, is_number, read_lists, read_numbers
from reldl.data.snapshot.keys import exact
from reldl.data.snapshot.moments import is_blank

_FEW = 20
"""So few distinct values make a category however small the table."""
_NUMBERINGS = ("no", "nr", "nbr", "num", "number")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_NUMERIC_TYPES = ("INT", "DEC", "NUM", "REAL", "FLOA", "DOUB", "MONEY")


def find_type(column: pl.Series, declared: str) -> Reading:
    # One list of another length is enough to rule out vectors.
    kind, why = _find(column if column.dtype == pl.List else column[sampled(len(column))], declared)
    return Reading(ColumnType(kind), f"{why}.")


def find_delimited(column: pl.Series) -> Reading | None:
    """A list, if the column holds its items as text with a separator."""
    if column.dtype != pl.String:
        return None
    cells = column[sampled(len(column))]
    if not may_be_delimited(cells):
        return None
    values = cells.unique()
    values = values.filter(~is_blank(values))
    if values.str.starts_with("[").any() or not (format := find_delimiter(values)):
        return None
    return Reading(ColumnType("list", format), "Delimited text, whose items recur in other combinations.")


def only_names_rows(part: pl.Series) -> bool:
    """Whether a part of a key is a serial id, or counts rows from 0 or 1 as a line number does."""
    values = exact(part[sampled(len(part))]).drop_nulls()
    if not values.dtype.is_integer():
        return values.n_unique() * 2 > len(values)
    counts = values.alias("value").value_counts(name="rows").sort("value")
    steps = counts["value"].diff().drop_nulls()
    # Each group has a first row, and fewer have a second.
    is_count = (
        counts["value"].min() in (0, 1) and (steps == 1).all() and counts["rows"].is_sorted(descending=True)
    )
    is_id = key_name(part.name).marker and CODES.isdisjoint(key_name(part.name).stem)
    return bool(is_count or is_id or counts.height * 2 > len(values))


def _find(column: pl.Series, declared: str) -> tuple[Kind, str]:
    dtype = column.dtype
    if is_number(dtype):
        if dtype.is_numeric() and _is_code_name(column.name) and exact(column).dtype.is_integer():
            return _by_repetition(column.drop_nulls().unique_counts(), "Whole numbers named as a code")
        return "number", "Stored as numbers"
    if not column.count():
        return "unused", "It has no values"
    if isinstance(dtype, pl.List):
        return _from_lists(column)
    if dtype == pl.String:
        return _from_text(column, declared)
    return "unused", f"Stored as {'bytes' if dtype == pl.Binary else dtype}, which no encoder reads"


def _is_code_name(column: str) -> bool:
    name = key_name(column)
    if name.marker in _NUMBERINGS:  # A phone number is a code, but a round number counts.
        return not (CODES | {"account", "card", "serial"}).isdisjoint(name.stem)
    return bool(name.marker) or (not name.is_amount and not CODES.isdisjoint(name.stem[-1:]))


def _from_lists(column: pl.Series) -> tuple[Kind, str]:
    assert isinstance(column.dtype, pl.List)
    inner = column.dtype.inner
    lengths = column.list.len().drop_nulls().unique()
    if inner.is_float() or inner.is_decimal():
        if len(lengths) == 1 and lengths[0]:
            return "vector", f"Lists of {lengths[0]} numbers each"
        return "unused", "Lists of fractions that differ in length"
    if inner.is_integer() or inner in (pl.String, pl.Boolean):
        return "list", "Lists of values"
    return "unused", f"Lists of {inner}, which no encoder reads"


def _from_text(column: pl.Series, declared: str) -> tuple[Kind, str]:
    counts = column.alias("value").value_counts(name="rows")
    counts = counts.filter(~is_blank(counts["value"]))
    values = counts["value"]
    rows = int(counts["rows"].sum())

    def nearly_all(matches: pl.Series) -> bool:
        return len(values) > 0 and counts["rows"].filter(~matches).sum() <= TOLERATED * rows

    if nearly_all(values.str.contains(r"^\s*[\[{]")):
        if nearly_all(read_lists(values).is_not_null()):
            kind, why = _from_lists(read_lists(column))
            return kind, f"{why}, as JSON"
        if nearly_all(values.str.contains(r'^\s*(\[\s*)*(\{\s*["}]|\[|\])')):
            return (
                "unused",
                "Nested JSON, whose fields may hold later knowledge; select those wanted in a view",
            )
    # A leading zero or plus sign marks a code: 007 is not 7.
    if not _is_code_name(column.name) and not values.str.contains(r"^\s*(0\d|\+)").any():
        told = any(word in declared.partition("<")[0] for word in _NUMERIC_TYPES) or has_word(
            column.name, MEASURES
        )
        has_fractions = values.str.contains(r"\.\d").any()
        is_varied = len(values) > _FEW and not has_word(column.name, IDENTIFIERS)
        if (told or has_fractions or is_varied) and nearly_all(read_numbers(values).is_not_null()):
            return "number", "Numbers stored as text"
    if _is_prose(values, rows):
        return "text", "Varied, and of several words"
    return _by_repetition(counts["rows"], "Text")


def _is_prose(values: pl.Series, rows: int) -> bool:
    def many_have(words: int, part: float) -> bool:
        pattern = rf"(\pL\S*\s+\S*){{{words - 1}}}\pL|{_UNSPACED}{{{2 * words}}}"
        return values.str.contains(pattern).sum() > part * len(values)

    if len(values) * 2 > rows:
        return many_have(2, 0.3) if len(values) > _FEW else many_have(4, 0.5)
    return len(values) > 1000 and many_have(6, 0.5)


def _by_repetition(counts: pl.Series, what: str) -> tuple[Kind, str]:
    """`counts` says how many rows have each distinct value."""
    rows = int(counts.sum())
    distinct = len(counts)
    why = f"{what}, with {distinct:,} distinct in {rows:,} values"
    # Values that recur are worth learning even among a long tail of ones that do not.
    if distinct <= _FEW or (counts == 1).sum() * 2 <= rows:
        return "category", why
    return "unused", f"{why}: a model could only memorise rows by it"
