"""The user's overrides, checked against a source's catalog and laid over what it declares."""

from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any

from reldl.data.schema.entries import Entry, labelled, read_entries
from reldl.data.schema.mentions import Mention, mentions
from reldl.data.schema.patterns import expanded, is_pattern, narrowed
from reldl.data.schema.schema import Schema
from reldl.data.schema.tables import Link
from reldl.data.schema.yaml_file import load_yaml
from reldl.utils.errors import Error, unknown
from reldl_connectors import Catalog

Overrides = Mapping[str, Any] | Schema | str | PathLike[str] | None
"""What `connect(schema=...)` takes."""


def read_overrides(overrides: Overrides) -> dict[str, Entry]:
    if isinstance(overrides, str | PathLike):
        return read_entries(load_yaml(overrides))
    return read_entries(overrides.to_dict() if isinstance(overrides, Schema) else overrides)


def declare(catalog: Catalog, overrides: Mapping[str, Entry]) -> dict[str, Entry]:
    """One entry a table, with all that is known before any row is read."""
    overrides = expanded(overrides, _source_columns(catalog))
    columns = _columns_by_table(catalog, overrides)
    for name, entry in overrides.items():
        for mention in mentions(name, entry):
            _check_exists(mention, columns, catalog)
    entries = {name: _laid_over(_from_catalog(catalog, name), overrides.get(name, {})) for name in columns}
    for name, entry in entries.items():
        _drop_ignored_links(name, entry)
    return entries


def without_tables(overrides: Mapping[str, Entry], chosen: Catalog, everything: Catalog) -> dict[str, Entry]:
    """The overrides less all that they say of the tables that were not chosen."""
    names = everything.tables.keys() - chosen.tables.keys()
    columns = _source_columns(everything)
    kept = {}
    for name, entry in overrides.items():
        if not is_pattern(name, columns):
            if name not in names:
                kept[name] = entry.copy()
        elif applying := narrowed(name, entry, _source_columns(chosen), columns):
            kept[name] = applying
    for entry in kept.values():
        if "foreign_keys" in entry:
            links = entry["foreign_keys"].items()
            entry["foreign_keys"] = {label: link for label, link in links if link.parent not in names}
    return kept


def _laid_over(declared: Entry, override: Entry) -> Entry:
    entry = declared | override
    if override.get("has_other_links") and "foreign_keys" in declared:
        entry["foreign_keys"] = declared["foreign_keys"] | override["foreign_keys"]
        entry["has_other_links"] = False
    return entry


def _source_columns(catalog: Catalog) -> dict[str, Collection[str]]:
    return {name: table.columns for name, table in catalog.tables.items()}


def _columns_by_table(catalog: Catalog, overrides: Mapping[str, Entry]) -> dict[str, Collection[str]]:
    """The source's tables and columns, with those that the overrides add: derived tables and row numbers."""
    columns = _source_columns(catalog)
    for name, entry in overrides.items():
        key = entry.get("primary_key", ())
        if entry.get("derived"):
            columns[name] = key
        if entry.get("numbered") and name in columns:
            if len(key) != 1 or key[0] in columns[name]:
                raise Error(f"The numbered table {name!r} needs a primary_key that names one new column.")
            columns[name] = [*columns[name], *key]
    return columns


def _check_exists(mention: Mention, columns: Mapping[str, Collection[str]], catalog: Catalog) -> None:
    table = mention.table
    if table in catalog.skipped:
        raise Error(f"The schema names table {table!r}, which cannot be read: {catalog.skipped[table]}")
    if table not in columns:
        raise unknown("table", table, columns, mention.where)
    if mention.column is not None and mention.column not in columns[table]:
        raise unknown("column", mention.column, columns[table], mention.where)


def _from_catalog(catalog: Catalog, name: str) -> Entry:
    entry = Entry()
    if table := catalog.tables.get(name):
        if table.primary_key:
            entry["primary_key"] = table.primary_key
        if table.foreign_keys:
            links = (Link(name, key.columns, key.table, key.references) for key in table.foreign_keys)
            entry["foreign_keys"] = labelled(links)
    return entry


def _drop_ignored_links(name: str, entry: Entry) -> None:
    ignored = set(entry.get("ignore", ()))
    if both := ignored.intersection(entry.get("keep", ())):
        raise Error(f"Column {min(both)!r} of table {name!r} is in both ignore and keep. Remove it from one.")
    if "foreign_keys" in entry:
        declared = entry["foreign_keys"].items()
        links = {label: link for label, link in declared if ignored.isdisjoint(link.columns)}
        entry["foreign_keys"] = links
        for label in entry.get("time_from", ()):
            if label in ignored:
                raise Error(f"Table {name!r} takes its time from {label!r}. Remove that column from ignore.")
            if label not in links:
                raise unknown("link", label, links, f"time_from of table {name!r}")
