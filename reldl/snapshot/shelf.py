"""Where arrays that follow from the rows are kept: in memory, or in files that processes map and share."""

import json
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reldl.errors import Error

Parts = Iterable[Sequence[NDArray[Any]]]
"""Arrays in pieces: one or more tuples, whose members are joined along their first axis."""

_CELLS = 2**20
_VERSIONS_KEPT = 3


def slices(height: int, width: int = 1) -> list[slice]:
    """Stretches of rows whose temporary arrays stay small. There is always one."""
    size = max(_CELLS // max(width // 8, 1), 1024)
    return [slice(start, min(start + size, height)) for start in range(0, height or 1, size)]


def joined(parts: Parts) -> list[NDArray[Any]]:
    return [x[0] if len(x) == 1 else np.concatenate(x) for x in zip(*parts, strict=True)]


@dataclass(frozen=True)
class Shelf:
    folder: Path | None = None
    """It belongs to rows that never change. Without one, everything is in memory."""
    memory_limit: int | None = None
    scope: str = ""
    """Tells apart the sets of rows that are made from the stored ones."""

    def within(self, *about: object) -> "Shelf":
        return replace(self, scope=_digest(self.scope, about)) if self.folder else self

    def keep(
        self, name: object, version: Callable[[], object], make: Callable[[], Parts]
    ) -> list[NDArray[Any]]:
        """The arrays of `make`. The repr of the name and the version must tell all that they depend on."""
        if self.folder is None:
            arrays = joined(make())
            for array in arrays:
                array.flags.writeable = False
            return arrays
        place = self.folder / _digest(name) / _digest(self.scope, version(), _code())
        with _disk_errors(self.folder):
            with suppress(FileNotFoundError):
                os.utime(place)
                return _mapped(place)
            with self.scratch() as draft:
                _write(draft, make())
                arrays = _mapped(draft)
                _publish(draft, place)
            return arrays

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty private folder, which is removed afterwards."""
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=self.folder))
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @contextmanager
    def duckdb_settings(self) -> Iterator[dict[str, Any]]:
        """With a folder, DuckDB spills there what exceeds its share of the memory."""
        if self.folder is None:
            yield {}
            return
        share = {"memory_limit": f"{self.memory_limit // 4}B"} if self.memory_limit else {}
        with _disk_errors(self.folder), self.scratch() as spill:
            yield {"temp_directory": str(spill), **share}


@contextmanager
def _disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot write beside the snapshot in {str(folder)!r}: {error.strerror}. The snapshot is whole. "
            "Free some space there, or give `snapshot` a writable folder on a larger disk."
        ) from None


def _digest(*about: object) -> str:
    return sha256(repr(about).encode()).hexdigest()[:32]


@cache
def _code() -> str:
    """What another version of reldl worked out is never trusted: it is merely worked out again."""
    return _digest(*(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))))


def _write(folder: Path, parts: Parts) -> None:
    """By plain writes: a full disk is then an error, where a write to a mapping would kill the process."""

    def create(name: str) -> Any:
        return stack.enter_context(os.fdopen(os.open(folder / name, os.O_WRONLY | os.O_CREAT, 0o600), "wb"))

    with ExitStack() as stack:
        files, layout = [], []
        for part in parts:
            files = files or [create(str(i)) for i in range(len(part))]
            layout = [(array.dtype.str, array.shape[1:]) for array in part]
            for file, array in zip(files, part, strict=True):
                file.write(np.ascontiguousarray(array).ravel().data)
        sizes = [file.tell() for file in files]
        files.append(create("layout.json"))
        files[-1].write(json.dumps([(*x, size) for x, size in zip(layout, sizes, strict=True)]).encode())
        for file in files:
            file.flush()
            os.fsync(file.fileno())


def _publish(draft: Path, place: Path) -> None:
    """In one step. A process that has mapped an evicted version keeps it until it lets go."""
    place.parent.mkdir(0o700, exist_ok=True)
    with suppress(OSError):  # Another process was first, or is evicting too.
        draft.rename(place)
        for old in sorted(place.parent.iterdir(), key=lambda x: -x.stat().st_mtime_ns)[_VERSIONS_KEPT:]:
            shutil.rmtree(old.rename(draft))


def _mapped(folder: Path) -> list[NDArray[Any]]:
    arrays = []
    for i, (dtype, shape, size) in enumerate(json.loads((folder / "layout.json").read_bytes())):
        with (folder / str(i)).open("rb") as file:
            if os.fstat(file.fileno()).st_size != size:
                raise Error(
                    f"A file in {str(folder)!r} is cut short. Delete that folder, and it is made again."
                )
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
        arrays.append(np.frombuffer(content, dtype).reshape(-1, *shape))
    return arrays
