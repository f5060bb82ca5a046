"""One state of a snapshot's rows. It never changes, and stays on disk while any process holds it."""

import json
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from reldl.data.store.files import damaged, make_folder, publish, share
from reldl.data.store.folder import DERIVED, HOLDS, INDEX, tidy
from reldl.data.store.locks import hold, make_slots
from reldl.data.store.segments import mapped
from reldl.utils.errors import Error
from reldl.utils.processes import polars_works
from reldl_connectors import Selection
from reldl_connectors.atomic import sync_file

_SLOTS_MADE_AHEAD = 16


@dataclass(frozen=True)
class StoredTable:
    """A table's entry in the index of a generation."""

    selection: Selection
    types: tuple[str, ...]
    """As the source declared them, for the selected columns."""
    files: tuple[Path, ...]


class Generation:
    """One state of a snapshot's rows: a folder of Arrow segments, with an index that lists them by table.

    Opening it takes a hold on the folder, which no sweep removes until every holder has let go.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.derived = path / DERIVED
        """A folder for files that are worked out from these rows."""
        # A reader that cannot write here may find no free slot. Its mapped rows outlast a sweep all the same.
        with suppress(OSError):
            restore_folder(path / HOLDS)
            weakref.finalize(self, _release, hold(path / HOLDS), path.parent)
        try:
            index = json.loads((path / INDEX).read_bytes())
            self.tables = {name: _read_entry(path, name, entry) for name, entry in index.items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise damaged(path / INDEX) from None
        # In a fork, mapping could hang, and so does a process pool if unpickling raises. The first use says why.
        self.frames: dict[str, pl.DataFrame] = {}
        if polars_works():
            for name, table in self.tables.items():
                self.frames[name] = mapped(table.files, table.selection.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.path,)


def complete(path: Path, tables: Mapping[str, StoredTable]) -> Generation:
    """Turn a folder of new segments into a generation, which shares the others with the one that has them."""
    index = {}
    for name, table in tables.items():
        for file in table.files:
            if file.parent == path:
                sync_file(file)
            else:
                share(file, path / file.name)
        index[name] = _write_entry(table)
    make_folder(path / DERIVED)
    make_folder(path / HOLDS)
    make_slots(path / HOLDS, _SLOTS_MADE_AHEAD)
    publish(path / INDEX, json.dumps(index, indent=1), is_ours=lambda _: False)
    return Generation(path)


def restore_folder(path: Path) -> None:
    """Make a generation's folder if it was lost, as empty ones are by some ways of copying, and can be made."""
    with suppress(OSError):
        path.mkdir(0o700)
        make_folder(path)


def _write_entry(table: StoredTable) -> dict[str, Any]:
    since = None
    if table.selection.since:
        time_column, bound = table.selection.since
        since = [time_column, bound.isoformat()]
    return {
        "columns": dict(zip(table.selection.columns, table.types, strict=True)),
        "since": since,
        "sizes": {file.name: file.stat().st_size for file in table.files},
    }


def _read_entry(path: Path, name: str, entry: dict[str, Any]) -> StoredTable:
    """The table, once its files are known to be whole."""
    files = []
    for file_name, size in entry["sizes"].items():
        file = path / file_name
        if not file.is_file() or file.stat().st_size != size:
            raise damaged(file)
        files.append(file)
    since = None
    if entry["since"]:
        time_column, bound = entry["since"]
        since = (time_column, datetime.fromisoformat(bound))
    columns = entry["columns"]
    return StoredTable(Selection(name, tuple(columns), since), tuple(columns.values()), tuple(files))


def _received(path: Path) -> Generation:
    if not path.exists():
        raise Error(
            f"This process cannot find the rows in {path}. Keep the snapshot on storage that every machine "
            "sees at that path, and keep the database open while its workers start."
        )
    return Generation(path)


def _release(lock: ExitStack, folder: Path) -> None:
    lock.close()
    tidy(folder)
