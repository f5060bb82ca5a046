"""Giving every column a type."""

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.time_types import Reading, find_time, unreadable_time
from reldl.data.discovery.value_types import find_type
from reldl.data.schema import ColumnType
from reldl.utils.errors import Error
from reldl_connectors import Catalog


def type_times(findings: Findings, catalog: Catalog) -> None:
    """Type the columns that plainly hold times, and those that the user says do."""
    for name, frame in findings.frames.items():
        entry = findings.entries[name]
        types = findings.types(name)
        told = {entry.get("time"), *entry.get("known_at", {}).values()}
        for column in frame:
            if column.name not in types:
                declared = catalog.tables[name].columns[column.name]
                if reading := find_time(name, column, declared, findings.timezone, sure=column.name in told):
                    findings.set_type(name, column.name, reading)
            if column.name in told and column.name not in types:
                raise unreadable_time(name, column, "The schema uses it as one.")
            if column.name in told and not types[column.name].is_temporal:
                raise Error(
                    f"The schema uses column {column.name!r} of table {name!r} as a time, but gives it the "
                    f"type {types[column.name]}. Make that a time or a date, or remove it from types."
                )


def type_values(findings: Findings, catalog: Catalog) -> None:
    """Type all other columns, once keys are known."""
    match_linked_times(findings)
    schema = findings.schema()
    for name in findings.frames:
        declared = catalog.tables[name].columns
        for column in _untyped(findings, name, schema.key_columns(name)):
            reading = find_type(column, declared[column.name])
            # An email address is of no use alone, but one that makes edges must pass the audit as an input.
            is_shared = any(column.name in columns for columns in schema[name].shared)
            if is_shared and reading.column_type.kind == "unused" and column.dtype == pl.String:
                reading = Reading(ColumnType("category"), "Rows are linked by it.")
            findings.set_type(name, column.name, reading)
        types = findings.types(name)
        findings.entries[name]["types"] = {column: types[column] for column in declared if column in types}


def _untyped(findings: Findings, table: str, keys: set[str]) -> list[pl.Series]:
    settled = keys | findings.types(table).keys()
    return [column for column in findings.frames[table] if column.name not in settled]


def match_linked_times(findings: Findings) -> None:
    """A column that is read as a date at one end of a foreign key must be at the other, or no row would match."""
    ends = []
    for link in findings.schema().links:
        for column, reference in zip(link.columns, link.references, strict=True):
            ends.append((link.child, column, link.parent, reference))
            ends.append((link.parent, reference, link.child, column))
    has_changed = True
    while has_changed:
        has_changed = False
        for table, column, other_table, other_column in ends:
            known = findings.types(table).get(column)
            if known and known.is_temporal and other_column not in findings.types(other_table):
                reading = Reading(known, f"Linked to the times in {table}.{column}.")
                findings.set_type(other_table, other_column, reading)
                has_changed = True
