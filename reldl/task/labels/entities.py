"""Entities by key: into rows of their table, and back into frames."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.schema import Schema
from reldl.data.snapshot.columns import conform
from reldl.data.snapshot.keys import find_rows
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error, unknown
from reldl.utils.processes import check_process
from reldl.utils.times import to_instant


def key_of(schema: Schema, table: str, role: str = "entity") -> list[str]:
    """The table's primary key. Its `role` in the task is for the error, if it has none."""
    if table not in schema.tables:
        raise unknown(f"{role} table", table, schema.tables)
    if not schema[table].primary_key:
        raise Error(
            f"The {role} table {table!r} has no primary key, so its rows cannot be named. Declare one: "
            f'connect(..., schema={{{table!r}: {{"primary_key": "id"}}}}).'
        )
    return list(schema[table].primary_key)


def output_names(schema: Schema, entity: str, beside: Collection[str]) -> dict[str, str]:
    """What each key column is called in a frame that also has the columns `beside`."""
    return {column: f"{entity}_{column}" if column in beside else column for column in key_of(schema, entity)}


def keys_at(
    snapshot: Snapshot, entity: str, rows: NDArray[np.int64], beside: Collection[str]
) -> pl.DataFrame:
    """The keys of some rows, named so that they can stand beside the columns `beside`."""
    names = output_names(snapshot.schema, entity, beside)
    return snapshot.frames[entity][list(names)][rows].rename(names)


def rows_of(snapshot: Snapshot, entity: str, keys: pl.DataFrame, origin: str) -> NDArray[np.int64]:
    """The entity table's row for each key. One that it lacks is an error."""
    key = key_of(snapshot.schema, entity)
    rows = find_rows(_as_typed(snapshot, entity, keys), snapshot.frames[entity][key], snapshot.array_cache)
    if (rows < 0).any():
        absent = keys.filter(rows < 0).unique(maintain_order=True)
        others = f" (nor are {absent.height - 1:,} others)" if absent.height > 1 else ""
        raise Error(
            f"{origin} the key {show_key(absent)}, which is not in table {entity!r}{others}. "
            f"Give only values of its key ({', '.join(key)}); in SQL, join that table to drop the rest."
        )
    return rows


def _as_typed(snapshot: Snapshot, entity: str, keys: pl.DataFrame) -> pl.DataFrame:
    """Where a part of the key is read as a time, it may still be given as stored, such as the year 2024."""
    table = snapshot.schema[entity]
    for cells, column in zip(keys, table.primary_key, strict=False):
        if column in table.types and table.types[column].is_temporal and not cells.dtype.is_temporal():
            keys = keys.with_columns(conform(entity, cells, table.types[column], snapshot.timezone))
    return keys


def show_key(keys: pl.DataFrame) -> str:
    """The first key of a frame, for messages."""
    return repr(keys.row(0) if keys.width > 1 else keys.item(0, 0))


def as_frame(frame: object) -> pl.DataFrame | None:
    """A Polars, pandas or Arrow frame as a Polars one; None for anything else."""
    check_process()
    return pl.DataFrame(frame) if hasattr(frame, "columns") else None  # type: ignore[arg-type]


def key_columns_in(frame: pl.DataFrame, schema: Schema, entity: str, what: str) -> pl.DataFrame:
    """The key columns of a user's frame: by their names, or else whatever is not a known other column."""
    others = ("cutoff", "label", "split", "weight", "prediction")
    renamed = output_names(schema, entity, others)
    names = [output_name if output_name in frame.columns else name for name, output_name in renamed.items()]
    if not set(names) <= set(frame.columns):
        unnamed = [column for column in frame.columns if column not in others]
        if len(unnamed) != 1 or len(names) != 1:
            raise Error(f"{what} has the columns {frame.columns}. It needs the key of {entity!r}: {names}.")
        names = unnamed
    return frame[names]


def cutoffs_in(frame: pl.DataFrame, what: str) -> NDArray[np.int64]:
    """The `cutoff` column of a user's frame as instants."""
    column = frame["cutoff"]
    if column.has_nulls():
        raise Error(f"{what} has a missing cutoff. Give each row one, or leave the column out.")
    if column.dtype in (pl.Datetime, pl.Date):
        return column.dt.epoch("us").to_numpy()
    distinct = column.unique()
    instants = [to_instant(value, "cutoff") for value in distinct]
    return column.replace_strict(distinct, instants, return_dtype=pl.Int64).to_numpy()
