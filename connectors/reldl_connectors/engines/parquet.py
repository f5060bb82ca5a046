"""A Parquet file, or a folder of them with Hive's `column=value` partitions."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from reldl_connectors.catalog import Table
from reldl_connectors.source import Selection


def parts(path: Path) -> list[Path]:
    return [
        file for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.suffix == ".parquet"
    ]


def is_one_table(path: Path) -> bool:
    return path.is_file() or all(
        x.is_dir() or x.suffix == ".parquet" or x.name[0] in "._" for x in path.rglob("*")
    )


def describe(name: str, path: Path) -> Table:
    dataset = ds.dataset(path, partitioning="hive")
    return Table(name, {x.name: str(x.type).upper() for x in dataset.schema}, rows=dataset.count_rows())


def fetch(path: Path, selection: Selection) -> Iterator[pa.RecordBatch]:
    table = ds.dataset(path, partitioning="hive").to_table(list(selection.columns))
    yield from table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
