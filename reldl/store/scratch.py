"""Temporary folders that do not outlast a killed process for long."""

import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from reldl.store.files import lock, open_private, write_errors

_PREFIX, _IN_USE = "reldl-scratch-", "in use"


class Scratch:
    """A private folder, which is removed when its last holder, in any process, lets go.

    If that one is killed, the next `Scratch` in the same place removes it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        mark = open_private(path / _IN_USE, "ab")
        self.release = weakref.finalize(self, _release, mark, path)
        lock(mark, shared=True)

    @classmethod
    def create(cls, parent: Path | None = None) -> "Scratch":
        """By default among the system's temporary files."""
        parent = parent or Path(tempfile.gettempdir())
        for other in parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                # A new one may not be locked yet.
                if (other / _IN_USE).stat().st_mtime < time.time() - 60:
                    _remove_unless_held(other)
        with write_errors(parent):
            return cls(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)))

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return _held_if_there, (self.path,)


def _held_if_there(path: Path) -> Scratch | None:
    return Scratch(path) if os.path.isdir(path) else None  # noqa: PTH112 (never raises)


def _release(mark: BinaryIO, path: Path) -> None:
    mark.close()
    with suppress(OSError):
        _remove_unless_held(path)


def _remove_unless_held(path: Path) -> None:
    with (path / _IN_USE).open("r+b") as mark:
        lock(mark, wait=False)
        shutil.rmtree(path)
