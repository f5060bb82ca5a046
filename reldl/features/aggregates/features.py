"""Which summaries there are."""

import math
import sys
from collections.abc import Iterator
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema
from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.paths import Anchor, Path, paths_from
from reldl.utils.jit import Array
from reldl.utils.magnitudes import middle_and_spread

LARGEST = 1e28
"""Numbers are held to this, so that their sums fit float32."""
_USUAL_SIZES = (1e-25, 1e25)
"""Beyond them a column nears `LARGEST`, or what LightGBM takes for zero."""
_LEAST_SPREAD = 1e-5
"""As a share of a column's size. Below it, float32 keeps only some hundred steps between its quartiles."""
_JUDGED_ROWS = 4096


class Measure(NamedTuple):
    """A number for each row: a column's value or length, or whether it holds `value`. With no column, its time."""

    column: str | None = None
    value: str | None = None
    offset: float = 0.0
    scale: float = 1.0
    """Numbers are read as `(number - offset) / scale`."""

    def __str__(self) -> str:
        if self.value is not None:
            return f"{self.column} = {self.value}"
        text = self.column or "rows"
        if self.offset:
            text = f"{text} {'-' if self.offset > 0 else '+'} {abs(self.offset)}"
        if self.scale != 1:
            text = f"({text}) / {self.scale}" if self.offset else f"{text} / {self.scale}"
        return text

    def to_list(self) -> list[Any]:
        is_rescaled = self.offset != 0 or self.scale != 1
        return list(self) if is_rescaled else [self.column, self.value]


def measure_of_numbers(column: str, cells: pl.Series, rows: Array) -> Measure:
    """The column as it is, unless float32 cannot tell the numbers in these rows apart."""
    plain = Measure(column)
    sample = cells.gather(rows[:: len(rows) // _JUDGED_ROWS + 1])
    numbers = as_numbers(sample)
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers):
        return plain
    middle, spread = middle_and_spread(numbers)
    if not spread:
        return plain
    digit = math.floor(math.log10(min(spread, sys.float_info.max)))
    offset = round(middle, -digit) if spread < abs(middle) * _LEAST_SPREAD else 0.0
    scale = 1.0 if _USUAL_SIZES[0] < spread < _USUAL_SIZES[1] else float(f"1e{max(digit, -323)}")
    rescaled = Measure(column, None, offset, scale)
    if rescaled == plain:
        return plain
    # Among few distinct numbers, one wild one can set the spread, and would squeeze the others together.
    return max(rescaled, plain, key=lambda measure: len(np.unique(measured(sample, measure))))


def measured(cells: pl.Series, measure: Measure) -> Array:
    """The cells as numbers or, given a value, whether each is or lists it."""
    value = measure.value
    if value is not None and cells.dtype.is_nested():
        items, rows = as_items(cells)
        return (np.bincount(rows, as_text(items).eq_missing(value), len(cells)) > 0).astype(np.float32)
    numbers = as_numbers(cells if value is None else as_text(cells).eq_missing(value))
    with np.errstate(over="ignore"):
        numbers -= measure.offset
        numbers /= measure.scale
    return numbers.clip(-LARGEST, LARGEST).astype(np.float32)


class Feature(NamedTuple):
    path: Path
    measure: Measure
    statistic: str
    window: str = "ever"

    def __str__(self) -> str:
        window = f" {self.window}" if self.path.down or self.window != "ever" else ""
        return f"{self.path}: {self.statistic}({self.measure}){window}"

    def to_list(self) -> list[Any]:
        """The feature as JSON values."""
        path = self.path
        links = [x and astuple(x) for x in (path.anchor.latest, path.anchor.parent, path.up, *path.down)]
        return [links, self.measure.to_list(), self.statistic, self.window]

    @classmethod
    def from_list(cls, stored: list[Any], entity: str) -> "Feature":
        links: list[Any] = [x and Link(x[0], tuple(x[1]), x[2], tuple(x[3])) for x in stored[0]]
        latest, parent, up, *down = links
        return cls(Path(Anchor(entity, latest, parent), tuple(down), up), Measure(*stored[1]), *stored[2:])


_FRACTIONS = ["in 1/64 horizon", "in 1/16 horizon", "in 1/4 horizon"]
_HORIZONS = ["in 1 horizon", "in 3 horizons", "in 12 horizons"]
_LAST = ["at last time", "of last 4 rows", "of last 16 rows"]
_OF_ROWS = [
    *(("count", window) for window in ["ever", *_FRACTIONS, *_HORIZONS]),
    *(("age", window) for window in ["ever", *_LAST]),
    ("count", "at last time"),
    ("rate", "ever"),
    ("count trend", "in 1 horizon"),
    ("count trend", "in 3 horizons"),
]
_OF_NUMBERS = [
    *(("mean", window) for window in ["ever", *_HORIZONS, *_LAST]),
    *(("sum", window) for window in ["ever", *_HORIZONS]),
    *((extreme, window) for extreme in ("min", "max") for window in ("ever", "of last 4 rows")),
    ("sum", "at last time"),
    ("spread", "of last 16 rows"),
    ("trend", "in 3 horizons"),
    ("missing share", "of last 4 rows"),
    ("missing share", "in 12 horizons"),
]
_OF_VALUES = [
    *(("mean", window) for window in ["ever", "in 3 horizons", "in 12 horizons", *_LAST]),
    ("sum", "ever"),
    ("sum", "in 1 horizon"),
]
_OF_OWN_ROW = [("value", "ever"), ("age", "ever"), ("days since anniversary", "ever")]
_OWN_VALUES, _SHARED_VALUES = 32, 6


def fits_schema(feature: Feature, schema: Schema) -> bool:
    """Whether it is a summary that `candidates` could give under the schema."""
    path = feature.path
    links = {path.anchor.latest, path.anchor.parent, *path.down, path.up} - {None}
    summaries = _OF_ROWS + _OF_NUMBERS + _OF_VALUES if path.down else _OF_OWN_ROW
    return (
        links.issubset(schema.links)
        and feature.measure.column in (None, *schema[path.table].types)
        and (feature.statistic, feature.window) in summaries
    )


def candidates(snapshot: Snapshot, entity: str, until: int) -> Iterator[Feature]:
    """Every feature, nearest first. Categories are those frequent among the rows before `until`."""
    measures: dict[str, list[Measure]] = {}
    for path in paths_from(snapshot.schema, entity):
        table = snapshot.schema[path.table]
        if path.table not in measures:
            measures[path.table] = list(_measures(snapshot, path.table, until))
        timed = any(snapshot.schema[name].is_timed for name in {link.child for link in path.down})
        if not path.down:
            times = [x for x in measures[path.table] if x.column and table.types[x.column].is_temporal]
            for measure in [Measure()] * table.is_timed + times:
                yield from (
                    Feature(path, measure, statistic) for statistic in ("age", "days since anniversary")
                )
            yield from (Feature(path, x, "value") for x in measures[path.table] if x not in times)
            continue
        shown: dict[str | None, int] = {}
        for measure in [Measure()] * (not path.up) + measures[path.table]:
            shown[measure.column] = shown.get(measure.column, 0) + 1
            if shown[measure.column] > _SHARED_VALUES or (
                measure.column and table.types[measure.column].is_temporal
            ):
                continue
            summaries = (
                _OF_ROWS if not measure.column else _OF_NUMBERS if measure.value is None else _OF_VALUES
            )
            yield from (Feature(path, measure, *x) for x in summaries if timed or x[1] == "ever")


def _measures(snapshot: Snapshot, table: str, until: int) -> Iterator[Measure]:
    past = snapshot.past_rows(table, until)
    for column, column_type in snapshot.schema.inputs(table).items():
        if column_type.kind in ("category", "list"):
            cells = snapshot.frames[table][column].gather(past)
            values = as_text(as_items(cells)[0] if column_type.kind == "list" else cells)
            counted = (
                values.drop_nulls()
                .rename("value")
                .value_counts()
                .sort("count", "value", descending=[True, False])
            )
            yield from (Measure(column, value) for value in counted["value"].head(_OWN_VALUES))
        elif column_type.kind == "number":
            yield measure_of_numbers(column, snapshot.frames[table][column], past)
        elif column_type.kind != "vector":
            yield Measure(column)
