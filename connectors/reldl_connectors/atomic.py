"""The one way in which a file is written: whole or not at all, and never over one that reldl did not make."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from reldl_connectors.sqlite_files import is_sqlite

DRAFTS = ".reldl-*.draft"
"""The names of unfinished files. Only a killed process leaves one behind."""

Recognizer = Callable[[Path], bool]
"""Says whether reldl made an existing file, as the kind of file that is now to be written."""


def has_content(path: Path) -> bool:
    """An empty file, as `NamedTemporaryFile` makes one, counts as a free place."""
    return path.exists() and path.stat().st_size > 0


def check_replaceable(path: Path, is_ours: Recognizer) -> None:
    """Raise `FileExistsError` unless the place is free, or holds an empty file or one of reldl's own."""
    if path.exists() and not path.is_file():
        raise FileExistsError(errno.EEXIST, "it is a folder or a device, and not a file")
    if not has_content(path):
        return
    # SQLite comes first, since to open and close its file would drop this process's locks on it.
    if is_sqlite(path) or not is_ours(path):
        raise FileExistsError(
            errno.EEXIST, "it holds something that reldl did not save there, so it is left alone"
        )


@contextmanager
def replacing(path: Path, is_ours: Recognizer, *, mode: int = 0o666) -> Iterator[Path]:
    """Yield a hidden, empty draft, which takes the place of `path` once it is whole and on disk.

    A new file gets `mode`, less the umask, and a replaced one keeps its permissions. A link is followed.
    Every failure is an `OSError` whose `strerror` names the cause, and leaves the old file as it was.
    """
    path = Path(os.path.realpath(path))
    check_replaceable(path, is_ours)
    draft = path.with_name(DRAFTS.replace("*", uuid4().hex))
    # A private file's new content is private from its first byte.
    draft.touch(0o600 if path.exists() else mode, exist_ok=False)
    try:
        yield draft
        sync_file(draft)
        # Writing may have taken long, and something else may have come to lie there.
        check_replaceable(path, is_ours)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def sync_file(path: Path) -> None:
    """Wait until the file's content is on disk."""
    with path.open("rb+") as file:  # Windows flushes only a file that is open for writing.
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    """Wait until the folder's names are on disk, where the system offers that."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, and nor does a folder that can only be written to.
        return
    try:
        os.fsync(descriptor)
    except OSError:  # Some network and user-space file systems sync only files.
        return
    finally:
        os.close(descriptor)
