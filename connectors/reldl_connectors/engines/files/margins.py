"""Rows at the head and the foot of a CSV file or a sheet that would pass for records and turn numbers into text."""

import re

import polars as pl

from reldl_connectors.engines.files.cells import are_missing, are_numbers
from reldl_connectors.errors import ConnectorError

_SAMPLE = 200
_TOTAL = r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal)\b.{0,12}"


def refuse_margins(text: pl.DataFrame, place: str) -> None:
    if text.height > 2:
        _refuse_units_row(text, place)
        _refuse_footer(text, place)


def _refuse_units_row(text: pl.DataFrame, place: str) -> None:
    top = [cells.filter(~are_missing(cells)) for cells in text.head(_SAMPLE) if not are_missing(cells[:1])[0]]
    above_numbers = [cells[:1] for cells in top if len(cells) > 2 and are_numbers(cells[1:]).all()]
    if not above_numbers or any(are_numbers(cell)[0] for cell in above_numbers):
        return
    if len(above_numbers) > 1 or _has_the_only_gap(text, row=0):
        raise ConnectorError(
            f"The row under the header of {place} has {above_numbers[0][0]!r} above numbers, like a row of "
            "units or a second header. Delete it."
        )


def _refuse_footer(text: pl.DataFrame, place: str) -> None:
    first, *others = [cells for cells in text if cells[-1] is not None]
    label = first[-1]
    above = first.head(min(_SAMPLE, text.height // 2 + 1)).drop_nulls()
    ends_numbers = are_numbers(above).all() and not are_numbers(first[-1:])[0]
    ends_codes = " " in label and not above.str.contains(" ").any()
    has_gap = _has_the_only_gap(text, row=-1)
    is_total = re.fullmatch(_TOTAL, label) and (has_gap or ends_numbers)
    if is_total or (has_gap and not others and (ends_numbers or ends_codes)):
        raise ConnectorError(
            f"The last row of {place} ({label!r}) is a total or a note, not a record. Delete it."
        )


def _has_the_only_gap(text: pl.DataFrame, row: int) -> bool:
    return any(cells[row] is None and cells.null_count() == 1 for cells in text)
