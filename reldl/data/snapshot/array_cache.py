"""Where what follows from the rows is kept: in memory, or in files that processes map and share."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from reldl.data.snapshot.arrays import Chunks, joined, map_arrays, slices, write_arrays
from reldl.data.store.files import write_errors
from reldl.data.store.scratch import Scratch
from reldl.utils.errors import Error

_VERSIONS_KEPT = 3
_PACKAGES = ("reldl", "reldl_connectors")
"""Those whose code decides what is cached. The connectors describe the tables, and say how keys compare."""


@dataclass(frozen=True)
class ArrayCache:
    """A cache for the large arrays and frames that are derived from one set of rows.

    Without a folder it stores nothing: each result is computed and returned in memory. With one, a result is
    written a chunk at a time and then mapped, so it takes no private memory and other processes find it ready.

    An entry has a name and a version. Their reprs, the scope and reldl's own code decide where it lies, so they
    must tell all that it depends on. A version is given as a function, since only a cache with a folder needs it.
    """

    folder: Path | None = None
    """It belongs to rows that never change."""
    memory_limit: int | None = None
    owner: object = None
    """What keeps the folder on disk, for as long as it is referred to."""
    scope: str = ""
    """Tells apart the sets of rows that are made from the stored ones."""

    def within(self, *about: object) -> "ArrayCache":
        """The cache for other rows, which follow from these as the repr of `about` says."""
        if self.folder is None:
            return self
        return replace(self, scope=_digest(self.scope, about))

    def cached_arrays(
        self, name: object, version: Callable[[], object], make: Callable[[], Chunks]
    ) -> list[NDArray[Any]]:
        """The arrays that `make` gives in chunks, read-only. They are made only if they are not on disk."""
        if self.folder is None:
            arrays = joined(make())
            for array in arrays:
                array.flags.writeable = False
            return arrays
        entry = self.folder / _digest(name) / _digest(self.scope, version(), code_digest())
        with suppress(OSError):
            os.utime(entry)  # Eviction goes by the time of last use.
        with suppress(FileNotFoundError):
            return map_arrays(entry)
        with self._scratch() as scratch:
            draft = scratch / "arrays"
            draft.mkdir(0o700)
            write_arrays(draft, make(), durable=True)
            # Windows renames no folder with a mapped file in it, so mapping comes second.
            is_read_only = scratch.parent != self.folder
            if is_read_only or not _publish(draft, entry):
                return map_arrays(draft)
            arrays = map_arrays(entry)
            _evict(entry.parent, scratch)
        return arrays

    def cached_frame(
        self, name: object, version: Callable[[], object], make: Callable[[], Iterable[pl.DataFrame]]
    ) -> pl.DataFrame:
        """The same for a frame, which `make` gives in one or more slices."""
        if self.folder is None:
            return pl.concat(make(), rechunk=True)

        def serialized() -> Chunks:
            for part in make():
                stream = part.write_ipc_stream(None, compat_level=pl.CompatLevel.newest()).getbuffer()
                yield np.frombuffer(stream, np.uint8), np.array([len(stream)])

        content, sizes = self.cached_arrays(name, version, serialized)
        streams = np.split(content, sizes.cumsum()[:-1])
        return pl.concat([_read_stream(stream) for stream in streams], rechunk=False)

    def cached_rows(self, name: str, frame: pl.DataFrame, kept: NDArray[np.bool_]) -> pl.DataFrame:
        """Some rows of a frame, as the table `name` of this cache's scope."""
        parts = (frame[rows].filter(kept[rows]) for rows in slices(frame.height, frame.width))
        filtered = self.cached_frame(("rows", name), lambda: frame.columns, lambda: parts)
        filtered.columns = frame.columns  # Polars makes up a name for a column whose own is empty.
        return filtered

    def spill(self, parts: Iterable[NDArray[np.float32]], shape: tuple[int, int]) -> NDArray[np.float32]:
        """A matrix for this process alone. With a folder it is mapped, from a file that has no name."""
        if self.folder:
            with self._scratch() as scratch:
                write_arrays(scratch, ([part] for part in parts), durable=False)
                return map_arrays(scratch)[0]
        matrix = np.empty(shape, np.float32)
        filled = 0
        for part in parts:
            matrix[filled : filled + len(part)] = part
            filled += len(part)
        return matrix

    @contextmanager
    def duckdb_settings(self) -> Iterator[dict[str, Any]]:
        """With a folder, DuckDB spills there what exceeds its share of the memory."""
        if self.folder is None:
            yield {}
            return
        with self._scratch() as scratch:
            settings = {"temp_directory": str(scratch / "spill")}
            if self.memory_limit:
                settings["memory_limit"] = f"{self.memory_limit // 4}B"
            yield settings

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """In the folder; or among the temporary files, if the snapshot is read-only."""
        with Scratch.create(self.folder) as scratch, write_errors(scratch.parent):
            yield scratch


def _digest(*about: object) -> str:
    return sha256(ascii(about).encode()).hexdigest()[:32]


def _read_stream(stream: NDArray[np.uint8]) -> pl.DataFrame:
    """A frame whose cells stay where they are, in the mapped Arrow stream."""
    table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
    return pl.DataFrame(pl.from_arrow(table, rechunk=False))


@cache
def code_digest() -> str:
    """A hash of all source files. What other code worked out is never trusted, but merely worked out again."""
    sources: list[Path] = []
    for package in _PACKAGES:
        sources += sorted(Path(str(files(package))).rglob("*.py"))
    return _digest(*(source.read_bytes() for source in sources))


def _publish(draft: Path, entry: Path) -> bool:
    """Put a folder of arrays in its place in one step, unless another process was first."""
    entry.parent.mkdir(0o700, exist_ok=True)
    try:
        draft.rename(entry)
    except OSError:
        return False
    return True


def _evict(folder: Path, scratch: Path) -> None:
    """Move all but the versions last used to `scratch`. A process that has mapped one keeps it until it lets go."""
    with suppress(OSError):  # Another process is evicting too.
        versions = sorted(folder.iterdir(), key=lambda version: version.stat().st_mtime_ns)
        for version in versions[:-_VERSIONS_KEPT]:
            with suppress(PermissionError):  # Windows keeps a version that is mapped.
                version.rename(scratch / version.name)


@contextmanager
def duckdb_room() -> Iterator[None]:
    """Report DuckDB's lack of memory or disk as something that the user can put right."""
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        raise Error(
            f"A query ran out of memory or disk. Raise `memory_limit`, or free some space:\n{error}"
        ) from None
