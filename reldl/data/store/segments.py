"""A table as Arrow files in Polars' own layout, so that reading them is only mapping them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from uuid import uuid4

import polars as pl
import pyarrow as pa

from reldl.data.store.files import damaged, open_private
from reldl_connectors import concat, portable, widening

SEGMENT_ROWS = 2**20
SEGMENT_BYTES = 2**27
_STEP_ROWS = 2**17
_MOST_SMALL_SEGMENTS = 16


def write_segments(batches: Iterable[pa.RecordBatch], folder: Path) -> list[Path]:
    """One file or more. Their types may still differ, which `unified` puts right."""
    files: list[Path] = []
    pending: list[pa.RecordBatch] = []
    rows = 0
    size = 0
    for batch in batches:
        for start in range(0, len(batch) or 1, _STEP_ROWS):
            pending.append(batch.slice(start, _STEP_ROWS))
            rows += len(pending[-1])
            size += pending[-1].nbytes
            if rows >= SEGMENT_ROWS or size >= SEGMENT_BYTES:
                files.append(_write(_joined(pending), folder))
                rows = 0
                size = 0
    if rows or not files:
        files.append(_write(_joined(pending), folder))
    return files


def unified(files: Sequence[Path], folder: Path) -> list[Path]:
    """The segments in the types that `concat` would give. Any that must change is written anew in `folder`."""
    tables = [_table(file) for file in files]
    wideners = {}
    for position in range(tables[0].num_columns):
        types = {table.field(position).type for table in tables}
        if len(types) > 1:
            wideners[position] = widening(partial(_chunks, tables, position))
    if not wideners:
        return list(files)
    segments = []
    for file, table in zip(files, tables, strict=True):
        stored = _frame(table)
        columns = stored.get_columns()
        for position, widen in wideners.items():
            (cells,) = _chunks([table], position)
            columns[position] = pl.Series(widen(cells))
        is_unchanged = [column.dtype for column in columns] == stored.dtypes
        segments.append(file if is_unchanged else _write(columns, folder))
    return segments


def compacted(files: Sequence[Path], folder: Path) -> list[Path]:
    """The segments, with the small ones that many refreshes leave at the end merged into one."""
    start = len(files)
    while start and _is_small(files[start - 1]):
        start -= 1
    if len(files) - start <= _MOST_SMALL_SEGMENTS:
        return list(files)
    batches = (as_batch(_frame(_table(file))) for file in files[start:])
    return [*files[:start], *write_segments(batches, folder)]


def mapped(files: Sequence[Path], names: Iterable[str]) -> pl.DataFrame:
    """The segments as one frame with these column names. No cell is read or copied."""
    frame = _frame(pa.concat_tables(map(_table, files)))
    frame.columns = list(names)
    return frame


def as_batch(frame: pl.DataFrame) -> pa.RecordBatch:
    """Stored rows, as a source would give them."""
    return pa.record_batch([portable(column.rechunk().to_arrow()) for column in frame], names=frame.columns)


def slices(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    return frame.iter_slices(SEGMENT_ROWS)


def _joined(batches: list[pa.RecordBatch]) -> list[pl.Series]:
    """Empties `batches`, and lets each of their columns go as soon as it is converted."""
    columns = concat(batches).columns
    batches.clear()
    # Even a single chunk is copied: a slice would bring all of its parent's text into the file.
    return [pl.Series(pa.concat_arrays(columns.pop(0).chunks)) for _ in range(len(columns))]


def _write(columns: list[pl.Series], folder: Path) -> Path:
    path = folder / f"{uuid4().hex}.arrow"
    # Polars copies decimals that are not aligned to 16 bytes, and Arrow promises 8. A longer name shifts them.
    for padding in ("", "_" * 8):
        names = [str(position) for position in range(len(columns))]
        names[0] += padding
        frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
        with open_private(path, "wb") as file:
            try:
                frame.write_ipc(file, compat_level=pl.CompatLevel.newest(), record_batch_size=len(frame) or 1)
            except pl.exceptions.ComputeError as error:
                raise OSError(str(error)) from None
        if _is_aligned(_table(path)):
            break
    return path


def _is_aligned(table: pa.Table) -> bool:
    chunks = [chunk for column in table.columns if "decimal" in str(column.type) for chunk in column.chunks]
    return all(chunk.buffers()[-1].address % 16 == 0 for chunk in chunks if chunk.buffers()[-1])


def _is_small(file: Path) -> bool:
    return _table(file).num_rows < SEGMENT_ROWS / 2 and file.stat().st_size < SEGMENT_BYTES / 2


def _table(file: Path) -> pa.Table:
    try:
        with pa.memory_map(str(file)) as source:
            table = pa.ipc.open_file(source).read_all()
    except (FileNotFoundError, PermissionError, pa.ArrowInvalid):
        raise damaged(file) from None
    return table.rename_columns([str(i) for i in range(table.num_columns)])


def _frame(table: pa.Table) -> pl.DataFrame:
    frame = pl.from_arrow(table, rechunk=False)
    assert isinstance(frame, pl.DataFrame)
    return frame


def _chunks(tables: list[pa.Table], column: int) -> Iterator[pa.Array]:
    return (portable(table.column(column).combine_chunks()) for table in tables)
