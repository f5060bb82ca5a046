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


def joined(chunks: Chunks) -> list[NDArray[Any]]:
    """The whole arrays, in memory. One that comes in a single piece is not copied."""
    return [pieces[0] if len(pieces) == 1 else np.concatenate(pieces) for pieces in zip(*chunks, strict=True)]


def write_arrays(folder: Path, chunks: Chunks, durable: bool) -> None:
    """Write each array to a numbered file, and their types and shapes to one more.

    These are plain writes: a full disk is then an error, where a write to a mapping would kill the process.
    """
    with ExitStack() as stack:

        def create(name: str) -> BinaryIO:
            return stack.enter_context(open_private(folder / name, "wb"))

        files: list[BinaryIO] = []
        for chunk in chunks:
            if not files:
                files = [create(str(number)) for number in range(len(chunk))]
            for file, array in zip(files, chunk, strict=True):
                file.write(np.ascontiguousarray(array).ravel().data)
        layout = [
            {"dtype": array.dtype.str, "row_shape": array.shape[1:], "bytes": file.tell()}
            for file, array in zip(files, chunk, strict=True)
        ]
        layout_file = create(_LAYOUT)
        layout_file.write(json.dumps(layout).encode())
    if durable:
        for file in (*files, layout_file):
            sync_file(Path(file.name))


def map_arrays(folder: Path) -> list[NDArray[Any]]:
    """The arrays that `write_arrays` wrote, mapped and read-only."""
    arrays = []
    for number, layout in enumerate(json.loads((folder / _LAYOUT).read_bytes())):
        with (folder / str(number)).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size != layout["bytes"]:
                raise Error(f"A file in {folder} is cut short. Delete that folder, and it is made again.")
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
        arrays.append(np.frombuffer(content, layout["dtype"]).reshape(-1, *layout["row_shape"]))
    return arrays
