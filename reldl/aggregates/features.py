"""Which summaries there are."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reldl.aggregates.paths import Anchor, Path, paths_from
from reldl.graph.kernel import Array
from reldl.schema import Link
from reldl.snapshot.cells import as_items, as_numbers, as_text
from reldl.snapshot.snapshot import Snapshot

LARGEST = 1e28
"""Numbers are held to this, so that their sums fit float32."""


class Measure(NamedTuple):
    """A number for each row: a column's value or length, or whether it holds `value`. With no column, its time."""

    column: str | None = None
    value: str | None = None

    def __str__(self) -> str:
        return f"{self.column} = {self.value}" if self.value is not None else self.column or "rows"


def measured(cells: pl.Series, value: str | None) -> Array:
    """The cells as numbers or, given a value, whether each is or lists it."""
    if value is not None and cells.dtype.is_nested():
        items, rows = as_items(cells)
        return (np.bincount(rows, as_text(items).eq_missing(value), len(cells)) > 0).astype(np.float32)
    numbers = as_numbers(cells if value is None else as_text(cells).eq_missing(value))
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
        return [links, list(self.measure), self.statistic, self.window]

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
_OWN_VALUES, _SHARED_VALUES = 32, 6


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
        elif column_type.kind != "vector":
            yield Measure(column)
