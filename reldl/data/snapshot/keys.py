"""Finding rows by key."""

from collections.abc import Iterator
from typing import Any, cast

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from reldl.data.snapshot.array_cache import ArrayCache, duckdb_room
from reldl.data.snapshot.arrays import slices

NULL = -1
"""Stands for the row of a key with a missing part."""
ABSENT = -2
"""Stands for the row of a key that the table does not hold."""

_SPARSEST = 4
_MOST_IN_MEMORY = 2**21
_BATCH = 2**17
_MOST_SUSPECTS = 1000


def find_rows(
    keys: pl.DataFrame, table_keys: pl.DataFrame, array_cache: ArrayCache | None = None
) -> NDArray[np.int64]:
    """The position in `table_keys`, which are unique, of each row of `keys`. Columns pair up in order."""
    wanted, held = _comparable_frames(keys, table_keys)
    if wanted.height < held.height // 16:
        # Spares the join a hash table of every key.
        candidates = held["0"].is_in(wanted["0"].implode()).arg_true()
        rows = _joined(wanted, held[candidates].with_columns(row=candidates))
    elif held.width == 1 and _is_serial(held["0"]):
        rows = _looked_up(wanted["0"], held["0"])
    elif array_cache and array_cache.folder and wanted.height + held.height > _MOST_IN_MEMORY:
        rows = _joined_on_disk(wanted, held, array_cache)
    else:
        rows = _joined(wanted, held.with_row_index("row"))
    for column in wanted:
        if column.has_nulls():
            rows[column.is_null().to_numpy()] = NULL
    return rows


def at_parents(values: NDArray[Any], parents: NDArray[Any], null: float, absent: float) -> NDArray[Any]:
    """Each child's parent's value, or the given one where the parent is `NULL` or `ABSENT`."""
    gathered = values.take(parents, mode="clip") if len(values) else np.empty(len(parents), values.dtype)
    gathered[parents == NULL] = null
    gathered[parents == ABSENT] = absent
    return gathered


def repeated(keys: pl.DataFrame) -> pl.DataFrame:
    """Some of the rows that occur more than once, if any do. Those with a missing part do not count."""

    def parts() -> Iterator[pl.DataFrame]:
        return (keys[rows].fill_nan(None).drop_nulls() for rows in slices(keys.height))

    if _rises(keys.to_series()):
        return keys.clear()
    # Sorting hashes takes a fraction of the memory of a set of the keys.
    hashes = np.empty(keys.height, np.uint64)
    count = 0
    for part in parts():
        hashes[count : count + part.height] = part.hash_rows().to_numpy()
        count += part.height
    hashes = hashes[:count]
    hashes.sort()
    is_repeat = hashes[1:] == hashes[:-1]
    suspects = pl.Series(hashes[1:][is_repeat][:_MOST_SUSPECTS])
    if suspects.is_empty():
        return keys.clear()
    alike = pl.concat(part.filter(part.hash_rows().is_in(suspects.implode())) for part in parts())
    return alike.filter(alike.is_duplicated())


def _rises(column: pl.Series) -> bool:
    """Whether each is an integer above the last, as serial keys mostly are."""
    if not column.dtype.is_integer() or column.dtype in (pl.Int128, pl.UInt128) or column.has_nulls():
        return False
    parts = (column[rows.start : rows.stop + 1].to_numpy() for rows in slices(len(column)))
    return all((part[1:] > part[:-1]).all() for part in parts)


def _is_serial(keys: pl.Series) -> bool:
    if not keys.dtype.is_integer() or not len(keys) or keys.has_nulls():
        return False
    low, high = cast(tuple[int, int], (keys.min(), keys.max()))
    return high - low < _SPARSEST * len(keys) and -(2**62) < low <= high < 2**62


def _looked_up(keys: pl.Series, table_keys: pl.Series) -> NDArray[np.int64]:
    """Serial keys index an array, whose two ends stand for all that lie beyond."""
    low = cast(int, table_keys.min()) - 1
    high = cast(int, table_keys.max()) + 1

    def offsets(part: pl.Series) -> Any:
        return part.cast(pl.Int64, strict=False).fill_null(low).to_numpy().clip(low, high) - low

    row_of_key = np.full(high - low + 1, ABSENT, np.int32)
    for part in slices(len(table_keys)):
        row_of_key[offsets(table_keys[part])] = np.arange(part.start, part.stop)
    rows = np.empty(len(keys), np.int64)
    for part in slices(len(keys)):
        rows[part] = row_of_key[offsets(keys[part])]
    return rows


def _joined(keys: pl.DataFrame, numbered: pl.DataFrame) -> NDArray[np.int64]:
    rows = keys.join(numbered, on=keys.columns, how="left", maintain_order="left")["row"]
    return rows.cast(pl.Int64).fill_null(ABSENT).to_numpy(writable=True)


def _joined_on_disk(
    keys: pl.DataFrame, table_keys: pl.DataFrame, array_cache: ArrayCache
) -> NDArray[np.int64]:
    """By DuckDB, which spills what does not fit."""
    rows = np.full(keys.height, ABSENT)
    same = " AND ".join(f'a."{column}" = b."{column}"' for column in keys.columns)
    with (
        array_cache.duckdb_settings() as settings,
        duckdb.connect(config=settings) as connection,
        duckdb_room(),
    ):
        for name, frame in {"a": keys, "b": table_keys}.items():
            # Arrow has no 128-bit integers.
            numbered = frame.with_row_index("place").cast({pl.Int128: pl.String})
            connection.register(name, streamed(numbered))
        connection.sql("SET preserve_insertion_order = false")
        for batch in connection.sql(f"SELECT a.place, b.place FROM a JOIN b ON {same}").to_arrow_reader():
            rows[batch[0].to_numpy()] = batch[1].to_numpy()
    return rows


def streamed(frame: pl.DataFrame) -> pa.RecordBatchReader:
    """The frame for DuckDB to read once. Its strings are converted a slice at a time."""
    parts = (frame[rows].to_arrow() for rows in slices(frame.height, frame.width))
    batches = (batch for part in parts for batch in part.to_batches(_BATCH))
    return pa.RecordBatchReader.from_batches(frame.clear().to_arrow().schema, batches)


def _comparable_frames(keys: pl.DataFrame, table_keys: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both frames with the same types, and with their columns named by position."""
    wanted: dict[str, pl.Series] = {}
    held: dict[str, pl.Series] = {}
    for position, (ours, theirs) in enumerate(zip(keys, table_keys, strict=True)):
        name = str(position)
        wanted[name], held[name] = _comparable(ours, theirs)
    return pl.DataFrame(wanted), pl.DataFrame(held)


def _comparable(ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Bring two key columns to one type without making different keys equal."""
    ours = exact(ours)
    theirs = exact(theirs)
    if ours.dtype == theirs.dtype:
        return ours, theirs
    common: pl.DataType = pl.String()
    if ours.dtype.is_integer() and theirs.dtype.is_integer():
        common = pl.Int128()
    elif ours.dtype.is_temporal() and theirs.dtype.is_temporal():
        common = pl.Datetime("us")
    elif ours.dtype.is_nested() or theirs.dtype.is_nested() or pl.Binary in (ours.dtype, theirs.dtype):
        return ours.clear(len(ours)).cast(pl.Null).cast(theirs.dtype), theirs
    return ours.cast(common), theirs.cast(common)


def exact(keys: pl.Series) -> pl.Series:
    """Whole numbers as integers: pandas turns an integer column with gaps into floats."""
    if keys.dtype.is_float():
        keys = keys.fill_nan(None)
    if keys.dtype.is_float() or keys.dtype.is_decimal():
        whole = keys.cast(pl.Int128, strict=False)
        if whole.null_count() == keys.null_count() and (keys == keys.floor()).all():
            return whole
    return keys


def distinct_keys(columns: list[pl.Series]) -> pl.Series:
    """Every value in the columns once, in order, in a type that holds them all."""
    filled = [column.unique().drop_nulls() for column in columns if column.count()] or [columns[0].clear()]
    keys = filled[0]
    for column in filled[1:]:
        keys = pl.concat(_comparable(keys, column))
    keys = exact(keys).drop_nulls().unique().sort()
    if keys.dtype == pl.Int128 and (keys.abs() < 2**63).all():
        return keys.cast(pl.Int64)
    return keys
