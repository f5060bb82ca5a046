"""Values as CSV cells that no spreadsheet runs, and back."""

import polars as pl

from reldl_connectors.writers.rules import in_naive_utc, nested_as_json

# Text that only looks escaped is escaped too, so that one apostrophe can always be taken off again.
_FORMULA = r"'*(?:\s*[-=+@]|[\t\r])"
_NUMBER = r"^-[0-9.]+$"


def as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Every column as text, under its own name."""
    return pl.DataFrame([_cells(column) for column in frame])


def escaped(text: pl.Series) -> pl.Series:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    is_formula = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(text.name)


def unescaped(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^'({_FORMULA})", "${1}")


def _cells(column: pl.Series) -> pl.Series:
    column = nested_as_json(column)
    if column.dtype == pl.Datetime:
        return in_naive_utc(column).dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.String:
        return escaped(column)
    return column.cast(pl.String)
