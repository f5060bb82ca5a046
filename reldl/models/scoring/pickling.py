"""A pickle holds the file that `save` writes, so that it opens wherever that file does."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from reldl.data.store.files import write_errors
from reldl.data.store.scratch import Scratch

_Loaded = TypeVar("_Loaded")


def saved_bytes(save: Callable[[Path], None]) -> bytes:
    with Scratch.create() as folder:
        file = folder / "pickled"
        save(file)
        return file.read_bytes()


def load_bytes(load: Callable[[Path], _Loaded], content: bytes) -> _Loaded:
    with Scratch.create() as folder:
        file = folder / "pickled"
        with write_errors(folder):
            file.write_bytes(content)
        return load(file)
