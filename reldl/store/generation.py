"""One state of a snapshot's rows. It never changes, and stays on disk while any process holds it."""

import json
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from reldl.errors import Error
from reldl.store.files import damaged, lock, make_folder, publish, share, sync
from reldl.store.folder import INDEX, tidy
from reldl.store.segments import mapped
from reldl_connectors import Selection

_DERIVED = "derived"


@dataclass(frozen=True)
class StoredTable:
    selection: Selection
    types: tuple[str, ...]
    """As the source declared them, for the selected columns."""
    files: tuple[Path, ...]


class Generation:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.derived = path / _DERIVED
        """A folder for files that are worked out from these rows."""
        try:
            index = (path / INDEX).open("rb")
            weakref.finalize(self, _release, index, path.parent)
            lock(index, shared=True)
            # Read by name, since it may have been swept while this process waited for the lock.
            listed = json.loads((path / INDEX).read_bytes())
            self.tables = {name: _stored(path, name, **table) for name, table in listed.items()}
        except (OSError, ValueError, TypeError, AttributeError):
            raise damaged(path / INDEX) from None
        self.frames = {name: mapped(x.files, x.selection.columns) for name, x in self.tables.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.path,)


def complete(path: Path, tables: Mapping[str, StoredTable]) -> Generation:
    """Turn a folder of new segments into a generation, which shares the others with the one that has them."""
    listed = {}
    for name, table in tables.items():
        for file in table.files:
            if file.parent != path:
                share(file, path / file.name)
            sync(path / file.name)
        since = table.selection.since
        listed[name] = {
            "columns": dict(zip(table.selection.columns, table.types, strict=True)),
            "since": since and [since[0], since[1].isoformat()],
            "sizes": {file.name: file.stat().st_size for file in table.files},
        }
    make_folder(path / _DERIVED)
    publish(path / INDEX, json.dumps(listed, indent=1))
    return Generation(path)


def _stored(
    path: Path, name: str, columns: dict[str, str], since: list[str] | None, sizes: dict[str, int]
) -> StoredTable:
    files = tuple(path / file for file in sizes)
    for file, size in zip(files, sizes.values(), strict=True):
        if not file.is_file() or file.stat().st_size != size:
            raise damaged(file)
    bound = (since[0], datetime.fromisoformat(since[1])) if since else None
    return StoredTable(Selection(name, tuple(columns), bound), tuple(columns.values()), files)


def _received(path: Path) -> Generation:
    if not path.exists():
        raise Error(
            f"This process cannot find the rows in {path}. Keep the snapshot on storage that every machine "
            "sees at that path, and keep the database open while its workers start."
        )
    return Generation(path)


def _release(index: BinaryIO, folder: Path) -> None:
    index.close()
    tidy(folder)
