"""Giving every column a type."""

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.time_types import find_faint_time, find_time, unreadable_time
from reldl.data.discovery.value_types import find_type
from reldl.data.discovery.words import names_entities, names_events
from reldl.data.schema import ColumnType
from reldl.utils.errors import Error
from reldl_connectors import Catalog


def type_times(findings: Findings, catalog: Catalog) -> None:
    """Type the columns that plainly hold times, and those that the user says do."""
    for name, frame in findings.frames.items():
        entry, types = findings.entries[name], findings.types(name)
        told = {entry.get("time"), *entry.get("known_at", {}).values()}
        for column in frame:
            if column.name not in types:
                declared, sure = catalog.tables[name].columns[column.name], column.name in told
                if reading := find_time(name, column, declared, findings.timezone, sure=sure):
                    findings.set_type(name, column.name, reading)
            if column.name in told and column.name not in types:
                raise unreadable_time(name, column, "The schema uses it as one.")
            if column.name in told and not types[column.name].is_temporal:
                raise Error(
                    f"The schema uses column {column.name!r} of table {name!r} as a time, but gives it the "
                    f"type {types[column.name]}. Make that a time or a date, or remove it from types."
                )


def type_faint_times(findings: Findings) -> None:
    """Look harder for a clock in tables of events that have no other source of time."""
    schema = findings.schema()
    timed = {name for name in findings.frames if findings.time_columns(name)}
    for name in findings.frames:
        table, entry = schema[name], findings.entries[name]
        # An order may take a year for its clock though its customer is dated, but a line not if its order is.
        neighbours = {x.parent for x in table.links if not names_entities(x.parent)}
        if not names_events(name):
            neighbours |= {link.child for link in findings.links_to(name)}
        lasting = names_entities(name, (x.parent for x in table.links))
        if not (lasting or "time" in entry or table.time_from) and timed.isdisjoint({name, *neighbours}):
            # A year may be a part of a key, as in (player, season), but a whole key is only a key.
            keys = {x[0] for x in (table.primary_key, *(link.columns for link in table.links)) if len(x) == 1}
            for column in _untyped(findings, name, keys):
                if reading := find_faint_time(column, findings.timezone):
                    findings.set_type(name, column.name, reading)


def type_values(findings: Findings, catalog: Catalog) -> None:
    """Type all other columns, once keys are known."""
    _match_linked_times(findings)
    schema = findings.schema()
    for name in findings.frames:
        types, declared = findings.types(name), catalog.tables[name].columns
        for column in _untyped(findings, name, schema.key_columns(name)):
            reading = find_type(column, declared[column.name])
            # An email address is of no use alone, but one that makes edges must pass the audit as an input.
            is_shared = any(column.name in columns for columns in schema[name].shared)
            if is_shared and reading[0].kind == "unused" and column.dtype == pl.String:
                reading = ColumnType("category"), "Rows are linked by it."
            findings.set_type(name, column.name, reading)
        findings.entries[name]["types"] = {column: types[column] for column in declared if column in types}


def _untyped(findings: Findings, table: str, keys: set[str]) -> list[pl.Series]:
    return [x for x in findings.frames[table] if x.name not in keys and x.name not in findings.types(table)]


def _match_linked_times(findings: Findings) -> None:
    """A key that is read as a date at one end of a link must be at the other, or no row would match."""
    pairs = [
        pair
        for link in findings.schema().links
        for ours, theirs in zip(link.columns, link.references, strict=True)
        for pair in (((link.child, ours), (link.parent, theirs)), ((link.parent, theirs), (link.child, ours)))
    ]
    pending = True
    while pending:
        pending = False
        for (table, column), (other_table, other) in pairs:
            known = findings.types(table).get(column)
            if known and known.is_temporal and other not in findings.types(other_table):
                findings.set_type(other_table, other, (known, f"Linked to the times in {table}.{column}."))
                pending = True
