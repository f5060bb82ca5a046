"""Entities that have no table of their own, or no key."""

from dataclasses import replace

from reldl.data.schema import Link, Table
from reldl.data.snapshot.conforming import with_derived, with_numbers
from reldl.data.snapshot.selection import numbered
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import Error, unknown


def with_positions(snapshot: Snapshot, name: str) -> Snapshot:
    """The snapshot with a key for the table: if it has none, a column `row` of positions."""
    schema = snapshot.schema
    frame = snapshot.frames[name]
    if schema[name].primary_key:
        return snapshot
    table = numbered(schema[name], frame.columns)
    (key,) = table.primary_key
    schema = replace(
        schema,
        tables=schema.tables | {name: table},
        evidence={**schema.evidence, (name, key): "The row's position."},
    )
    frames = snapshot.frames | {name: with_numbers(table, frame)}
    return Snapshot(schema, frames, snapshot.timezone, snapshot.array_cache, snapshot.stored)


def with_entity(snapshot: Snapshot, entity: str) -> Snapshot:
    """The snapshot with a table called `entity`: if that names a column, a new one of its distinct values."""
    schema = snapshot.schema
    if entity in schema.tables:
        return snapshot
    column, holders = _find_column(snapshot, entity)
    for table in holders:
        owners = [link.parent for link in schema[table].links if link.columns == (column,)]
        if schema[table].primary_key == (column,):
            owners.append(table)
        if owners:
            raise Error(f"Column {column!r} holds the keys of table {owners[0]!r}. Use entity={owners[0]!r}.")

    tables = dict(schema.tables)
    for table in holders:
        links = sorted([*schema[table].links, Link(table, (column,), entity, (column,))])
        tables[table] = replace(schema[table], links=tuple(links))
    tables[entity] = Table(entity, primary_key=(column,), derived=True)
    why = f"The distinct values of this column in {', '.join(holders)}."
    schema = replace(schema, tables=tables, evidence={**schema.evidence, (entity, column): why})
    frames = with_derived(schema, snapshot.frames)
    return Snapshot(schema, frames, snapshot.timezone, snapshot.array_cache, snapshot.stored)


def _find_column(snapshot: Snapshot, entity: str) -> tuple[str, list[str]]:
    """The column that "column" or "table.column" names, and every table that has one of that name."""
    places = []
    for table in snapshot.schema:
        columns = snapshot.frames[table.name].columns
        places += [(table.name, column) for column in columns if column not in table.ignore]
    for name, column in places:
        if entity in (column, f"{name}.{column}"):
            return column, [holder for holder, other in places if other == column]
    choices = [*snapshot.schema.tables, *(column for _, column in places)]
    if "." in str(entity):
        choices += [f"{name}.{column}" for name, column in places]
    raise unknown("entity table or column", entity, choices)
