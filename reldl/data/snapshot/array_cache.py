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
_PACKAGE = Path(str(files("reldl")))


@dataclass(frozen=True)
class ArrayCache:
    folder: Path | None = None
    """It belongs to rows that never change. Without one, everything is in memory."""
    memory_limit: int | None = None
    owner: object = None
    """What keeps the folder on disk, for as long as it is referred to."""
    scope: str = ""
    """Tells apart the sets of rows that are made from the stored ones."""

    def within(self, *about: object) -> "ArrayCache":
        """The shelf of other rows, which follow from these as the repr of `about` says."""
        return replace(self, scope=_digest(self.scope, about)) if self.folder else self

    def keep(
        self, name: object, version: Callable[[], object], make: Callable[[], Chunks]
    ) -> list[NDArray[Any]]:
        """The arrays of `make`, read-only. The reprs of name and version must tell all that they depend on."""
        if self.folder is None:
            arrays = joined(make())
            for array in arrays:
                array.flags.writeable = False
            return arrays
        place = self.folder / _digest(name) / _digest(self.scope, version(), code_digest())
        with suppress(OSError):
            os.utime(place)
        with suppress(FileNotFoundError):
            return map_arrays(place)
        with self._scratch() as scratch:
            (draft := scratch / "arrays").mkdir(0o700)
            write_arrays(draft, make(), durable=True)
            # Windows renames no folder with a mapped file in it, so mapping comes second.
            if scratch.parent != self.folder or not _publish(draft, place):
                return map_arrays(draft)
            arrays = map_arrays(place)
            _evict(place.parent, scratch)
        return arrays

    def spill(self, parts: Iterable[NDArray[np.float32]], shape: tuple[int, int]) -> NDArray[np.float32]:
        """A matrix for this process alone. With a folder it is mapped, from a file that has no name."""
        if self.folder:
            with self._scratch() as scratch:
                write_arrays(scratch, ([part] for part in parts), durable=False)
                return map_arrays(scratch)[0]
        matrix, filled = np.empty(shape, np.float32), 0
        for part in parts:
            matrix[filled : (filled := filled + len(part))] = part
        return matrix

    def keep_frame(
        self, name: object, version: Callable[[], object], make: Callable[[], Iterable[pl.DataFrame]]
    ) -> pl.DataFrame:
        """The same for a frame, which `make` gives in one or more slices."""
        if self.folder is None:
            return pl.concat(make(), rechunk=True)

        def streams() -> Chunks:
            for part in make():
                content = part.write_ipc_stream(None, compat_level=pl.CompatLevel.newest()).getbuffer()
                yield np.frombuffer(content, np.uint8), np.array([len(content)])

        content, sizes = self.keep(name, version, streams)
        tables = (
            pa.ipc.open_stream(pa.py_buffer(x)).read_all() for x in np.split(content, sizes.cumsum()[:-1])
        )
        return pl.concat([pl.DataFrame(pl.from_arrow(x, rechunk=False)) for x in tables], rechunk=False)

    def keep_rows(self, name: str, frame: pl.DataFrame, kept: NDArray[np.bool_]) -> pl.DataFrame:
        """Some rows of a frame, as the table `name` of this shelf's scope."""
        parts = (frame[rows].filter(kept[rows]) for rows in slices(frame.height, frame.width))
        rows = self.keep_frame(("rows", name), lambda: frame.columns, lambda: parts)
        rows.columns = frame.columns  # Polars makes up a name for a column whose own is empty.
        return rows

    @contextmanager
    def duckdb_settings(self) -> Iterator[dict[str, Any]]:
        """With a folder, DuckDB spills there what exceeds its share of the memory."""
        if self.folder is None:
            yield {}
            return
        share = {"memory_limit": f"{self.memory_limit // 4}B"} if self.memory_limit else {}
        with self._scratch() as scratch:
            yield {"temp_directory": str(scratch / "spill"), **share}

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """In the folder; or among the temporary files, if the snapshot is read-only."""
        with Scratch.create(self.folder) as scratch, write_errors(scratch.parent):
            yield scratch


def _digest(*about: object) -> str:
    return sha256(ascii(about).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """What another version of reldl worked out is never trusted. It is merely worked out again."""
    return _digest(*(file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py"))))


def _publish(draft: Path, place: Path) -> bool:
    """Put a folder of arrays in its place in one step, unless another process was first."""
    place.parent.mkdir(0o700, exist_ok=True)
    try:
        draft.rename(place)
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
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        raise Error(
            f"A query ran out of memory or disk. Raise `memory_limit`, or free some space:\n{error}"
        ) from None
