"""The labels of a ranking task: lists of keys of its target table."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.schema import Schema
from reldl.data.snapshot.cells import as_items
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import keys_in
from reldl.task.labels.entities import key_of, rows_of
from reldl.utils.errors import Error

_Indices = NDArray[np.int64]


def target_key(schema: Schema, target: str) -> list[str]:
    """The primary key of the table whose rows a ranking lists."""
    return key_of(schema, target, "target")


def keys_listed(lists: pl.Series, schema: Schema, target: str, origin: str) -> tuple[_Indices, pl.DataFrame]:
    """Every key in the lists but those with a NULL, each with the index of its list."""
    key = target_key(schema, target)
    items, list_indices = as_items(lists)
    keys = items.struct.unnest() if items.dtype == pl.Struct else items.to_frame()
    if items.dtype == pl.Null:
        keys = pl.DataFrame(dict.fromkeys(key, items))
    if keys.width != len(key) or any(column.dtype.is_nested() for column in keys):
        form = key[0] if len(key) == 1 else "{" + ", ".join(f"'{name}': {name}" for name in key) + "}"
        raise Error(f"{origin} {lists.dtype} values. Give lists of keys of {target!r}, as list({form}) does.")
    is_whole = keys.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    return list_indices[is_whole.to_numpy()], keys_in(keys, key).filter(is_whole)


def rows_listed(lists: pl.Series, snapshot: Snapshot, target: str) -> tuple[_Indices, _Indices]:
    """The indices of the lists and the target's rows that they name, each pair once, in order of key."""
    origin = "The label holds"
    list_indices, keys = keys_listed(lists, snapshot.schema, target, origin)
    if not len(list_indices):
        return list_indices, list_indices
    pairs = pl.DataFrame({"list": list_indices, "row": rows_of(snapshot, target, keys, origin)}).unique()
    pairs = pairs.with_columns(key=_keys(snapshot, target, pairs["row"].to_numpy())).sort("list", "key")
    return pairs["list"].to_numpy(), pairs["row"].to_numpy()


def tidy_lists(lists: pl.Series, snapshot: Snapshot, target: str) -> pl.Series:
    """The lists in order, without NULLs or duplicates, and with the keys as the target holds them."""
    list_indices, rows = rows_listed(lists, snapshot, target)
    return key_lists(snapshot, target, rows, np.bincount(list_indices, minlength=len(lists))).alias(
        lists.name
    )


def key_lists(snapshot: Snapshot, target: str, rows: _Indices, lengths: _Indices) -> pl.Series:
    """The rows' keys, in lists of the given lengths. A composite key is a struct."""
    return in_lists(_keys(snapshot, target, rows), lengths)


def in_lists(values: pl.Series, lengths: _Indices) -> pl.Series:
    """The values, cut into consecutive lists of the given lengths, some of which may be 0."""
    numbered = pl.DataFrame({"list": np.repeat(np.arange(len(lengths)), lengths), "value": values})
    lists = numbered.group_by("list", maintain_order=True).agg("value")["value"]
    # One empty list at the end stands for all of them.
    lists = pl.concat([lists, pl.Series([[]], dtype=lists.dtype)])
    is_filled = lengths > 0
    return lists.gather(np.where(is_filled, is_filled.cumsum() - 1, len(lists) - 1))


def _keys(snapshot: Snapshot, target: str, rows: _Indices) -> pl.Series:
    keys = snapshot.frames[target][target_key(snapshot.schema, target)][rows]
    return keys.to_series() if keys.width == 1 else keys.to_struct()
