"""Stored frames, read under a schema."""

from collections.abc import Mapping

import polars as pl

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.columns import conform, is_converted
from reldl.data.snapshot.keys import distinct_keys, repeated
from reldl.data.snapshot.snapshot import Snapshot
from reldl.data.snapshot.time_parts import joined
from reldl.utils.errors import Error, unknown


def conformed(
    schema: Schema,
    stored: Mapping[str, pl.DataFrame],
    timezone: str,
    array_cache: ArrayCache,
    *,
    checks_every_key: bool = True,
) -> Snapshot:
    """The stored frames with each typed column in its promised form, and derived tables filled in.

    Unless it `checks_every_key`, only those that links refer to must be unique.
    """
    if keys := {table.name: table.primary_key for table in schema if table.deduplicated}:
        stored = {name: deduplicated(frame, keys.get(name, ())) for name, frame in stored.items()}
        array_cache = array_cache.within("deduplicated", keys)
    frames = {}
    for table in schema:
        if not table.derived:
            frame = with_numbers(table, _with_whole_time(table, stored[table.name]))
            # Not lazily: a warning from inside Polars' call would point at Polars, and not at the user's line.
            typed = [
                _conformed(table, column, timezone, array_cache)
                for column in frame
                if column.name in table.types
            ]
            frames[table.name] = frame.with_columns(typed)
    snapshot = Snapshot(schema, with_derived(schema, frames), timezone, array_cache, stored)
    for table in schema:
        _check_awaited(table, schema)
        references = (link.references for link in schema.links if link.parent == table.name)
        for key in sorted({table.primary_key if checks_every_key else (), *references} - {()}):
            check_unique(snapshot, table.name, key)
    for link in schema.links:
        _check_comparable(snapshot, link)
    return snapshot


def retyped(snapshot: Snapshot, schema: Schema) -> Snapshot:
    """A snapshot of all the stored rows, under a schema that gives some more of their columns a type of time."""
    frames = dict(snapshot.frames)
    for table in schema:
        typed = [
            _conformed(table, column, snapshot.timezone, snapshot.array_cache)
            for column in _with_whole_time(table, snapshot.stored.get(table.name, pl.DataFrame()))
            if table.types.get(column.name) != snapshot.schema[table.name].types.get(column.name)
        ]
        frames[table.name] = frames[table.name].with_columns(typed)
    frames = with_derived(schema, frames)
    return Snapshot(schema, frames, snapshot.timezone, snapshot.array_cache, snapshot.stored)


def _with_whole_time(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    if not table.time or not table.time_parts:
        return frame
    return frame.with_columns(joined(frame, table.time, table.time_parts))


def deduplicated(frame: pl.DataFrame, key: tuple[str, ...]) -> pl.DataFrame:
    """The first row for each value of the key, and every row that lacks one."""
    if not key:
        return frame
    keys = frame[list(key)]
    is_kept = keys.select(pl.struct(pl.all()).is_first_distinct() | pl.any_horizontal(pl.all().is_null()))
    return frame.filter(is_kept.to_series())


def with_numbers(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its key, if that is each row's position."""
    if not table.numbered:
        return frame
    return frame.with_columns(pl.int_range(frame.height, eager=True).alias(table.primary_key[0]))


def with_derived(schema: Schema, frames: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """The frames in the schema's order, each derived table made of the keys that point at it."""

    def derive(name: str) -> pl.DataFrame:
        links = [link for link in schema.links if link.parent == name]
        if len(schema[name].primary_key) != 1 or not links:
            raise Error(f"The derived table {name!r} needs a primary_key of one column, and a link to it.")
        keys = distinct_keys([frames[link.child][link.columns[0]] for link in links])
        return keys.to_frame(schema[name].primary_key[0])

    return {table.name: derive(table.name) if table.derived else frames[table.name] for table in schema}


def _conformed(table: Table, column: pl.Series, timezone: str, array_cache: ArrayCache) -> pl.Series:
    """A column that has to be converted is cached. Any other is only checked."""
    column_type = table.types[column.name]
    if not is_converted(column, column_type, timezone):
        return conform(table.name, column, column_type, timezone)

    def convert() -> list[pl.DataFrame]:
        return [conform(table.name, column, column_type, timezone).to_frame("cells")]

    cached = array_cache.cached_frame(
        ("conformed", table.name, column.name), lambda: (column_type, table.time_parts), convert
    )
    return cached["cells"].alias(column.name)


def _check_awaited(table: Table, schema: Schema) -> None:
    for link, column in table.known_after.items():
        times = [name for name, column_type in schema[link.parent].types.items() if column_type.is_temporal]
        if column not in times:
            where = f"table {link.parent!r}, which known_after of table {table.name!r} refers to"
            raise unknown("time column", column, times, where)


def check_unique(snapshot: Snapshot, table: str, key: tuple[str, ...]) -> None:
    keys = snapshot.frames[table][key]
    duplicates = snapshot.array_cache.cached_frame(
        ("repeated", table, key),
        lambda: [snapshot.schema[table].types.get(column) for column in key],
        lambda: [repeated(keys).sort(keys.columns).head(1)],
    )
    if duplicates.height:
        row = duplicates.row(0)
        value = row[0] if len(row) == 1 else row
        raise Error(
            f"Table {table!r} has more than one row with {'+'.join(key)} = {value!r}, but that is a key. "
            "Remove the duplicates, or correct the primary_key and foreign_keys in the schema. A fitted model "
            "needs the keys that it was fitted with."
        )


def _check_comparable(snapshot: Snapshot, link: Link) -> None:
    """Keys of different kinds would leave every row an orphan, without a word."""
    child_keys = snapshot.frames[link.child][list(link.columns)]
    parent_keys = snapshot.frames[link.parent][list(link.references)]
    for ours, theirs in zip(child_keys, parent_keys, strict=True):
        alike = ours.dtype == theirs.dtype or (ours.dtype.is_numeric() and theirs.dtype.is_numeric())
        if not alike and ours.count() and theirs.count() and (snapshot.parents(link) < 0).all():
            raise Error(
                f"Column {ours.name!r} of table {link.child!r} holds {ours.dtype} values, and none is in "
                f"column {theirs.name!r} of table {link.parent!r}, which holds {theirs.dtype}. "
                "Store both as one type, or remove the link from foreign_keys in the schema."
            )
