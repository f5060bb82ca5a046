"""Arrays that are made in pieces, and their files."""

import json
import mmap
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from reldl.data.store.files import open_private
from reldl.utils.errors import Error
from reldl_connectors.atomic import sync_file

Chunks = Iterable[Sequence[NDArray[Any]]]
"""Arrays in pieces: one or more tuples, whose members are joined along their first axis."""

_ROWS = 2**20
_SAMPLE = 2**20
_LAYOUT = "layout.json"


def slices(height: int, width: int = 1) -> list[slice]:
    """Stretches of rows whose temporary arrays stay small. There is always one."""
    size = max(_ROWS // max(width // 8, 1), 1)
    return [slice(start, min(start + size, height)) for start in range(0, height or 1, size)]


@lru_cache(maxsize=4)
def sampled(height: int) -> NDArray[np.int64] | slice:
    """The rows from which to judge a column: all, or a seeded million if there are twice as many."""
    if height <= 2 * _SAMPLE:
        return slice(None)
    # One from each of a million stretches, so that no row comes twice.
    bounds = np.arange(_SAMPLE + 1) * height // _SAMPLE
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def joined(parts: Chunks) -> list[NDArray[Any]]:
    return [x[0] if len(x) == 1 else np.concatenate(x) for x in zip(*parts, strict=True)]


def write_arrays(folder: Path, parts: Chunks, durable: bool) -> None:
    """By plain writes: a full disk is then an error, where a write to a mapping would kill the process."""
    with ExitStack() as stack:

        def create(name: str) -> BinaryIO:
            return stack.enter_context(open_private(folder / name, "wb"))

        files: list[BinaryIO] = []
        for part in parts:
            files = files or [create(str(i)) for i in range(len(part))]
            for file, array in zip(files, part, strict=True):
                file.write(np.ascontiguousarray(array).ravel().data)
        layout = [(x.dtype.str, x.shape[1:], file.tell()) for x, file in zip(part, files, strict=True)]
        files.append(create(_LAYOUT))
        files[-1].write(json.dumps(layout).encode())
    if durable:
        for file in files:
            sync_file(Path(file.name))


def map_arrays(folder: Path) -> list[NDArray[Any]]:
    arrays = []
    for i, (dtype, shape, size) in enumerate(json.loads((folder / _LAYOUT).read_bytes())):
        with (folder / str(i)).open("rb") as file:
            if os.fstat(file.fileno()).st_size != size:
                raise Error(f"A file in {folder} is cut short. Delete that folder, and it is made again.")
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
        arrays.append(np.frombuffer(content, dtype).reshape(-1, *shape))
    return arrays
