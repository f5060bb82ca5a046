"""Parquet files, and one type for the times in all parts of a table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from reldl_connectors.connector import MARKER
from reldl_connectors.portable import portable
from reldl_connectors.sql import BATCH_ROWS

_UNITS = ("s", "ms", "us", "ns")
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_TEXT = pa.large_string()


def holds_scores(path: Path) -> bool:
    try:
        return MARKER.encode() in (pq.read_metadata(path).metadata or {})
    except (pa.ArrowInvalid, OSError):
        return False  # `survey` says what is wrong with it, if it is wanted at all.


def survey(path: Path) -> tuple[dict[str, str], int]:
    """Each column's type, and the number of rows."""
    footer = pq.read_metadata(path)
    # pandas stores an unnamed index under this name.
    fields = [
        field for field in footer.schema.to_arrow_schema() if not field.name.startswith("__index_level_")
    ]
    return {field.name: str(field.type).upper() for field in fields}, footer.num_rows


def read(
    path: Path, columns: Sequence[str], times: Mapping[str, pa.DataType]
) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Batches, each with its number of rows. `times` gives the type that a column's times are to have."""
    # Arrow converts all INT96 columns of a file to one unit, and in nanoseconds far dates wrap round.
    fine = [name for name in columns if getattr(times.get(name), "unit", None) == "ns"]
    in_utc = _int96_columns(path) if _TEXT in times.values() else set()
    pairs: Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]
    if fine and not _int96_columns(path) & set(columns) <= set(fine):
        pairs = zip(_batches(path, columns, "us"), _batches(path, columns, "ns"), strict=True)
    else:
        pairs = ((batch, batch) for batch in _batches(path, columns, "ns" if fine else "us"))
    for coarse_batch, fine_batch in pairs:
        arrays = {name: (fine_batch if name in fine else coarse_batch)[name] for name in columns}
        arrays |= {
            name: _spelt(arrays[name], name in in_utc) if dtype == _TEXT else _with_times(arrays[name], dtype)
            for name, dtype in times.items()
        }
        yield len(coarse_batch), arrays


def common_times(
    parts: Mapping[Path, Mapping[str, str]],
) -> dict[str, pa.DataType]:
    """One type for each column whose times are stored as INT96, or differently from part to part.

    `parts` maps the table's names of columns to each file's. The unit is the finest that holds every value.
    Times with a zone in only some parts become ISO text, the one type in which each value says whether it has one.
    """
    stored: dict[str, dict[Path, pa.DataType]] = {}
    int96: dict[str, set[Path]] = {}
    listed = set()
    for path, names in parts.items():
        with _open(path, "ns") as file:
            schema = file.schema_arrow
            has_int96 = any(leaf.physical_type == "INT96" for leaf in file.schema)
        int96_columns = _int96_columns(path) if has_int96 else set()
        for name, own in names.items():
            dtype = _item_type(schema.field(own).type)
            if _is_time(dtype):
                stored.setdefault(name, {})[path] = dtype
                if dtype != schema.field(own).type:
                    listed.add(name)
                if own in int96_columns:
                    int96.setdefault(name, set()).add(path)

    common = {}
    for name, types in stored.items():
        stamps = {path: dtype for path, dtype in types.items() if pa.types.is_timestamp(dtype)}
        legacy = int96.get(name, set())
        if not stamps or (len(set(types.values())) == 1 and not legacy):
            continue
        unit = max((dtype.unit for dtype in stamps.values()), key=_UNITS.index)
        wider = [path for path in types if path in legacy or getattr(types[path], "unit", None) != "ns"]
        if unit == "ns" and not all(_fits_nanoseconds(path, parts[path][name]) for path in wider):
            unit = "us"
        is_zoned = any(dtype.tz for dtype in stamps.values())
        # Spark and Hive write INT96 in UTC, though it has no room to say so.
        has_naive = any(not dtype.tz and path not in legacy for path, dtype in stamps.items())
        if is_zoned and has_naive and name not in listed:
            common[name] = _TEXT
        else:
            common[name] = pa.timestamp(unit, "UTC" if is_zoned else None)
    return common


def _open(path: Path, int96_unit: str) -> pq.ParquetFile:
    # By default Arrow would hold whole row groups, of any size.
    return pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit=int96_unit)


def _batches(path: Path, columns: Sequence[str], int96_unit: str) -> Iterator[pa.RecordBatch]:
    with _open(path, int96_unit) as file:
        if file.metadata.num_rows:
            yield from file.iter_batches(BATCH_ROWS, columns=list(columns) or file.schema_arrow.names[:1])
        else:
            yield pa.RecordBatch.from_pylist([], file.schema_arrow)


def _int96_columns(path: Path) -> set[str]:
    """Those that hold INT96 at any depth, whose type therefore follows the unit that is asked for."""
    with _open(path, "ns") as file, _open(path, "us") as coarser:
        fields = zip(file.schema_arrow, coarser.schema_arrow, strict=True)
        return {field.name for field, coarser_field in fields if field.type != coarser_field.type}


def _fits_nanoseconds(path: Path, column: str) -> bool:
    try:
        for batch in _batches(path, [column], "us"):
            times = batch[column]
            while isinstance(times.type, _LISTS):
                times = times.flatten()
            portable(times).cast(pa.timestamp("us")).cast(pa.timestamp("ns"))
    except pa.ArrowInvalid:
        return False
    return True


def _is_time(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(dtype) or pa.types.is_date(dtype))


def _item_type(dtype: pa.DataType) -> pa.DataType:
    return _item_type(dtype.value_type) if isinstance(dtype, _LISTS) else dtype


def _with_item_type(dtype: pa.DataType, item: pa.DataType) -> pa.DataType:
    return pa.large_list(_with_item_type(dtype.value_type, item)) if isinstance(dtype, _LISTS) else item


def _spelt(array: pa.Array, is_utc: bool) -> pa.Array:
    """ISO text, which ends in Z if the times have a zone."""
    zone = "UTC" if is_utc or getattr(array.type, "tz", None) else None
    times = _with_times(array, pa.timestamp("us", zone))
    return times.cast(_TEXT) if _is_time(times.type) else times


def _with_times(array: pa.Array, dtype: pa.TimestampType) -> pa.Array:
    if not _is_time(_item_type(array.type)):
        return array
    # Every value is known to fit, so the only loss is that of nanoseconds.
    return portable(array).cast(_with_item_type(array.type, dtype), safe=False)
