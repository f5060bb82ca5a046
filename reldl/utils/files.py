"""Paths as users give them, and saving to them."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reldl.utils.errors import Error
from reldl_connectors.atomic import Recognizer, check_replaceable, replacing
from reldl_connectors.passwords import holds_password


def as_path(given: object, what: str) -> Path:
    """The absolute path of a file or a folder, which is called `what` in errors."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise Error(f"Give the path of {what}, not {given!r:.80}.")
    # A file or a folder that is named after a URL would put its password on disk.
    if "://" in text or (holds_password(text) and not os.path.exists(text)):  # noqa: PTH110 (never raises)
        raise Error(f"Give the path of {what}, not a URL or a connection string.")
    return expanded(text)


def expanded(path: str | os.PathLike[str]) -> Path:
    """Absolute, and with "~" expanded as a shell would. `Path.expanduser` raises for a user with no home."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def check_destination(given: object, what: str, is_ours: Recognizer) -> None:
    """Raise now what `saving` would raise later, as far as that can be told without writing."""
    path = as_path(given, f"a file for {what}")
    with _save_errors(path, what):
        check_replaceable(path, is_ours)
        if not path.parent.is_dir():
            raise Error(f"Cannot save {what} to {str(path)!r}. Name a file in a folder that exists.")
        if not os.access(path.resolve().parent, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


@contextmanager
def saving(given: object, what: str, is_ours: Recognizer, *, mode: int = 0o666) -> Iterator[Path]:
    """Yield a draft that replaces the file once it is whole, unless that is not `what` reldl saved there."""
    check_destination(given, what, is_ours)
    path = as_path(given, f"a file for {what}")
    with _save_errors(path, what), replacing(path, is_ours, mode=mode) as draft:
        yield draft


@contextmanager
def _save_errors(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot save {what} to {str(path)!r}: {error.strerror or error}. Choose another, writable file."
        ) from None
