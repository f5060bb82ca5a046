"""Entities that have no table of their own, or no key."""

from dataclasses import replace

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.conforming import with_derived, with_numbers
from reldl.data.snapshot.selection import numbered
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error, unknown


def with_positions(snapshot: Snapshot, name: str) -> Snapshot:
    """The snapshot with a key for the table: if it has none, a column `row` of positions."""
    schema, frame = snapshot.schema, snapshot.frames[name]
    if schema[name].primary_key:
        return snapshot
    table = numbered(schema[name], frame.columns)
    (key,) = table.primary_key
    schema = Schema(schema.tables | {name: table}, {**schema.evidence, (name, key): "The row's position."})
    frames = snapshot.frames | {name: with_numbers(table, frame)}
    return Snapshot(schema, frames, snapshot.timezone, snapshot.array_cache)


def with_entity(snapshot: Snapshot, entity: str) -> Snapshot:
    """The snapshot with a table called `entity`: if that names a column, a new one of its distinct values."""
    schema = snapshot.schema
    if entity in schema.tables:
        return snapshot
    columns = [
        (x.name, name) for x in schema for name in snapshot.frames[x.name].columns if name not in x.ignore
    ]
    named = [(table, column) for table, column in columns if entity in (column, f"{table}.{column}")]
    if not named:
        qualified = [f"{table}.{column}" for table, column in columns if "." in str(entity)]
        raise unknown(
            "entity table or column", entity, [*schema.tables, *(x for _, x in columns), *qualified]
        )
    column = named[0][1]
    holders = [table for table, other in columns if other == column]
    for table in holders:
        owners = [link.parent for link in schema[table].links if link.columns == (column,)]
        if owners := owners + [table] * (schema[table].primary_key == (column,)):
            raise Error(f"Column {column!r} holds the keys of table {owners[0]!r}. Use entity={owners[0]!r}.")

    tables = dict(schema.tables)
    for table in holders:
        links = sorted([*schema[table].links, Link(table, (column,), entity, (column,))])
        tables[table] = replace(schema[table], links=tuple(links))
    tables[entity] = Table(entity, primary_key=(column,), derived=True)
    why = f"The distinct values of this column in {', '.join(holders)}."
    schema = Schema(tables, {**schema.evidence, (entity, column): why})
    return Snapshot(schema, with_derived(schema, snapshot.frames), snapshot.timezone, snapshot.array_cache)
