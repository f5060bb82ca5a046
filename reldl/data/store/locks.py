"""Locks between processes, which end with their process.

filelock's portable lock is exclusive. A folder that many processes hold at once therefore has a row of empty
slot files, of which each holder locks one. No locked file has content, since Windows lets nobody else read it.
"""

import errno
import time
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

import filelock

from reldl.data.store.files import open_private

FIRST_SLOT = "in use"
_POLL_SECONDS = 0.05


def try_lock(path: Path) -> ExitStack | None:
    """Lock a file, which is made if need be, until the result is closed. None if it is taken."""
    with ExitStack() as lock:
        file = lock.enter_context(_open(path))
        # Closing is the only unlocking, so a forked child shares the lock and cannot take it from its parent.
        try:
            if not filelock.lock_descriptor(file.fileno(), blocking=False):
                return None
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
            # Where the system has no locks, a second file that names its owner stands for one.
            try:
                lock.enter_context(filelock.SoftFileLock(f"{path}.owner", blocking=False, thread_local=False))
            except filelock.Timeout:
                return None
        return lock.pop_all()


def wait_for_lock(path: Path) -> ExitStack:
    """For writers: raises `OSError` at once if the file cannot be written."""
    open_private(path, "ab").close()
    while (lock := try_lock(path)) is None:
        time.sleep(_POLL_SECONDS)
    return lock


def hold(folder: Path) -> ExitStack:
    """Lock the folder's first free slot. Raises `OSError` if none is free and no other can be made."""
    slots = count()
    while (lock := try_lock(_slot(folder, next(slots)))) is None:
        continue
    return lock


def make_slots(folder: Path, number: int) -> None:
    """Make slots ahead, for holders that cannot write in the folder."""
    for slot in range(number):
        open_private(_slot(folder, slot), "ab").close()


def is_held(folder: Path) -> bool:
    """Whether any process, this one included, holds the folder."""
    for slot in count():
        path = _slot(folder, slot)
        if not path.exists():
            break
        lock = try_lock(path)
        if lock is None:
            return True
        lock.close()
    return False


def _slot(folder: Path, number: int) -> Path:
    return folder / (f"{FIRST_SLOT} {number}" if number else FIRST_SLOT)


def _open(path: Path) -> BinaryIO:
    """For writing where that is allowed, since NFS locks no other file."""
    with suppress(OSError):
        return path.open("r+b")
    if path.exists():
        return path.open("rb")
    return open_private(path, "ab")
