"""What discovery has settled so far, and why."""

from dataclasses import dataclass, field

import polars as pl

from reldl.discovery.time_types import Reading
from reldl.schema import ColumnType, Entry, Link, Schema
from reldl.schema.assembly import assemble


@dataclass
class Findings:
    entries: dict[str, Entry]
    frames: dict[str, pl.DataFrame]
    """As stored, without ignored columns."""
    timezone: str
    evidence: dict[tuple[str, str], str] = field(default_factory=dict)

    def note(self, table: str, column: str, why: str) -> None:
        self.evidence[table, column] = f"{self.evidence.get((table, column), '')} {why}".strip()

    def types(self, table: str) -> dict[str, ColumnType]:
        return self.entries[table].setdefault("types", {})

    def set_type(self, table: str, column: str, reading: Reading) -> None:
        self.types(table)[column] = reading[0]
        self.note(table, column, reading[1])

    def time_columns(self, table: str) -> list[str]:
        types = self.types(table)
        return [x for x in self.frames[table].columns if x in types and types[x].is_temporal]

    def links(self, table: str) -> list[Link]:
        return list(self.entries[table].get("foreign_keys", {}).values())

    def schema(self) -> Schema:
        return Schema(assemble(self.entries), self.evidence)
