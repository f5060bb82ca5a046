"""A pickle holds the file that `save` writes, so that it opens wherever that file does."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

_Loaded = TypeVar("_Loaded")


def saved_bytes(save: Callable[[Path], None]) -> bytes:
    with TemporaryDirectory(prefix="reldl-pickle-") as folder:
        file = Path(folder, "pickled")
        save(file)
        return file.read_bytes()


def load_bytes(load: Callable[[Path], _Loaded], content: bytes) -> _Loaded:
    with TemporaryDirectory(prefix="reldl-pickle-") as folder:
        file = Path(folder, "pickled")
        file.write_bytes(content)
        return load(file)
