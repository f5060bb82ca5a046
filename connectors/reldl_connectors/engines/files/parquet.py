"""A Parquet file, or a folder of them with Hive's `column=value` partitions."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from reldl_connectors.catalog import Table
from reldl_connectors.connector import MARKER, Unreadable
from reldl_connectors.engines.files.cells import typed
from reldl_connectors.source import Selection
from reldl_connectors.sql import BATCH_ROWS

SUFFIXES = (".parquet", ".pq")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def parts(path: Path) -> list[Path]:
    return [path] if path.is_file() else [x for x in _visible(path) if x.suffix.lower() in SUFFIXES]


def holds_only_parts(folder: Path) -> bool:
    return parts(folder) == _visible(folder)


def holds_scores(path: Path) -> bool:
    try:
        return any(MARKER.encode() in (pq.read_metadata(part).metadata or {}) for part in parts(path))
    except (pa.ArrowInvalid, OSError):
        return False  # `describe` says what is wrong with it, if it is wanted at all.


def describe(name: str, path: Path) -> Table | Unreadable:
    if (path / "_delta_log").exists() or (path / ".hoodie").exists():
        return Unreadable(name, "its Parquet files include deleted rows. Export it, or pass it as a frame.")
    footers = [pq.read_metadata(part) for part in parts(path)]
    first, *others = [_columns(footer.schema.to_arrow_schema()) for footer in footers]
    if any(other.keys() != first.keys() for other in others):
        return Unreadable(name, "its Parquet files have different columns. Keep one table in a folder.")
    partitions = {key: str(values.type).upper() for key, values in _partitions(path).items()}
    return Table(name, first | partitions | first, rows=sum(footer.num_rows for footer in footers))


def fetch(path: Path, selection: Selection) -> Iterator[pa.RecordBatch]:
    partitions = _partitions(path)
    for index, part in enumerate(parts(path)):
        # By default Arrow would hold whole row groups, of any size.
        with pq.ParquetFile(part, pre_buffer=False, buffer_size=2**20) as file:
            schema = file.schema_arrow
            stored = [column for column in selection.columns if column in schema.names]
            batches = file.iter_batches(BATCH_ROWS, columns=stored or schema.names[:1])
            for batch in batches if file.metadata.num_rows else [pa.RecordBatch.from_pylist([], schema)]:
                columns = [
                    batch[column] if column in stored else pa.repeat(partitions[column][index], len(batch))
                    for column in selection.columns
                ]
                yield pa.record_batch(columns, names=selection.columns)


def _visible(folder: Path) -> list[Path]:
    """Its files, without the likes of `_SUCCESS` and `.crc` that writers leave beside the data."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [x for x in files if not any(step.startswith((".", "_")) for step in x.relative_to(folder).parts)]


def _columns(schema: pa.Schema) -> dict[str, str]:
    # pandas stores an unnamed index under this name.
    return {x.name: str(x.type).upper() for x in schema if not x.name.startswith("__index_level_")}


def _partitions(path: Path) -> dict[str, pa.Array]:
    """For each partition column, its value in each part. Arrow's own reader would turn 007 into 7."""
    steps = [part.relative_to(path).parent.parts for part in parts(path)]
    pairs = [[step.split("=", 1) for step in part if "=" in step] for part in steps]
    values = [{unquote(key): unquote(value) for key, value in part} for part in pairs]
    return {
        key: typed(pl.Series(key, [x.get(key) for x in values]).replace(_HIVE_NULL, None), path, ".")
        for key in values[0]
    }
