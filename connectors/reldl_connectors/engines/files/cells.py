"""A column of text as the numbers or booleans that it spells. Codes and dates stay text."""

import warnings
from pathlib import Path

import polars as pl
import pyarrow as pa

from reldl_connectors.batches import from_numerals
from reldl_connectors.errors import ConnectorError
from reldl_connectors.missing import MISSING_WORDS

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?")
_MISSING_IN_FILES = (*MISSING_WORDS, *_SPREADSHEET_ERRORS, "n.a.", ".", "\N{EN DASH}", "\N{EM DASH}")
# Missing only among numbers and dates: among words, NA may be Namibia.
_MISSING = f"(?i)^({'|'.join(map(pl.escape_regex, _MISSING_IN_FILES))})$"
_CODE = r"^(-?0[0-9]|\+[0-9 ]+$|[0-9]+[eE][0-9]+$)"
_FRACTION = r"^[^\w]*([0-9][0-9, ]*[.,]|[0-9]{1,3}(\.[0-9]{3})+,)[0-9]+ ?[^0-9.,]{0,8}$"
_NO_BREAK_SPACE = "\u00a0"
_SAMPLE = 1000
_MOST_WORDS = 0.05
"""The share of distinct values that may be words in a column of numbers."""


def typed(cells: pl.Series, path: Path, decimal: str | None) -> pa.Array:
    """`decimal` is the mark that the rest of the file uses, if it shows one."""
    encoded = cells.to_arrow().dictionary_encode()  # Most columns repeat a few values.
    return _typed(pl.Series(cells.name, encoded.dictionary), path, decimal).take(encoded.indices)


def _typed(cells: pl.Series, path: Path, decimal: str | None) -> pa.Array:
    values = cells.set(are_missing(cells), None)
    present = values.drop_nulls()
    if present.is_empty():
        return cells.to_arrow()
    # A sample rules most columns out, which spares the passes over all rows.
    sample = present.head(_SAMPLE)
    if _are_booleans(sample) and _are_booleans(present):
        return (values.str.to_lowercase() == "true").to_arrow()
    if _marks(_tidy(sample)):
        numerals = _tidy(values)
        marks = _marks(numerals)
        if len(marks) == 1:
            return _as_numbers(numerals, marks)
        if marks:
            return _as_numbers(numerals, decimal or _undisputed(numerals, path))
    if _are_spoilt_numbers(present) and (plain := _with_plain_numbers(values, path, decimal)) is not None:
        return plain.to_arrow()
    return join_lookalikes(values if present.str.contains(r"^[0-9]").all() else cells).to_arrow()


def _as_numbers(numerals: pl.Series, mark: str) -> pa.Array:
    return from_numerals(_plain(numerals, mark).to_arrow())


def _plain(numerals: pl.Series, mark: str) -> pl.Series:
    plain = numerals.str.replace_all(f"[{_other(mark)} ']", "").str.replace(",", ".", literal=True)
    return plain.str.replace(r"^(-?)\.", "${1}0.")


def are_missing(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_MISSING).fill_null(True)


def are_numbers(cells: pl.Series) -> pl.Series:
    numerals = _tidy(cells)
    return numerals.str.contains(_number(".")) | numerals.str.contains(_number(","))


def decimal_mark(columns: list[list[str]]) -> str | None:
    """The one mark that the columns of numbers agree on."""
    shown = set()
    for column in columns:
        filled = [cell for cell in column if cell]
        if any("." in cell or "," in cell for cell in filled):
            cells = pl.Series(filled, dtype=pl.String)
            marks = _marks(_tidy(cells.filter(~are_missing(cells))))
            if len(marks) == 1:
                shown.add(marks)
    return shown.pop() if len(shown) == 1 else None


def join_lookalikes(text: pl.Series) -> pl.Series:
    """Text copied from a web page has no-break spaces, and would be a second category that looks the same.

    Text that never occurs with plain spaces stays as it is, since it may be a key that another table spells so.
    """
    odd = text.filter(text.str.contains(_NO_BREAK_SPACE, literal=True)).unique()
    if odd.is_empty():
        return text
    plain = odd.str.replace_all(_NO_BREAK_SPACE, " ", literal=True)
    has_twin = plain.is_in(text.implode())
    return text.replace(odd.filter(has_twin), plain.filter(has_twin))


def _are_booleans(cells: pl.Series) -> bool:
    return cells.str.contains("(?i)^(true|false)$").all()


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _number(mark: str) -> str:
    group = f"[{_other(mark)} ']"
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    if mark == ",":  # Only points follow Indian groups. Without a fraction, 10.100.100.100 is an address.
        whole = rf"([0-9]+|[1-9][0-9]{{0,2}}(({group}[0-9]{{3}}){{1,2}}|({group}[0-9]{{3}})+,[0-9]+$))"
    return rf"^[-+]?(({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


def _tidy(cells: pl.Series) -> pl.Series:
    """Digits, signs and spaces as a programmer would type them, without a currency that all share."""
    if cells.str.contains(r"^[-+]?[0-9.,]+$").all():
        return cells
    cells = cells.str.normalize("NFKC").str.replace_many({"\u2212": "-", "\u2019": "'"})
    cells = cells.str.replace(r"^\((.*[.,].*|\p{Sc}.*|[0-9]+)\)$", "-$1").str.replace(r"^([^-]+)-$", "-$1")
    if cells.str.extract(r"(\p{Sc})").drop_nulls().n_unique() == 1:
        cells = cells.str.replace(r"^(-?)\p{Sc} ?| ?\p{Sc}$", "$1")
    return cells


def _marks(numerals: pl.Series) -> str:
    """The decimal marks under which every value is a number."""
    if numerals.str.contains(_CODE).any():
        return ""
    return "".join(mark for mark in ".," if numerals.str.contains(_number(mark)).all())


def _undisputed(numerals: pl.Series, path: Path) -> str:
    """A mark for numbers that read under both, provided that they read the same."""
    doubtful = numerals.filter(numerals.str.contains("[.,]"))
    if doubtful.is_empty():
        return "."
    raise ConnectorError(
        f"In column {numerals.name!r} of {path}, {doubtful[0]!r} may have a thousands separator or a decimal "
        "mark, and no other number in the file says which. Save it with commas between fields, decimal "
        "points and no thousands separators, or read it yourself and pass a dict of frames."
    )


def _are_spoilt_numbers(cells: pl.Series) -> bool:
    """Codes are whole, so text with fractions in most cells was meant as numbers."""
    sample = cells.head(_SAMPLE)
    return sample.str.contains(_FRACTION).sum() * 2 > len(sample)


def _with_plain_numbers(values: pl.Series, path: Path, decimal: str | None) -> pl.Series | None:
    """Text in which the numbers are spelt as a program reads them, beside a few words. None if they are not few."""
    is_number = are_numbers(values).fill_null(False)
    words = values.filter(~is_number).drop_nulls()
    reason = f"{words[0]!r} is not a number" if len(words) else "its numbers are not all spelt one way"
    warnings.warn(f"Column {values.name!r} of {path} is read as text, since {reason}.", stacklevel=2)
    numerals = _tidy(values.set(~is_number, None))
    marks = _marks(numerals)
    mark = marks if len(marks) == 1 else decimal
    # Among many others, 1,2 may be a list of two.
    if not (mark and mark in marks) or len(words) > _MOST_WORDS * len(values):
        return None
    return _plain(numerals, mark).fill_null(values)
