"""How a model should read a column that holds neither keys nor times."""

import polars as pl

from reldl.discovery.time_types import Reading
from reldl.discovery.words import CODES, IDENTIFIERS, MEASURES, has_word, words
from reldl.schema import ColumnType, Kind
from reldl.snapshot.columns import TOLERATED, is_number, read_lists, read_numbers
from reldl.snapshot.moments import is_blank

_FEW = 20
"""So few distinct values make a category however small the table."""
_NUMERIC_TYPES = ("INT", "DEC", "NUM", "REAL", "FLOA", "DOUB", "MONEY")


def find_type(column: pl.Series, declared: str) -> Reading:
    kind, why = _find(column, declared)
    return ColumnType(kind), f"{why}."


def _find(column: pl.Series, declared: str) -> tuple[Kind, str]:
    dtype = column.dtype
    if is_number(dtype):
        if (
            dtype.is_numeric()
            and _is_code_name(column.name)
            and (column.drop_nulls().cast(pl.Float64) % 1).nan_max() in (0, None)
        ):
            return _by_repetition(column, "Whole numbers named as a code")
        return "number", "Stored as numbers"
    if not column.count():
        return "unused", "It has no values"
    if isinstance(dtype, pl.List):
        return _from_lists(column)
    if dtype == pl.String:
        return _from_text(column, declared)
    return "unused", f"Stored as {'bytes' if dtype == pl.Binary else dtype}, which no encoder reads"


def _is_code_name(name: str) -> bool:
    *first, last = words(name) or [""]
    if has_word(name, MEASURES - {"num"}) and last != "id":
        return False
    numbered = last in IDENTIFIERS and not CODES.isdisjoint(first) | (
        first[-1:] in (["account"], ["card"], ["serial"])
    )
    return last in CODES or first[:1] == ["id"] or numbered


def _from_lists(column: pl.Series) -> tuple[Kind, str]:
    assert isinstance(column.dtype, pl.List)
    inner, lengths = column.dtype.inner, column.list.len().drop_nulls().unique()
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

    def nearly_all(matches: pl.Series) -> bool:
        return len(values) > 0 and counts["rows"].filter(~matches).sum() <= TOLERATED * counts["rows"].sum()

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
        told = any(word in declared for word in _NUMERIC_TYPES) or has_word(column.name, MEASURES)
        plain = values.str.contains(r"\.\d").any() or (
            len(values) > _FEW and not has_word(column.name, IDENTIFIERS)
        )
        if (told or plain) and nearly_all(read_numbers(values).is_not_null()):
            return "number", "Numbers stored as text"
    if len(values) > _FEW and len(values) * 2 > counts["rows"].sum():
        if values.str.contains(
            r"\pL\S*\s+\S*\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{4}"
        ).sum() * 3 > len(values):
            return "text", "Mostly distinct, and of several words"
    elif len(values) > 50 * _FEW and values.str.contains(r"(\S+\s+){5}").sum() * 2 > len(values):
        return "text", "Many distinct sentences"
    elif len(values) * 2 > column.count() and values.str.contains(r"(\S+\s+){3}").sum() * 2 > len(values):
        return "text", "Mostly distinct sentences"
    return _by_repetition(column.filter(column.is_in(values.implode())), "Text")


def _by_repetition(column: pl.Series, what: str) -> tuple[Kind, str]:
    rows, distinct = column.count(), column.drop_nulls().n_unique()
    why = f"{what}, with {distinct:,} distinct in {rows:,} values"
    # Values that recur are worth learning even among a long tail of ones that do not.
    if distinct <= _FEW or (column.drop_nulls().unique_counts() == 1).sum() * 2 <= rows:
        return "category", why
    return "unused", f"{why}: a model could only memorise rows by it"
