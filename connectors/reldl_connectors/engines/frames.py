"""A dict of Polars, pandas or Arrow frames."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from datetime import datetime
from typing import Any

import polars as pl
import pyarrow as pa

from reldl_connectors.batches import from_numerals, from_values
from reldl_connectors.catalog import Table
from reldl_connectors.connector import Connector
from reldl_connectors.decoding import Decoder
from reldl_connectors.errors import ConnectorError
from reldl_connectors.portable import as_text
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection


class Frames(Connector[None]):
    """Frames in this process, by table name. A lazy one is collected only when its rows are read."""

    def __init__(self, frames: Mapping[str, Any], scope: Scope) -> None:
        super().__init__("the dict of frames", scope, f"frames {sorted(map(str, frames))}")
        self._frames = {str(name): _accepted(str(name), frame) for name, frame in frames.items()}

    def connect(self) -> nullcontext[None]:
        return nullcontext()

    def list_tables(self, session: None, namespace: str | None) -> dict[str, bool]:
        return dict.fromkeys(self._frames, True)

    def describe(self, session: None, namespace: str | None, names: list[str]) -> Iterator[Table]:
        for name in names:
            frame = self._frames[name]
            columns = {column: str(dtype).upper() for column, dtype in _types(frame)}
            yield Table(name, columns, rows=None if isinstance(frame, pl.LazyFrame) else len(frame))

    def fetch(self, session: None, selection: Selection) -> Iterator[pa.RecordBatch]:
        frame = self._frames[selection.table]
        if isinstance(frame, pl.LazyFrame):
            frame = frame.select(pl.selectors.by_name(selection.columns)).collect()
        table = pa.table({column: _to_arrow(frame[column]) for column in selection.columns})
        batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
        decoder = Decoder(selection.table)
        return decoder.reporting(map(decoder.checked, batches))


def _accepted(name: str, frame: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        # A named index is data, and usually the key.
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        frame = frame.reset_index(levels)
        frame = frame.set_axis([str(column) for column in frame.columns], axis="columns")
    elif not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        if not hasattr(frame, "__arrow_c_stream__"):
            raise ConnectorError(
                f"Table {name!r} is a {type(frame).__name__}. Give a Polars, pandas or Arrow frame."
            )
        frame = pa.table(frame)
    columns = [column for column, _ in _types(frame)]
    if not columns:
        raise ConnectorError(f"Table {name!r} has no columns. Leave it out.")
    if len(set(columns)) < len(columns):
        raise ConnectorError(
            f"Table {name!r} has two columns {max(columns, key=columns.count)!r}. Rename one."
        )
    return frame


def _types(frame: Any) -> list[tuple[str, object]]:
    if isinstance(frame, pa.Table):
        return [(field.name, field.type) for field in frame.schema]
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return list(frame.collect_schema().items())
    return list(frame.dtypes.items())


def _to_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.ChunkedArray):
        is_period = getattr(column.type, "extension_name", None) == "pandas.period"
        return _to_arrow(column.to_pandas()) if is_period else column
    if isinstance(column, pl.Series):
        if column.dtype in (pl.Int128, pl.UInt128):
            return from_numerals(column.cast(pl.String).to_arrow())
        return _from_objects(column.to_list()) if column.dtype == pl.Object else column.to_arrow()
    if column.dtype == "category" and str(column.cat.categories.dtype).startswith("period"):
        column = column.astype(column.cat.categories.dtype)
    if str(column.dtype).startswith("period"):
        return pa.array(column.dt.start_time)
    if column.dtype != object:
        try:
            return pa.array(column)
        except (pa.ArrowException, TypeError):
            column = column.astype(object)
    return _from_objects(column.where(column.notna(), None).tolist())


def _from_objects(cells: list[Any]) -> pa.Array:
    if not any(issubclass(kind, datetime) for kind in set(map(type, cells))):
        return from_values(cells)
    cells = [_within_calendar(cell) if isinstance(cell, datetime) else cell for cell in cells]
    zones = {cell.tzinfo is None for cell in cells if isinstance(cell, datetime)}
    # Arrow would read all as it does the first, with a zone or without. As text, each keeps its own.
    return as_text(cells) if len(zones) > 1 else from_values(cells)


def _within_calendar(moment: datetime) -> datetime:
    """A pandas Timestamp can lie beyond Python's years, and Arrow would then read it as 1970 or 1972."""
    if moment.year > datetime.max.year:
        return datetime.max.replace(tzinfo=moment.tzinfo)
    if moment.year < datetime.min.year:
        return datetime.min.replace(tzinfo=moment.tzinfo)
    return moment
