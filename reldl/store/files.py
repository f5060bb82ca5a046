"""Private files, durable writes and locks."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from reldl.errors import Error


@contextmanager
def write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot write the snapshot in {folder}: {error.strerror or error}. What it held before is intact. "
            "Free some space, or choose another folder."
        ) from None


def damaged(file: Path) -> Error:
    return Error(
        f"The snapshot's file {file} is missing, cut short or unreadable. "
        "Remove the snapshot's folder, and make it again from its source."
    )


def make_folder(path: Path) -> None:
    path.mkdir(0o700, parents=True, exist_ok=True)
    path.chmod(0o700)  # Whatever the umask took away.


def open_private(path: Path, mode: str) -> BinaryIO:
    def opener(name: str, flags: int) -> int:
        descriptor = os.open(name, flags, 0o600)
        os.fchmod(descriptor, 0o600)
        return descriptor

    return open(path, mode, opener=opener)  # type: ignore[return-value]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish(path: Path, text: str) -> None:
    """Whenever the process or the machine stops, the file is either as it was or complete."""
    with open_private(draft_of(path), "wb") as file:
        file.write(text.encode())
    sync(draft_of(path))
    sync(path.parent)  # All that the text refers to must reach the disk before it does.
    draft_of(path).replace(path)
    sync(path.parent)


def draft_of(path: Path) -> Path:
    return path.with_suffix(".draft")


def share(file: Path, target: Path) -> None:
    try:
        target.hardlink_to(file)
    except OSError:  # Some network file systems have no hard links.
        with file.open("rb") as original, open_private(target, "wb") as copy:
            shutil.copyfileobj(original, copy)


def lock(file: BinaryIO, *, shared: bool = False, wait: bool = True) -> None:
    """Held until the file is closed or the process dies. Without `wait`, raises OSError if it is taken."""
    import fcntl  # Windows has none, and needs it for nothing else.

    fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
