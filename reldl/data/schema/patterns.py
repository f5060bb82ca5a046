"""Overrides that cover many tables, such as {"*": {"time": "year"}}."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, cast

from reldl.data.schema.entries import Entry
from reldl.data.schema.mentions import mentions
from reldl.utils.errors import Error, unknown

Columns = Mapping[str, Collection[str]]
"""Each table's columns."""

_ITEMISED = ("foreign_keys", "types", "ignore", "keep", "known_at", "known_after", "key_inputs", "shared")
"""Options whose items each apply on their own, and add to what another entry says."""
_RIVALS = {"time": "time_from", "time_from": "time", "ignore": "keep", "keep": "ignore"}


def is_pattern(name: str, columns: Columns) -> bool:
    return "*" in name and name not in columns


def expanded(overrides: Mapping[str, Entry], columns: Columns) -> dict[str, Entry]:
    """One entry a table. A table's own entry wins over patterns, and a longer pattern over a shorter."""
    entries = {name: entry for name, entry in overrides.items() if not is_pattern(name, columns)}
    patterns = [name for name in overrides if is_pattern(name, columns)]
    for pattern in sorted(patterns, key=lambda name: (-len(name), name)):
        for table, part in _spread(pattern, overrides[pattern], columns):
            entries[table] = _filled(entries.get(table, Entry()), _addressed(part, table))
    for name, entry in entries.items():
        if "foreign_keys" in entry and "foreign_keys" not in overrides.get(name, {}):
            entry["has_other_links"] = True
        elif "foreign_keys" in entry:
            entry["foreign_keys"] = overrides[name]["foreign_keys"]
    return entries


def narrowed(pattern: str, entry: Entry, chosen: Columns, everything: Columns) -> Entry | None:
    """A pattern's entry less the parts that apply only to tables which were not chosen. None if that is all."""
    kept = Entry()
    for part in _parts(entry):
        if _takers(pattern, part, chosen) or not _takers(pattern, part, everything):
            kept = _filled(kept, part)
    has_lost_columns = _named_columns(pattern, entry) and not _named_columns(pattern, kept)
    return kept if kept and not has_lost_columns else None


def _spread(pattern: str, entry: Entry, columns: Columns) -> Iterator[tuple[str, Entry]]:
    """Each part of the entry, with each table that it applies to."""
    matching = _takers(pattern, Entry(), columns)
    if not matching:
        raise Error(f"The pattern {pattern!r} in the schema matches no table. Correct it, or remove it.")
    if entry.get("derived") or entry.get("numbered"):
        raise Error(f"The pattern {pattern!r} cannot be derived or numbered. Name each such table.")
    reached: set[str] = set()
    parts = list(_parts(entry))
    for part in parts:
        if named := _named_columns(pattern, part):
            takers = _takers(pattern, part, columns)
            if not takers:
                raise _unmatched(pattern, named, [column for table in matching for column in columns[table]])
            reached.update(takers)
            yield from ((table, part) for table in takers)
    # A delay goes with the time column beside it, and not to the tables that lack that column.
    for part in parts:
        if not _named_columns(pattern, part):
            yield from ((table, part) for table in sorted(reached) or matching)


def _parts(entry: Entry) -> Iterator[Entry]:
    """The entry as several, of one option or one item each."""
    for option, value in cast(dict[str, Any], entry).items():
        if option not in _ITEMISED or not value:
            values = [value]
        elif isinstance(value, dict):
            values = [{key: item} for key, item in value.items()]
        else:
            values = [(item,) for item in value]
        yield from (cast(Entry, {option: part}) for part in values)


def _named_columns(pattern: str, entry: Entry) -> list[str]:
    named = [mention.column for mention in mentions(pattern, entry) if mention.table == pattern]
    labels = [*entry.get("time_from", ()), *entry.get("known_after", {})]
    named += [column for label in labels for column in label.split("+")]
    return [column for column in named if column is not None]


def _takers(pattern: str, part: Entry, columns: Columns) -> list[str]:
    """The tables that match the pattern and have the part's columns."""
    named = set(_named_columns(pattern, part))
    # users.user_id is the key that the other tables' user_id refers to.
    parents = {link.parent for link in part.get("foreign_keys", {}).values()}
    matching = [table for table in columns if fnmatchcase(table, pattern) and table not in parents]
    return [table for table in matching if named.issubset(columns[table])]


def _unmatched(pattern: str, named: list[str], present: list[str]) -> Error:
    for column in named:
        if column not in present:
            return unknown("column", column, present, f"the tables that match {pattern!r}")
    return Error(f"No table that matches {pattern!r} can take the columns {named}. Correct the schema.")


def _addressed(part: Entry, table: str) -> Entry:
    if "foreign_keys" not in part:
        return part
    links = {label: replace(link, child=table) for label, link in part["foreign_keys"].items()}
    return Entry(foreign_keys=links)


def _filled(entry: Entry, part: Entry) -> Entry:
    """The entry with the part added, unless it says otherwise itself."""
    filled: dict[str, Any] = dict(entry)
    ((option, value),) = cast(dict[str, Any], part).items()
    rival = _RIVALS.get(option, "")
    if option not in _ITEMISED:
        # `time: None` means that the table has no clock, which leaves it free to inherit one.
        is_overruled = value and (filled.get(rival) or (option == "time" and rival in filled))
        return entry if is_overruled else part | entry
    if isinstance(value, dict):
        filled[option] = value | filled.get(option, {})
    else:
        allowed = [item for item in value if item not in filled.get(rival, ())]
        filled[option] = tuple(dict.fromkeys([*filled.get(option, ()), *allowed]))
    return cast(Entry, filled)
