"""The file that says what a snapshot is of, and which generation of its rows is the current one."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reldl.data.store.files import damaged
from reldl.utils.errors import Error
from reldl_connectors import Catalog, ForeignKey, Table
from reldl_connectors.collations import Collation

FORMAT_VERSION = 1
MANIFEST = "reldl-snapshot.json"
_BEGINNING = re.compile(rb'\{\s*"format": \d+,\s*"source": ')


@dataclass(frozen=True)
class Manifest:
    """The root of a snapshot's folder. Replacing its file is the one step that publishes new rows."""

    source: str
    """Its name, for messages."""
    identity: str
    """A hash of the source's identity."""
    stamp: str | None
    """The source's stamp when its rows were copied."""
    generation: str
    """The name of the folder that holds the current rows."""
    appended: list[str]
    """The tables whose older rows were taken on trust rather than read."""
    catalog: Catalog
    settings: dict[str, Any]
    """How the rows are to be read, which is not the store's concern."""
    checksums: dict[str, int] = field(default_factory=dict)
    """Of the append-only tables, as the source gave them."""

    def to_json(self) -> str:
        tables = {name: _write_table(table) for name, table in self.catalog.tables.items()}
        stored = {
            # `begins_as_manifest` knows the file by its first two keys.
            "format": FORMAT_VERSION,
            "source": self.source,
            "identity": self.identity,
            "stamp": self.stamp,
            "generation": self.generation,
            "appended": self.appended,
            "catalog": {"tables": tables, "skipped": self.catalog.skipped},
            "settings": self.settings,
            "checksums": self.checksums,
        }
        return json.dumps(stored, indent=1)


def begins_as_manifest(file: Path) -> bool:
    """Whether the file is a manifest, be it whole or cut short."""
    with file.open("rb") as stream:
        return _BEGINNING.match(stream.read(100)) is not None


def read_manifest(folder: Path) -> Manifest | None:
    """None until a first copy has finished."""
    file = folder / MANIFEST
    try:
        stored = json.loads(file.read_bytes())
        version = stored["format"]
        if version > FORMAT_VERSION:
            raise Error(
                f"The snapshot in {folder} has format {version}, and this reldl reads up to {FORMAT_VERSION}. "
                "Upgrade reldl."
            )
        tables = {name: _read_table(table) for name, table in stored["catalog"]["tables"].items()}
        return Manifest(
            source=stored["source"],
            identity=stored["identity"],
            stamp=stored["stamp"],
            generation=stored["generation"],
            appended=stored["appended"],
            catalog=Catalog(tables, stored["catalog"]["skipped"]),
            settings=stored["settings"],
            checksums=stored.get("checksums", {}),
        )
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise damaged(file) from None


def _write_table(table: Table) -> dict[str, Any]:
    foreign_keys = [
        {"columns": key.columns, "table": key.table, "references": key.references}
        for key in table.foreign_keys
    ]
    collations = {
        column: {"name": rule.name, "precedence": rule.precedence, "normalized": rule.normalized}
        for column, rule in table.collations.items()
    }
    return {
        "name": table.name,
        "columns": table.columns,
        "primary_key": table.primary_key,
        "unique": table.unique,
        "foreign_keys": foreign_keys,
        "rows": table.rows,
        "collations": collations,
        "hides_rows": table.hides_rows,
        "hidden_columns": table.hidden_columns,
    }


def _read_table(stored: dict[str, Any]) -> Table:
    """Snapshots of format 1 may lack the keys that have a default here."""
    foreign_keys = [
        ForeignKey(tuple(key["columns"]), key["table"], tuple(key["references"]))
        for key in stored["foreign_keys"]
    ]
    collations = {
        column: Collation(rule["name"], rule["precedence"], rule["normalized"])
        for column, rule in stored.get("collations", {}).items()
    }
    return Table(
        name=stored["name"],
        columns=stored["columns"],
        primary_key=tuple(stored["primary_key"]),
        unique=tuple(tuple(columns) for columns in stored["unique"]),
        foreign_keys=tuple(foreign_keys),
        rows=stored["rows"],
        collations=collations,
        hides_rows=stored.get("hides_rows", False),
        hidden_columns=tuple(stored.get("hidden_columns", ())),
    )
