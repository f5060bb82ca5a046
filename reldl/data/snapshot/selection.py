"""Which columns to fetch."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from reldl.data.schema import Entry, Schema, Table
from reldl.utils.errors import Error
from reldl_connectors import Catalog

_PATTERN = re.compile(r"\*|\^.*\$")


class MissingColumnError(Error):
    """A source lacks a column that a model reads."""


@dataclass(frozen=True)
class ColumnNames:
    """Columns of any table, by name and whatever its case, as SQL refers to them; or else every column."""

    lowercase: frozenset[str] = frozenset()
    everything: bool = False

    @classmethod
    def of(cls, names: Iterable[str], everything: bool = False) -> "ColumnNames":
        return cls(frozenset(name.lower() for name in names), everything)

    def __contains__(self, column: str) -> bool:
        return self.everything or column.lower() in self.lowercase

    def __or__(self, other: "ColumnNames") -> "ColumnNames":
        return ColumnNames(self.lowercase | other.lowercase, self.everything or other.everything)

    def __bool__(self) -> bool:
        return self.everything or bool(self.lowercase)


def declared_columns(catalog: Catalog, entries: Mapping[str, Entry]) -> dict[str, list[str]]:
    """Every column but the ignored ones. One that serves as a key or a time is needed even so."""
    links = [link for entry in entries.values() for link in entry.get("foreign_keys", {}).values()]
    # The foreign key that leads to an awaited time may be still to be inferred, so any table may hold it.
    awaited = {column for entry in entries.values() for column in entry.get("known_after", {}).values()}
    columns = {}
    for name, table in catalog.tables.items():
        entry = entries[name]
        serving = {entry.get("time"), *entry.get("primary_key", ()), *entry.get("known_at", {}).values()}
        serving.update(entry.get("time_parts", ()))
        serving.update(column for link in links if link.parent == name for column in link.references)
        unread = set(entry.get("ignore", ())) - serving - awaited
        columns[name] = [column for column in table.columns if column not in unread]
        if odd := next(filter(_PATTERN.fullmatch, columns[name]), None):
            raise Error(
                f"Polars takes the name {odd!r} in table {name!r} for a pattern. Rename or ignore it."
            )
        if not columns[name]:
            raise Error(f"Every column of table {name!r} is ignored. Leave it out with tables= instead.")
    return columns


def model_columns(catalog: Catalog, schema: Schema, source: str) -> dict[str, list[str]]:
    """The columns that a model was fitted beside, of which those that it reads must be there."""
    columns = {}
    for table in schema:
        if table.derived:
            continue
        if table.name not in catalog.tables:
            reason = catalog.skipped.get(table.name, "there is no such table")
            raise Error(
                f"The model needs table {table.name!r}, which cannot be read from {source}: {reason}. "
                "Restore the table, or fit a new model."
            )
        present = list(catalog.tables[table.name].columns)
        required = schema.required(table.name)
        if missing := required.difference(present):
            raise MissingColumnError(
                f"The model needs column {min(missing)!r} of table {table.name!r}, which {source} lacks. "
                "Restore the column, or fit a new model."
            )
        known = required | (table.types.keys() - set(table.ignore))
        # Rows cannot be counted without some column.
        columns[table.name] = [column for column in present if column in known] or present[:1]
    return columns


def under_other_name(catalog: Catalog, schema: Schema) -> Schema | None:
    """A model of one table reads a source of one table, whatever that is called. None if they agree."""
    if len(schema.stored_tables) != 1 or len(catalog.tables) != 1:
        return None
    (name,) = catalog.tables
    (own,) = schema.stored_tables
    if name in schema.tables or own.name in catalog.skipped:
        return None
    links = tuple(
        replace(link, child=name, parent=name if link.parent == own.name else link.parent)
        for link in own.links
    )
    tables = [replace(own, name=name, links=links) if table is own else table for table in schema]
    return Schema({table.name: table for table in tables})


def by_position(catalog: Catalog, schema: Schema, requested: ColumnNames) -> Schema:
    """A model of one table needs its key only to name rows. In a source without it, their positions do."""
    table = schema.stored_tables[0]
    sources = catalog.tables
    source = next(iter(sources.values())) if len(sources) == 1 else sources.get(table.name)
    refers_to_itself = any(link.parent == table.name for link in table.links)
    if len(schema.stored_tables) > 1 or refers_to_itself or table.numbered or source is None:
        return schema
    has_key = all(column in source.columns for column in table.primary_key)
    if has_key or requested_columns(table.primary_key, requested):
        return schema
    still_read = (table.time, *table.key_inputs, *(column for link in table.links for column in link.columns))
    ignore = (*table.ignore, *(column for column in table.primary_key if column not in still_read))
    table = numbered(replace(table, ignore=ignore), [*source.columns, *table.types])
    return replace(schema, tables=schema.tables | {table.name: table})


def numbered(table: Table, columns: Collection[str]) -> Table:
    """The table with its rows' positions as its key, under a name that is not taken."""
    key = "row"
    while key in (*columns, *table.ignore):
        key += "_"
    return replace(table, primary_key=(key,), numbered=True)


def requested_columns(columns: Iterable[str], requested: ColumnNames) -> list[str]:
    """Those of the columns that are requested, less any whose name Polars would take for a pattern."""
    return [column for column in columns if column in requested and not _PATTERN.fullmatch(column)]
