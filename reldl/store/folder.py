"""A snapshot's folder: who may write in it, and what is swept from it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from reldl.errors import Error
from reldl.store.files import draft_of, lock, make_folder, open_private
from reldl.store.manifest import MANIFEST, read_manifest

INDEX = "tables.json"
"""In each generation. Every process that uses the generation holds a shared lock on it."""
_LOCK = "reldl-snapshot.lock"
_GENERATIONS = "generation-" + "[0-9a-f]" * 32


def is_snapshot(folder: Path) -> bool:
    """The lock is made first, so it also marks a folder whose first copy was cut short."""
    return any(os.path.exists(folder / name) for name in (MANIFEST, _LOCK))  # noqa: PTH110 (never raises)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Make the folder a snapshot's, and wait to be its only writer. Readers never wait for this."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())) and not is_snapshot(folder):
        raise Error(f"{folder} is in use, and is not a snapshot. Give snapshot= a new or empty folder.")
    make_folder(folder)
    with open_private(folder / _LOCK, "ab") as file:
        lock(file)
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
    with suppress(OSError, Error), (folder / _LOCK).open("r+b") as file:
        lock(file, wait=False)
        _sweep(folder)


def _sweep(folder: Path) -> None:
    """Remove every generation that is neither current nor held."""
    manifest = read_manifest(folder)
    draft_of(folder / MANIFEST).unlink(missing_ok=True)
    for path in folder.glob(_GENERATIONS):
        if not (manifest and manifest.generation == path.name):
            with suppress(OSError):
                with suppress(FileNotFoundError), (path / INDEX).open("r+b") as index:
                    lock(index, wait=False)
                    (path / INDEX).unlink()
                shutil.rmtree(path)
