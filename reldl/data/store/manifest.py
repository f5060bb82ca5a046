"""The file that says what a snapshot is of, and which generation of its rows is the current one."""

import json
import re
from dataclasses import asdict, dataclass, field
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
    source: str
    """Its name, for messages."""
    identity: str
    """A hash of the source's identity."""
    stamp: str | None
    generation: str
    appended: list[str]
    """The tables whose older rows were taken on trust rather than read."""
    catalog: Catalog
    settings: dict[str, Any]
    """How the rows are to be read, which is not the store's concern."""
    checksums: dict[str, int] = field(default_factory=dict)
    """Of the append-only tables, as the source gave them."""

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=1)


def begins_as_manifest(file: Path) -> bool:
    """Whether the file is a manifest, be it whole or cut short."""
    with file.open("rb") as stream:
        return _BEGINNING.match(stream.read(100)) is not None


def read_manifest(folder: Path) -> Manifest | None:
    """None until a first copy has finished."""
    file = folder / MANIFEST
    try:
        fields = json.loads(file.read_bytes())
        if (version := fields.pop("format")) > FORMAT_VERSION:
            raise Error(
                f"The snapshot in {folder} has format {version}, and this reldl reads up to {FORMAT_VERSION}. "
                "Upgrade reldl."
            )
        tables = {name: _table(**table) for name, table in fields["catalog"]["tables"].items()}
        return Manifest(**fields | {"catalog": Catalog(tables, fields["catalog"]["skipped"])})
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise damaged(file) from None


def _table(primary_key: list[str], unique: list[list[str]], foreign_keys: list[Any], **rest: Any) -> Table:
    links = (ForeignKey(tuple(x["columns"]), x["table"], tuple(x["references"])) for x in foreign_keys)
    collations = {column: Collation(**rule) for column, rule in rest.pop("collations", {}).items()}
    hidden_columns = tuple(rest.pop("hidden_columns", ()))
    return Table(
        primary_key=tuple(primary_key),
        unique=tuple(map(tuple, unique)),
        foreign_keys=tuple(links),
        collations=collations,
        hidden_columns=hidden_columns,
        **rest,
    )
