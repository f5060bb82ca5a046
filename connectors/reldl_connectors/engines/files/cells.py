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
_NO_BREAK_SPACE = "\u00a0"
_SAMPLE = 1000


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
    _warn_of_spoilt_numbers(present, path)
    warn_of_lookalikes(present, path)
    return (values if present.str.contains(r"^[0-9]").all() else cells).to_arrow()


def _as_numbers(numerals: pl.Series, mark: str) -> pa.Array:
    plain = numerals.str.replace_all(f"[{_other(mark)} ']", "").str.replace(",", ".", literal=True)
    return from_numerals(plain.str.replace(r"^(-?)\.", "${1}0.").to_arrow())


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


def warn_of_lookalikes(text: pl.Series, path: Path) -> None:
    """Text copied from a web page has no-break spaces, and would be a second category that looks the same."""
    odd = text.filter(text.str.contains(_NO_BREAK_SPACE, literal=True))
    if odd.is_empty():
        return
    duplicates = odd.filter(odd.str.replace_all(_NO_BREAK_SPACE, " ", literal=True).is_in(text.implode()))
    if len(duplicates):
        warnings.warn(
            f"Column {text.name!r} of {path} has {duplicates[0]!r} both with a no-break space and with a plain "
            "one, which are different values. Replace the no-break spaces if they are meant to be the same.",
            stacklevel=2,
        )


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


def _warn_of_spoilt_numbers(cells: pl.Series, path: Path) -> None:
    """Codes are whole, so text with fractions in most cells was meant as numbers."""
    sample = cells.head(_SAMPLE)
    if sample.str.contains(r"^[^\w]*[0-9][0-9, ]*[.,][0-9]+ ?[^0-9.,]{0,8}$").sum() * 2 > len(sample):
        odd = cells.filter(~are_numbers(cells))
        reason = f"{odd[0]!r} is not a number" if len(odd) else "its numbers are not all spelt one way"
        warnings.warn(f"Column {cells.name!r} of {path} is read as text, since {reason}.", stacklevel=2)
