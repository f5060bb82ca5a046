"""Hashes of row content, which order rows of the same time without looking at keys or storage order."""

import numpy as np
import polars as pl
import pyarrow as pa

from reldl.data.schema import ColumnType
from reldl.data.snapshot.arrays import slices
from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.data.snapshot.columns import instants
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.jit import Array, hash_bytes, kernel, mix

_ROUNDS = 2


def fingerprints(snapshot: Snapshot) -> dict[str, Array]:
    """Hash each row's time and inputs, and those of rows within two links that are no later than it.

    Neighbours tell apart rows that hold little but keys. Later ones must not: they would let the
    future decide which of two rows is sampled.
    """
    hashes = {table.name: _own(snapshot, table.name) for table in snapshot.schema}
    previous = {name: np.empty_like(table_hashes) for name, table_hashes in hashes.items()}
    for _ in range(_ROUNDS):
        for name, table_hashes in hashes.items():
            previous[name][:] = table_hashes
        for link in sorted(snapshot.schema.links):
            child = hashes[link.child], previous[link.child], snapshot.times(link.child)
            parent = hashes[link.parent], previous[link.parent], snapshot.times(link.parent)
            _exchange(snapshot.parents(link), *child, *parent)
    return hashes


def utf8(strings: pl.Series) -> tuple[Array, Array]:
    """The bytes of all strings, and the offsets at which each starts and ends. A null is empty."""
    array = strings.fill_null("").rechunk().to_arrow().cast(pa.large_string())
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return np.frombuffer(data or b"", np.uint8).copy(), bounds.copy()


def _own(snapshot: Snapshot, name: str) -> Array:
    frame = snapshot.frames[name]
    inputs = snapshot.schema.inputs(name)
    hashes = np.zeros(frame.height, np.uint64)
    for rows in slices(frame.height):
        _fold(hashes[rows], snapshot.times(name)[rows].astype(np.uint64))
        for column, column_type in inputs.items():
            _fold(hashes[rows], _hash_cells(frame[column][rows], column_type, snapshot.timezone))
    return hashes


def _hash_cells(cells: pl.Series, column_type: ColumnType, timezone: str) -> Array:
    if column_type.kind == "number":
        return as_numbers(cells).view(np.uint64)
    if column_type.is_temporal:
        return instants(cells, column_type, timezone).view(np.uint64)
    if column_type.kind in ("category", "text"):
        return _hash_strings(*utf8(as_text(cells)))
    items, rows = as_items(cells)
    if column_type.kind == "list":
        hashes = _hash_strings(*utf8(as_text(items)))
    else:
        positions = np.arange(len(rows)) - np.searchsorted(rows, rows)
        hashes = mix(as_numbers(items).view(np.uint64), positions.view(np.uint64))
    sums = np.zeros(len(cells), np.uint64)
    np.add.at(sums, rows, hashes)
    return sums


@kernel
def _hash_strings(data: Array, bounds: Array) -> Array:
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for i in range(len(hashes)):
        hashes[i] = hash_bytes(data, bounds[i], bounds[i + 1])
    return hashes


@kernel
def _fold(hashes: Array, values: Array) -> None:
    for i in range(len(hashes)):
        hashes[i] = mix(hashes[i], values[i])


@kernel
def _exchange(
    parents: Array,
    child_hashes: Array,
    child_previous: Array,
    child_times: Array,
    parent_hashes: Array,
    parent_previous: Array,
    parent_times: Array,
) -> None:
    """Fold each side's previous hashes into the other's."""
    from_children = np.zeros(len(parent_hashes), np.uint64)
    for child, parent in enumerate(parents):
        from_parent = np.uint64(0)
        if parent >= 0 and parent_times[parent] <= child_times[child]:
            from_parent = parent_previous[parent]
        if parent >= 0 and child_times[child] <= parent_times[parent]:
            from_children[parent] += child_previous[child]
        child_hashes[child] = mix(child_hashes[child], from_parent)
    _fold(parent_hashes, from_children)
