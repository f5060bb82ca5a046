"""Entities that have no table of their own, or no key."""

from dataclasses import replace

from reldl.data.schema import ColumnType, Link, Schema, Table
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
    if entity in snapshot.schema.tables and not _is_inferred_from(snapshot, entity):
        return snapshot
    column, holders = _find_column(snapshot, entity)
    schema = _without_derived(snapshot.schema, column, entity)
    for table in holders:
        owners = [link.parent for link in schema[table].links if link.columns == (column,)]
        is_side_table = any(link.columns == (column,) for link in snapshot.schema[table].links)
        if schema[table].primary_key == (column,) and not is_side_table:
            owners.append(table)
        if owners:
            raise Error(f"Column {column!r} holds the keys of table {owners[0]!r}. Use entity={owners[0]!r}.")

    tables = dict(schema.tables)
    for table in holders:
        links = sorted([*schema[table].links, Link(table, (column,), entity, (column,))])
        tables[table] = replace(schema[table], links=tuple(links))
    is_private = any(column in schema[table].private for table in holders)
    types = {column: ColumnType("private")} if is_private else {}
    tables[entity] = Table(entity, primary_key=(column,), types=types, derived=True)
    why = f"The distinct values of this column in {', '.join(holders)}."
    schema = replace(schema, tables=tables, evidence={**schema.evidence, (entity, column): why})
    frames = with_derived(schema, snapshot.frames)
    return Snapshot(schema, frames, snapshot.timezone, snapshot.array_cache, snapshot.stored)


def _is_inferred_from(snapshot: Snapshot, entity: str) -> bool:
    """Whether discovery derived the table from only some of the columns of its name. A task means them all."""
    schema = snapshot.schema
    if not schema[entity].derived or (entity, entity) not in schema.evidence:
        return False
    linked = {link.child for link in schema.links if link.parent == entity}
    unlinked = (table for table in schema.stored_tables if table.name not in linked)
    return any(entity in snapshot.frames[table.name] and entity not in table.ignore for table in unlinked)


def _without_derived(schema: Schema, column: str, entity: str) -> Schema:
    """The schema less the derived tables that the entity replaces."""
    replaced = {
        link.parent for link in schema.links if link.columns == (column,) and schema[link.parent].derived
    }
    tables = {
        table.name: replace(table, links=tuple(link for link in table.links if link.parent not in replaced))
        for table in schema
        if table.name not in {*replaced, entity}
    }
    return replace(schema, tables=tables)


def _find_column(snapshot: Snapshot, entity: str) -> tuple[str, list[str]]:
    """The column that "column" or "table.column" names, and every table that has one of that name."""
    places = []
    for table in snapshot.schema.stored_tables:
        columns = snapshot.frames[table.name].columns
        places += [(table.name, column) for column in columns if column not in table.ignore]
    for name, column in places:
        if entity in (column, f"{name}.{column}"):
            return column, [holder for holder, other in places if other == column]
    choices = [*snapshot.schema.tables, *(column for _, column in places)]
    if "." in str(entity):
        choices += [f"{name}.{column}" for name, column in places]
    raise unknown("entity table or column", entity, choices)
