"""Giving every column a type."""

from collections.abc import Mapping

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.private import find_private
from reldl.data.discovery.time_types import Reading, find_time, unreadable_time
from reldl.data.discovery.value_types import find_delimited, find_type, only_names_rows
from reldl.data.schema import ColumnType, Decision, Schema
from reldl.data.snapshot.time_parts import type_of_parts
from reldl.utils.errors import Error
from reldl.utils.views.wording import listed
from reldl_connectors import Catalog


def type_times(findings: Findings, catalog: Catalog) -> None:
    """Type the columns that plainly hold times, and those that the user says do."""
    for name, frame in findings.frames.items():
        entry = findings.entries[name]
        types = findings.types(name)
        told = {entry.get("time"), *entry.get("known_at", {}).values()}
        if (year := entry.get("time")) and entry.get("time_parts"):
            types[year] = type_of_parts(entry["time_parts"])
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


def type_private(findings: Findings, catalog: Catalog) -> None:
    """Type secrets and contact details, so that no model reads them and no view shows them."""
    schema = findings.schema()
    withheld: dict[str, dict[str, str]] = {}
    sorts = set()
    for name in findings.frames:
        keys = schema.key_columns(name)
        # To ask for edges by a column is to declare it an input.
        shared = {column for columns in schema[name].shared for column in columns}
        for column in _untyped(findings, name, shared - keys):
            if sort := find_private(column, is_key=column.name in keys):
                why = f"It holds {sort}, which no model reads."
                findings.set_type(name, column.name, Reading(ColumnType("private"), why))
                otherwise = find_type(column, catalog.tables[name].columns[column.name]).column_type
                if otherwise.is_readable and column.name not in keys:
                    withheld.setdefault(name, {})[column.name] = str(otherwise)
                    sorts.add(sort)
    if withheld:
        columns = [f"{name}.{column}" for name, types in withheld.items() for column in types]
        declaration = {name: {"types": types} for name, types in withheld.items()}
        reading = f"No model reads {listed(columns)}"
        evidence = f"the values are {listed(sorted(sorts))}"
        findings.decisions.append(Decision(tuple(withheld), reading, evidence, declaration))


def type_values(findings: Findings, catalog: Catalog) -> None:
    """Type all other columns, once keys are known."""
    match_linked_times(findings)
    schema = findings.schema()
    for name in findings.frames:
        declared = catalog.tables[name].columns
        shared = {column for columns in schema[name].shared for column in columns}
        for column in _untyped(findings, name, schema.key_columns(name)):
            reading = find_type(column, declared[column.name])
            if column.name not in shared:
                reading = find_delimited(column) or reading
            elif reading.column_type.kind == "unused" and column.dtype == pl.String:
                # A device's id is of no use alone, but one that makes edges must pass the audit as an input.
                reading = Reading(ColumnType("category"), "Rows are linked by it.")
            findings.set_type(name, column.name, reading)
        if "key_inputs" not in findings.entries[name]:
            _type_key_parts(findings, schema, name, declared)
        types = findings.types(name)
        findings.entries[name]["types"] = {column: types[column] for column in declared if column in types}


def _type_key_parts(findings: Findings, schema: Schema, table: str, declared: Mapping[str, str]) -> None:
    """Make inputs of the parts of a composite key that describe a row, rather than link or number it."""
    key = schema[table].primary_key
    if len(key) < 2:
        return
    linking = {column for link in schema[table].links for column in link.columns}
    linking.update(column for link in schema.links if link.parent == table for column in link.references)
    types = findings.types(table)
    parts = [part for part in key if part not in linking]
    for part in parts:
        column = findings.frames[table][part]
        if part not in types and not only_names_rows(column):
            reading = find_type(column, declared[part])
            if reading.column_type.is_readable:
                findings.set_type(table, part, reading)
    typed = [part for part in parts if part in types and types[part].is_readable]
    findings.entries[table]["key_inputs"] = tuple(part for part in typed if not types[part].is_temporal)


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
