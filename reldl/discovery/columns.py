"""Giving every column a type."""

from reldl.discovery.findings import Findings
from reldl.discovery.time_types import find_faint_time, find_time, how_to_declare
from reldl.discovery.value_types import find_type
from reldl.discovery.words import names_entities
from reldl.errors import Error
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
            if column.name in told and not (column.name in types and types[column.name].is_temporal):
                held = types.get(column.name) or f"values such as {column.drop_nulls().sort()[0]!r:.40}"
                raise Error(
                    f"The schema uses column {column.name!r} of table {name!r} as a time, but it holds {held}. "
                    f"Say how to read it, as in {how_to_declare(name, column.name, 'date(%d/%m/%Y)')}, or with "
                    "'time(s)', 'time(ms)' or 'date(d)' for seconds, milliseconds or days since 1970."
                )


def type_values(findings: Findings, catalog: Catalog) -> None:
    """Type all other columns, once keys are known."""
    schema = findings.schema()
    for name, frame in findings.frames.items():
        entry, types, keys = findings.entries[name], findings.types(name), schema.key_columns(name)
        inherits = any(
            findings.time_columns(x.parent)
            for x in schema[name].links
            if x.parent in findings.frames and not names_entities(x.parent)
        )
        if not (
            findings.time_columns(name)
            or inherits
            or names_entities(name)
            or "time" in entry
            or entry.get("time_from")
        ):
            pure_keys = keys - (set(schema[name].primary_key) if len(schema[name].primary_key) > 1 else set())
            for column in frame:
                if (
                    column.name not in pure_keys
                    and column.name not in types
                    and (reading := find_faint_time(column, findings.timezone))
                ):
                    findings.set_type(name, column.name, reading)
    _match_linked_times(findings)
    for name, frame in findings.frames.items():
        types, keys = findings.types(name), schema.key_columns(name)
        for column in frame:
            if column.name not in types and column.name not in keys:
                findings.set_type(
                    name, column.name, find_type(column, catalog.tables[name].columns[column.name])
                )
        order = dict.fromkeys([*frame.columns, *types])
        findings.entries[name]["types"] = {column: types[column] for column in order if column in types}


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
