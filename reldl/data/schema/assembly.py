"""From entries to tables whose foreign keys and inherited times are sound."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from reldl.data.schema.entries import Entry
from reldl.data.schema.tables import Link, Table
from reldl.utils.errors import Error, unknown
from reldl.utils.times import Duration


def assemble(entries: Mapping[str, Entry]) -> dict[str, Table]:
    """The tables, once each foreign key is known to have its target and no time is inherited in a cycle."""
    tables = {name: _table(name, entry, entries) for name, entry in entries.items()}
    inheritance_order(tables)
    return tables


def inheritance_order(tables: Mapping[str, Table]) -> list[str]:
    """The tables, each after those that it takes its time from."""
    parents = {name: [link.parent for link in table.time_from] for name, table in tables.items()}
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise Error(
            f"time_from goes round in a cycle: {' <- '.join(map(repr, error.args[1]))}. "
            "Give one of these tables a time of its own, or set its time_from to None."
        ) from None


def _table(name: str, entry: Entry, entries: Mapping[str, Entry]) -> Table:
    links = {label: _complete(link, entries) for label, link in entry.get("foreign_keys", {}).items()}
    known_after = entry.get("known_after", {})
    for option, labels in {"time_from": entry.get("time_from", ()), "known_after": known_after}.items():
        for label in labels:
            if label not in links:
                raise unknown("link", label, links, f"{option} of table {name!r}")
    return Table(
        name,
        primary_key=entry.get("primary_key", ()),
        links=tuple(sorted(set(links.values()))),
        time=entry.get("time"),
        time_from=tuple(sorted({links[label] for label in entry.get("time_from", ())})),
        delay=entry.get("delay", Duration()),
        types=dict(entry.get("types", {})),
        ignore=entry.get("ignore", ()),
        keep=entry.get("keep", ()),
        known_at=dict(entry.get("known_at", {})),
        key_inputs=entry.get("key_inputs", ()),
        deduplicated=entry.get("deduplicated", False),
        derived=entry.get("derived", False),
        numbered=entry.get("numbered", False),
        shared=entry.get("shared", ()),
        nearest=entry.get("nearest"),
        time_parts=entry.get("time_parts", ()),
        period=entry.get("period", Duration()),
        known_after={links[label]: column for label, column in known_after.items()},
        late_time=entry.get("late_time", False),
    )


def _complete(link: Link, entries: Mapping[str, Entry]) -> Link:
    """The foreign key with its `references`, which by default are its parent's primary key."""
    if link.parent not in entries:
        raise unknown("table", link.parent, entries, f"foreign_keys of table {link.child!r}")
    references = link.references or entries[link.parent].get("primary_key", ())
    if len(references) != len(link.columns):
        key = f"the key {list(references)}" if references else "no primary key"
        raise Error(
            f"The link {list(link.columns)} of table {link.child!r} points at table {link.parent!r}, which "
            f"has {key}. Give that table a primary_key, or spell the link out with one reference a column: "
            f"{{{link.name!r}: {{'columns': [...], 'table': {link.parent!r}, 'references': [...]}}}}."
        )
    return replace(link, references=references)
