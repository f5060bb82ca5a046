"""The user's overrides, checked against a source's catalog and laid over what it declares."""

from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from typing import Any, NamedTuple

from reldl.data.schema.entries import Entry, labelled, read_entries
from reldl.data.schema.schema import Schema
from reldl.data.schema.tables import Link
from reldl.data.schema.yaml_file import load_yaml
from reldl.utils.errors import Error, unknown
from reldl_connectors import Catalog

Overrides = Mapping[str, Any] | Schema | str | PathLike[str] | None
"""What `connect(schema=...)` takes."""


class _Mention(NamedTuple):
    """A table, or a column of it, that an override names."""

    table: str
    column: str | None
    where: str


def read_overrides(overrides: Overrides) -> dict[str, Entry]:
    if isinstance(overrides, str | PathLike):
        return read_entries(load_yaml(overrides))
    return read_entries(overrides.to_dict() if isinstance(overrides, Schema) else overrides)


def declare(catalog: Catalog, overrides: Mapping[str, Entry]) -> dict[str, Entry]:
    """One entry a table, with all that is known before any row is read."""
    columns = _columns_by_table(catalog, overrides)
    for name, entry in overrides.items():
        for mention in _mentions(name, entry):
            _check_exists(mention, columns, catalog)
    entries = {name: _from_catalog(catalog, name) | overrides.get(name, {}) for name in columns}
    for name, entry in entries.items():
        _drop_ignored_links(name, entry)
    return entries


def without_tables(overrides: Mapping[str, Entry], names: Collection[str]) -> dict[str, Entry]:
    """The overrides less all that they say of the named tables."""
    kept = {name: entry.copy() for name, entry in overrides.items() if name not in names}
    for entry in kept.values():
        if "foreign_keys" in entry:
            links = entry["foreign_keys"].items()
            entry["foreign_keys"] = {label: link for label, link in links if link.parent not in names}
    return kept


def _columns_by_table(catalog: Catalog, overrides: Mapping[str, Entry]) -> dict[str, Collection[str]]:
    """The source's tables and columns, with those that the overrides add: derived tables and row numbers."""
    columns: dict[str, Collection[str]] = {name: table.columns for name, table in catalog.tables.items()}
    for name, entry in overrides.items():
        key = entry.get("primary_key", ())
        if entry.get("derived"):
            columns[name] = key
        if entry.get("numbered") and name in columns:
            if len(key) != 1 or key[0] in columns[name]:
                raise Error(f"The numbered table {name!r} needs a primary_key that names one new column.")
            columns[name] = [*columns[name], *key]
    return columns


def _check_exists(mention: _Mention, columns: Mapping[str, Collection[str]], catalog: Catalog) -> None:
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


def _mentions(name: str, entry: Entry) -> Iterator[_Mention]:
    """Each table and column that an entry names, and where."""
    yield _Mention(name, None, "the schema")
    nearest = entry.get("nearest")
    known_at = entry.get("known_at", {})
    options = {
        "primary_key": entry.get("primary_key", ()),
        "time": filter(None, [entry.get("time")]),
        "types": entry.get("types", ()),
        "ignore": entry.get("ignore", ()),
        "keep": entry.get("keep", ()),
        "known_at": [*known_at, *known_at.values()],
        "shared": [column for columns in entry.get("shared", ()) for column in columns],
        "nearest": nearest.columns if nearest else (),
    }
    for option, columns in options.items():
        for column in columns:
            yield _Mention(name, column, f"{option} of table {name!r}")
    where = f"foreign_keys of table {name!r}"
    for link in entry.get("foreign_keys", {}).values():
        for column in link.columns:
            yield _Mention(name, column, where)
        yield _Mention(link.parent, None, where)
        for column in link.references:
            yield _Mention(link.parent, column, where)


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
