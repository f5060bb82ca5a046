"""What a tabular feature is, and which exact aggregates there are."""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.paths import Anchor, Path, paths_from
from reldl.features.encoding.values import commonest
from reldl.utils.jit import Array
from reldl.utils.magnitudes import middle_and_spread

AGGREGATES = "aggregates"
"""The name of the block of exact aggregates."""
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
        if self.offset == 0 and self.scale == 1:
            return [self.column, self.value]
        return [self.column, self.value, self.offset, self.scale]

    @classmethod
    def from_list(cls, stored: list[Any]) -> "Measure":
        column, value, *rescaling = stored
        offset, scale = rescaling or (0.0, 1.0)
        return cls(column=column, value=value, offset=offset, scale=scale)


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
    """One column of a model's table: a statistic of a measure, over a window of the rows along a path."""

    path: Path
    measure: Measure
    statistic: str
    window: str = "ever"
    block: str = AGGREGATES
    """The name of the `FeatureBlock` that computes it. To other blocks, the fields above mean what they choose."""

    @property
    def is_aggregate(self) -> bool:
        """Whether it is an exact aggregate, and so can be traced to the rows along its path."""
        return self.block == AGGREGATES

    def __str__(self) -> str:
        window = f" {self.window}" if self.path.down or self.window != "ever" else ""
        return f"{self.path}: {self.statistic}({self.measure}){window}"

    def to_list(self) -> list[Any]:
        """The feature as JSON values, without its entity and block."""
        path = self.path
        links = [path.anchor.latest, path.anchor.parent, path.up, *path.down]
        stored_links = [_link_to_list(link) if link else None for link in links]
        further = map(_link_to_list, path.anchor.further)
        return [stored_links, self.measure.to_list(), self.statistic, self.window, *further]

    @classmethod
    def from_list(cls, stored: list[Any], entity: str, block: str = AGGREGATES) -> "Feature":
        stored_links, measure, statistic, window, *stored_further = stored
        latest, parent, up = (_link_from_list(link) if link else None for link in stored_links[:3])
        down = tuple(_link_from_list(link) for link in stored_links[3:])
        further = tuple(map(_link_from_list, stored_further))
        path = Path(Anchor(entity, latest=latest, parent=parent, further=further), down=down, up=up)
        return cls(
            path=path, measure=Measure.from_list(measure), statistic=statistic, window=window, block=block
        )


def _link_to_list(link: Link) -> list[Any]:
    return [link.child, list(link.columns), link.parent, list(link.references)]


def _link_from_list(stored: list[Any]) -> Link:
    child, columns, parent, references = stored
    return Link(child=child, columns=tuple(columns), parent=parent, references=tuple(references))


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
_MOST_OWN_VALUES = 32
"""So many of a category's commonest values get a feature in a single row."""
_MOST_AGGREGATED_VALUES = 6
"""And so many are aggregated over several rows."""


def fits_schema(feature: Feature, schema: Schema) -> bool:
    """Whether it is an aggregate that `candidates` could give under the schema."""
    path = feature.path
    aggregates = _OF_ROWS + _OF_NUMBERS + _OF_VALUES if path.down else _OF_OWN_ROW
    return (
        path.links.issubset(schema.links)
        and feature.measure.column in (None, *schema[path.table].types)
        and (feature.statistic, feature.window) in aggregates
    )


def candidates(snapshot: Snapshot, entity: str, until: int) -> Iterator[Feature]:
    """Every exact aggregate, nearest first. Categories are those frequent among the rows before `until`."""
    schema = snapshot.schema
    measures: dict[str, list[Measure]] = {}
    for path in paths_from(schema, entity):
        if path.table not in measures:
            measures[path.table] = list(_measures(snapshot, path.table, until))
        if path.down:
            yield from _of_several_rows(schema, path, measures[path.table])
        else:
            yield from _of_one_row(schema[path.table], path, measures[path.table])


def _of_one_row(table: Table, path: Path, measures: list[Measure]) -> Iterator[Feature]:
    times = [measure for measure in measures if _is_time(table, measure)]
    if table.is_timed:
        times.insert(0, Measure())
    for measure in times:
        yield Feature(path, measure, "age")
        yield Feature(path, measure, "days since anniversary")
    for measure in measures:
        if not _is_time(table, measure):
            yield Feature(path, measure, "value")


def _of_several_rows(schema: Schema, path: Path, measures: list[Measure]) -> Iterator[Feature]:
    is_timed = any(schema[link.child].is_timed for link in path.down)
    # The path without its last step up counts the same rows.
    if not path.up:
        measures = [Measure(), *measures]
    seen = Counter[str | None]()
    for measure in measures:
        seen[measure.column] += 1
        if seen[measure.column] > _MOST_AGGREGATED_VALUES or _is_time(schema[path.table], measure):
            continue
        if not measure.column:
            aggregates = _OF_ROWS
        elif measure.value is None:
            aggregates = _OF_NUMBERS
        else:
            aggregates = _OF_VALUES
        for statistic, window in aggregates:
            if is_timed or window == "ever":
                yield Feature(path, measure, statistic, window)


def _is_time(table: Table, measure: Measure) -> bool:
    return table.types[measure.column].is_temporal if measure.column else False


def _measures(snapshot: Snapshot, table: str, until: int) -> Iterator[Measure]:
    past = snapshot.past_rows(table, until)
    for column, column_type in snapshot.schema.inputs(table).items():
        cells = snapshot.frames[table][column]
        if column_type.kind in ("category", "list"):
            values = as_items(cells.gather(past))[0] if column_type.kind == "list" else cells.gather(past)
            for value in commonest(values, _MOST_OWN_VALUES)["value"]:
                yield Measure(column, value)
        elif column_type.kind == "number":
            yield measure_of_numbers(column, cells, past)
        elif column_type.kind != "vector":
            yield Measure(column)
