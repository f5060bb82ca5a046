"""The cells of CSV files and sheets, which get their types only once all parts of a table are together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from reldl_connectors.engines.files.cells import decimal_mark, typed

SAMPLE_ROWS = 200
"""How many rows show where the header is, and which decimal mark is in use."""
_NULLS = ["", "NULL", r"\N"]
_SAMPLED_PARTS = 20


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame
    """Text under the header's names."""
    first_rows: pl.DataFrame
    """With all columns, whichever are selected, since any may show the decimal mark."""
    separator: str
    """Only parts with one separator are taken to spell numbers alike."""
    times: frozenset[str] = frozenset()
    """The columns in which a workbook stores nothing but dates and times. They are in ISO form."""

    def select(self, stored: dict[str, str], constants: dict[str, str | None]) -> "Grid":
        """`stored` maps the table's names of columns to this part's. The `constants` are its partitions."""
        columns = [self.cells[own].alias(name) for name, own in stored.items()]
        for name, value in constants.items():
            columns.append(pl.repeat(value, self.cells.height, dtype=pl.String, eager=True).alias(name))
        times = frozenset(name for name, own in stored.items() if own in self.times)
        return replace(self, cells=pl.DataFrame(columns), times=times)


def records(fields: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The fields that have a name, as trimmed text, without the empty rows."""
    named = fields.select(pl.nth(index).alias(f"c{index}") for index, name in enumerate(names) if name)
    cells = named.select(pl.all().str.strip_chars().str.normalize("NFC").replace(_NULLS, None))
    cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
    cells.columns = [name for name in names if name]
    return cells


def typed_together(grids: list[Grid], columns: Sequence[str], path: Path) -> pa.RecordBatch:
    """The rows of grids that have the same columns and separator, typed as if they were one file."""
    samples = [column.to_list() for grid in grids[:_SAMPLED_PARTS] for column in grid.first_rows]
    mark = decimal_mark(samples)
    arrays = []
    for name in columns:
        cells = pl.concat([grid.cells[name] for grid in grids], rechunk=True)
        if cells.count() and all(name in grid.times or not grid.cells[name].count() for grid in grids):
            arrays.append(_times(cells.to_arrow()))
            continue
        # Where commas part the fields, 1.234 is a fraction unless other numbers show otherwise.
        is_plain = grids[0].separator != ";" and not cells.str.contains(",", literal=True).any()
        arrays.append(typed(cells, path, mark or ("." if is_plain else None)))
    return pa.record_batch(arrays, names=columns)


def _times(text: pa.Array) -> pa.Array:
    has_time_of_day = pc.any(pc.match_substring(text, ":")).as_py()
    return text.cast(pa.timestamp("us") if has_time_of_day else pa.date32())
