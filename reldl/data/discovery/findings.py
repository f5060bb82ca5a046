"""What discovery has settled so far, and why."""

from dataclasses import dataclass, field

import polars as pl

from reldl.data.discovery.key_names import key_name
from reldl.data.discovery.key_values import can_be_key
from reldl.data.discovery.time_types import Reading
from reldl.data.schema import ColumnType, Decision, Entry, Link, Schema
from reldl.data.schema.assembly import assemble


@dataclass
class Findings:
    """The schema while it is being inferred. Each step of discovery reads it, and fills in more.

    `entries` start as what was declared, which no step overrules. A step gives the reason for each of its choices
    with `note`, and users see those reasons when they print the schema.
    """

    entries: dict[str, Entry]
    frames: dict[str, pl.DataFrame]
    """As stored, without ignored columns."""
    timezone: str
    evidence: dict[tuple[str, str], str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    """What to warn of."""
    decisions: list[Decision] = field(default_factory=list)
    """The choices that another reading of the rows would have made otherwise."""
    refused_links: dict[Link, str] = field(default_factory=dict)
    """Those that were passed over for a rival as good, each with the reason."""
    unsure_links: list[Link] = field(default_factory=list)
    """Those that rest on little more than the range of their values."""
    _key_candidates: dict[str, list[str]] = field(default_factory=dict)

    def note(self, table: str, column: str, why: str) -> None:
        earlier = self.evidence.get((table, column), "")
        self.evidence[table, column] = f"{earlier} {why}".strip()

    def types(self, table: str) -> dict[str, ColumnType]:
        return self.entries[table].setdefault("types", {})

    def set_type(self, table: str, column: str, reading: Reading) -> None:
        self.types(table)[column] = reading.column_type
        self.note(table, column, reading.why)

    def time_columns(self, table: str) -> list[str]:
        types = self.types(table)
        columns = self.frames[table].columns if table in self.frames else []  # A derived table is not stored.
        return [name for name in columns if name in types and types[name].is_temporal]

    def links(self, table: str) -> list[Link]:
        return list(self.entries[table].get("foreign_keys", {}).values())

    def links_to(self, table: str) -> list[Link]:
        return [link for name in self.entries for link in self.links(name) if link.parent == table]

    def add_link(self, link: Link, why: str) -> None:
        self.entries[link.child].setdefault("foreign_keys", {})[link.name] = link
        self.note(link.child, link.name, why)

    def set_key(self, table: str, key: tuple[str, ...], why: str) -> None:
        self.entries[table]["primary_key"] = key
        self.note(table, key[0], why)

    def key_candidates(self, table: str) -> list[str]:
        """The columns stored as keys are: not fractions, and not times unless named like `date_key`."""
        if table not in self._key_candidates:
            times = self.time_columns(table)
            self._key_candidates[table] = [
                column.name
                for column in self.frames[table]
                if (column.name not in times or key_name(column.name).marker) and can_be_key(column)
            ]
        return self._key_candidates[table]

    def schema(self) -> Schema:
        return Schema(assemble(self.entries), self.evidence, tuple(self.decisions))
