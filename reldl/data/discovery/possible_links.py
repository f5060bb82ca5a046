"""Which text columns may turn out to be keys, judged by their names before any row is read.

A database must be asked while it is copied which spellings of them are equal. Asking that of every text column
would slow each copy.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from reldl.data.discovery.key_names import hooks, key_hooks, key_name, match_column, match_table
from reldl.data.schema import Entry, Link
from reldl.data.schema.entries import infers_links
from reldl.data.snapshot.selection import declared_columns
from reldl_connectors import Catalog, Table

Columns = Mapping[str, Collection[str]]


def possible_links(catalog: Catalog, entries: Mapping[str, Entry]) -> list[Link]:
    """The declared foreign keys, and those that may be inferred between the columns that are read."""
    links = [
        replace(link, references=link.references or entries[link.parent].get("primary_key", ()))
        for entry in entries.values()
        for link in entry.get("foreign_keys", {}).values()
    ]
    undeclared = [name for name in catalog.tables if infers_links(entries[name])]
    rules = (rule for table in catalog.tables.values() for rule in table.collations.values())
    if undeclared and any(rule.name for rule in rules):
        columns = declared_columns(catalog, entries)
        links += _by_name(catalog, entries, columns, undeclared)
        for parent in catalog.tables:
            key = entries[parent].get("primary_key", ())
            holders = [child for child in undeclared if child != parent and set(key) <= set(columns[child])]
            links += [Link(child, key, parent, key) for child in holders if len(key) > 1]
    return links


def entity_links(entity: str | None, columns: Columns) -> list[Link]:
    """If a task's entity names a column, the foreign keys to the table that is derived from it."""
    if entity is None or entity in columns:
        return []
    named = set()
    for table, names in columns.items():
        named |= {column for column in names if entity in (column, f"{table}.{column}")}
    links = []
    for table, names in columns.items():
        links += [Link(table, (column,), entity, (column,)) for column in named if column in names]
    return links


def possible_entity_links(columns: Columns) -> list[Link]:
    """The same for every column that is named like a key, for a snapshot that may be opened without its source."""
    return [
        Link(table, (column,), f"{table}.{column}", (column,))
        for table in columns
        for column in columns[table]
        if key_name(column).is_keylike and key_name(column).stem
    ]


def _by_name(
    catalog: Catalog, entries: Mapping[str, Entry], columns: Columns, undeclared: list[str]
) -> Iterator[Link]:
    keys_by_hook = defaultdict(set)
    for parent, table in catalog.tables.items():
        for key in _possible_keys(table, entries[parent], columns[parent]):
            for hook in key_hooks(parent, key) | {f"in {parent}"}:
                keys_by_hook[hook].add((parent, key))
    for child in undeclared:
        for column in catalog.tables[child].collations.keys() & columns[child]:
            name = key_name(column)
            near = {place for hook in (*hooks(name.stem), f"in {child}") for place in keys_by_hook[hook]}
            for parent, key in near - {(child, column)}:
                # The text in a column `category` is no key of a table whose rows are numbered.
                if "INT" in catalog.tables[parent].columns[key] and not name.marker:
                    continue
                is_primary = entries[parent].get("primary_key", (key,)) == (key,)
                names_table = match_table(child, column, parent) and (is_primary or not name.marker)
                if names_table or match_column(column, parent, key):
                    yield Link(child, (column,), parent, (key,))


def _possible_keys(table: Table, entry: Entry, columns: Collection[str]) -> list[str]:
    keys = {key[0] for key in (entry.get("primary_key", ()), *table.unique) if len(key) == 1}
    if "primary_key" not in entry:
        keys.add(next(iter(columns)))
        keys.update(column for column in columns if key_name(column).is_keylike)
    return [column for column in columns if column in keys and column in table.collations]
