"""What is true of one public database, as its YAML file in this folder says."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import yaml

import reldl
from reldl_connectors import open_source

STATIC = "static"
WITHHELD = "withheld"


def link_text(child: str, name: str, parent: str) -> str:
    """A link in one spelling, whatever the order of its columns."""
    return f"{child}.{in_order(name)} -> {parent}"


def in_order(link_name: str) -> str:
    return "+".join(sorted(link_name.split("+")))


@dataclass(frozen=True)
class TableTruth:
    clock: list[str]
    """The right answers, of which the reference declares the first: a column, `@link` for a parent's time,
    `@link.column` for a later time of the parent, `static`, or `withheld` for a table that no model may read."""
    primary_key: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """Each link's parent, by its columns joined with `+`."""
    late: list[str] = field(default_factory=list)
    """Columns that are overwritten, or filled in after their row."""
    secrets: list[str] = field(default_factory=list)
    """Secrets and contact details."""
    either: list[str] = field(default_factory=list)
    """Columns that may rightly be kept or left out, the label's own among them."""
    types: dict[str, str] = field(default_factory=dict)
    delay: str | None = None

    def is_honest(self, column: str) -> bool:
        return self.clock[0] != WITHHELD and column not in (*self.late, *self.secrets, *self.either)

    def declaration(self, columns: list[str]) -> dict[str, Any]:
        clock = self.clock[0]
        is_inherited = clock.startswith("@")
        link, _, later_time = clock.removeprefix("@").partition(".")
        return {
            "primary_key": self.primary_key or None,
            "time": None if is_inherited or clock == STATIC else clock,
            "time_from": link if is_inherited else None,
            "known_after": {link: later_time} if is_inherited and later_time else {},
            "ignore": [*self.late, *self.secrets],
            "keep": [column for column in columns if self.is_honest(column)],
            "types": self.types,
            "delay": self.delay,
        }


@dataclass(frozen=True)
class Truth:
    path: Path
    """Where the database is."""
    unseen: bool
    """Whether it was held back while inference was designed."""
    tables: dict[str, TableTruth]
    optional_links: list[str]
    """Patterns of links that are neither needed nor false."""
    question: dict[str, str]

    @classmethod
    def read(cls, file: Path, folder: Path) -> Self:
        document = yaml.safe_load(file.read_text(encoding="utf-8"))
        return cls(
            path=folder / file.stem / document.get("file", ""),
            unseen=document.get("unseen", False),
            tables={name: TableTruth(**entry) for name, entry in document["tables"].items()},
            optional_links=document.get("optional_links", []),
            question=document["task"],
        )

    def links(self) -> set[str]:
        return {link_text(name, *link) for name, table in self.tables.items() for link in table.links.items()}

    def is_optional(self, link: str) -> bool:
        return any(fnmatchcase(link, pattern) for pattern in self.optional_links)

    def task(self) -> reldl.Task:
        question = self.question
        if "column" in question:
            return reldl.Task.from_column(question["column"], horizon=question.get("horizon"))
        return reldl.Task(question["sql"], entity=question["entity"], horizon=question["horizon"])

    def reference(self) -> reldl.Database:
        """The database with the whole truth declared."""
        catalog = open_source(self.path).catalog()
        read = {name: table for name, table in self.tables.items() if table.clock[0] != WITHHELD}
        schema = {
            name: table.declaration(list(catalog.tables[name].columns))
            | {"foreign_keys": self._foreign_keys(table)}
            for name, table in read.items()
        }
        return reldl.connect(self.path, schema=schema, tables=list(read))

    def _foreign_keys(self, table: TableTruth) -> dict[str, Any]:
        """A composite link refers to its parent's columns of the same names."""
        return {
            name: {"table": parent, "columns": name.split("+"), "references": name.split("+")}
            if "+" in name
            else parent
            for name, parent in table.links.items()
        }
