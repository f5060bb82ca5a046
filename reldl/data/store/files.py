"""Private files and folders, and the errors of writing them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from reldl.utils.errors import Error
from reldl_connectors.atomic import Recognizer, replacing, sync_file, sync_folder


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
        if hasattr(os, "fchmod"):  # Windows has neither this nor a umask that could call for it.
            os.fchmod(descriptor, 0o600)
        return descriptor

    return open(path, mode, opener=opener)  # type: ignore[return-value]


def publish(path: Path, text: str, is_ours: Recognizer) -> None:
    """Write a private file that lists others of its folder, whose names must reach the disk before it does."""
    sync_folder(path.parent)
    with replacing(path, is_ours, mode=0o600) as draft:
        draft.chmod(0o600)  # Whatever the umask took away.
        draft.write_bytes(text.encode())


def share(file: Path, target: Path) -> None:
    """Give a file that is already on disk a second name."""
    try:
        target.hardlink_to(file)
    except OSError:  # Some network file systems have no hard links.
        with file.open("rb") as original, open_private(target, "xb") as copy:
            shutil.copyfileobj(original, copy)
        sync_file(target)
