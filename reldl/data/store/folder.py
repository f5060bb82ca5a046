"""A snapshot's folder: who may write in it, and what is swept from it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from reldl.data.store.files import make_folder
from reldl.data.store.locks import is_held, try_lock, wait_for_lock
from reldl.data.store.manifest import MANIFEST, begins_as_manifest, read_manifest
from reldl.utils.errors import Error
from reldl_connectors.atomic import DRAFTS

INDEX = "tables.json"
"""In each generation, the list of its segments."""
DERIVED = "derived"
"""In each generation, the folder for files that are worked out from its rows."""
HOLDS = "holds"
"""In each generation, the folder that every process holds while it uses the generation."""

_LOCK = "reldl-snapshot.lock"
_UUID = "[0-9a-f]" * 32
_GENERATIONS = f"generation-{_UUID}"
_WITHDRAWN_INDEX = "tables.draft"
_FILES_OF_A_GENERATION = (f"{_UUID}.arrow", DRAFTS, _WITHDRAWN_INDEX)
_DRAFTS_OF_THE_MANIFEST = (DRAFTS, "reldl-snapshot.draft")
"""Snapshots of format 1 may hold either."""


def is_snapshot(folder: Path) -> bool:
    """The lock is made first, so it also marks a folder whose first copy was cut short."""
    return any(os.path.exists(folder / name) for name in (MANIFEST, _LOCK))  # noqa: PTH110 (never raises)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Make the folder a snapshot's, and wait to be its only writer. Readers never wait for this."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())) and not is_snapshot(folder):
        raise Error(f"{folder} is in use, and is not a snapshot. Give snapshot= a new or empty folder.")
    make_folder(folder)
    with wait_for_lock(folder / _LOCK):
        _sweep(folder)
        try:
            yield
        finally:
            _sweep(folder)


def new_generation(folder: Path) -> Path:
    path = folder / f"generation-{uuid4().hex}"
    make_folder(path)
    return path


def tidy(folder: Path) -> None:
    """Sweep, unless the folder is read-only or has a writer, who sweeps when done."""
    with suppress(OSError, Error):
        if (folder / _LOCK).exists() and (lock := try_lock(folder / _LOCK)):
            with lock:
                _sweep(folder)


def _sweep(folder: Path) -> None:
    """Remove unfinished manifests, and every generation that is neither current nor held."""
    manifest = read_manifest(folder)
    for draft in _matching(folder, _DRAFTS_OF_THE_MANIFEST):
        with suppress(OSError):
            if begins_as_manifest(draft):  # Another job may be saving a model in this folder.
                draft.unlink()
    for path in folder.glob(_GENERATIONS):
        is_current = manifest is not None and manifest.generation == path.name
        with suppress(OSError):
            if not is_current and not path.is_symlink() and _withdraw(path):
                _remove(path)


def _withdraw(generation: Path) -> bool:
    """Take the index away, so that no process can open the generation any more, unless one holds it."""
    if is_held(generation / HOLDS):
        return False
    with suppress(FileNotFoundError):
        (generation / INDEX).replace(generation / _WITHDRAWN_INDEX)
    # A reader takes its hold and then reads the index. So one that came just now has failed, or is seen here.
    if is_held(generation / HOLDS):
        (generation / _WITHDRAWN_INDEX).replace(generation / INDEX)
        return False
    return True


def _remove(generation: Path) -> None:
    """Remove what reldl put there. A file that Windows keeps because it is mapped goes in a later sweep."""
    for file in _matching(generation, _FILES_OF_A_GENERATION):
        with suppress(OSError):
            file.unlink()
    for name in (DERIVED, HOLDS):
        shutil.rmtree(generation / name, ignore_errors=True)
    generation.rmdir()


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]
