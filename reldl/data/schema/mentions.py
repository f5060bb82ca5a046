"""The tables and columns that an override names."""

from collections.abc import Iterator
from typing import NamedTuple

from reldl.data.schema.entries import Entry


class Mention(NamedTuple):
    """A table, or a column of it, that an override names."""

    table: str
    column: str | None
    where: str


def mentions(name: str, entry: Entry) -> Iterator[Mention]:
    """Each table and column that an entry names, and where."""
    yield Mention(name, None, "the schema")
    nearest = entry.get("nearest")
    known_at = entry.get("known_at", {})
    options = {
        "primary_key": entry.get("primary_key", ()),
        "time": filter(None, [entry.get("time")]),
        "time_parts": entry.get("time_parts", ()),
        "types": entry.get("types", ()),
        "ignore": entry.get("ignore", ()),
        "key_inputs": entry.get("key_inputs", ()),
        "keep": entry.get("keep", ()),
        "known_at": [*known_at, *known_at.values()],
        "shared": [column for columns in entry.get("shared", ()) for column in columns],
        "nearest": nearest.columns if nearest else (),
    }
    for option, columns in options.items():
        for column in columns:
            yield Mention(name, column, f"{option} of table {name!r}")
    where = f"foreign_keys of table {name!r}"
    for link in entry.get("foreign_keys", {}).values():
        for column in link.columns:
            yield Mention(name, column, where)
        yield Mention(link.parent, None, where)
        for column in link.references:
            yield Mention(link.parent, column, where)
