"""Temporary folders that do not outlast a killed process for long."""

import os
import shutil
import tempfile
import time
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from reldl.data.store.files import make_folder, write_errors
from reldl.data.store.locks import FIRST_SLOT, hold, is_held, make_slots
from reldl.utils.errors import Error

_PREFIX = "reldl-scratch-"
_SECONDS_TO_LOCK = 60
"""A folder this new may be about to be locked by its maker."""


class Scratch:
    """A private folder, which is removed when its last holder, in any process, lets go.

    If that one is killed, the next `Scratch` in the same place removes it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.release = weakref.finalize(self, _release, hold(path), path)

    @classmethod
    def create(cls, preferred: Path | None = None) -> "Scratch":
        """In the `preferred` folder if that can be written, and otherwise among the system's temporary files."""
        if preferred and os.access(preferred, os.W_OK):
            # Windows calls every folder writable, and refuses only when something is made there.
            with write_errors(preferred), suppress(PermissionError):
                return cls._create_in(preferred)
        try:
            temporary = Path(tempfile.gettempdir())
        except OSError:
            raise Error("No folder for temporary files can be written. Set TMPDIR to one that can.") from None
        with write_errors(temporary):
            return cls._create_in(temporary)

    @classmethod
    def _create_in(cls, parent: Path) -> "Scratch":
        _sweep(parent)
        # Not by `mkdtemp`, which on Windows answers a refusal by trying other names without end.
        path = parent / f"{_PREFIX}{token_hex(8)}"
        path.mkdir(0o700)
        make_folder(path)
        return cls(path)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return _held_if_there, (self.path,)


def _held_if_there(path: Path) -> Scratch | None:
    try:
        return Scratch(path)
    except OSError:
        return None


def _release(lock: ExitStack, path: Path) -> None:
    lock.close()
    with suppress(OSError):
        _remove_unless_held(path)


def _sweep(parent: Path) -> None:
    """Remove the folders that killed processes left. Only one with an empty first slot is reldl's own."""
    for path in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            slot = (path / FIRST_SLOT).stat()
            is_ours = slot.st_size == 0 and not path.is_symlink()
            if is_ours and slot.st_mtime < time.time() - _SECONDS_TO_LOCK:
                _remove_unless_held(path)


def _remove_unless_held(path: Path) -> None:
    if is_held(path):
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Windows removes no file that is still mapped. The slot marks what is left for a later sweep.
        make_slots(path, 1)
