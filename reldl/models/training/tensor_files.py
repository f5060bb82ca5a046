"""Safetensors files that hold arrays and one JSON document, and no code.

The metadata gives the format's version, the kind of file and a checksum: the SHA-256 of the whole file, with
zeros in the place of its own digits. The document is one more array, of bytes, since safetensors limits the size
of its header. Format 1 has no checksum, and holds the document in the metadata, under the kind's name.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata as packages
from pathlib import Path
from typing import Any, BinaryIO

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from reldl.models.training.tree_text import with_checked_trees
from reldl.utils.errors import Error
from reldl.utils.files import check_destination, saving
from reldl_connectors import atomic

Stored = tuple[dict[str, Any], dict[str, Tensor]]
"""JSON values, and arrays."""

_VERSION = "reldl_format_version"
_KIND = "reldl_kind"
_CHECKSUM = "reldl_sha256"
_DOCUMENT = "reldl/document"
_BLANK_CHECKSUM = "0" * 64
_HEADER_OPENING = b'{"__metadata__":'
_LARGEST_HEADER = 100_000_000


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    mode: int
    """The permissions of a new file, before the umask."""
    repair: str
    """What to do about a damaged file."""
    migrate: Callable[[Stored], Stored] | None = None
    """What turns the content of a format-1 file into today's, if they differ."""

    def save(
        self, path: str | os.PathLike[str], document: dict[str, Any], tensors: dict[str, Tensor]
    ) -> None:
        """`write`, to a path that the user gave."""
        with saving(path, f"the {self.kind}", self._recognizes, mode=self.mode) as draft:
            self._fill(draft, document, tensors)

    def check_destination(self, path: str | os.PathLike[str]) -> None:
        """Raise the `Error` that `save` would, as far as can be told without writing."""
        check_destination(path, f"the {self.kind}", self._recognizes)

    def write(self, path: Path, document: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """Replace only a file of this kind. A kill or an `OSError` leaves the old one whole."""
        with atomic.replacing(path, self._recognizes, mode=self.mode) as draft:
            self._fill(draft, document, tensors)

    def _fill(self, draft: Path, document: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        with draft.open("wb") as file:
            content = self._serialize(document, tensors)
            file.write(content)
            file.seek(_checksum_offset(content))
            file.write(hashlib.sha256(content).hexdigest().encode())

    def read(self, path: Path) -> Stored:
        with self.reading(path) as stored:
            return stored

    @contextmanager
    def reading(self, path: Path) -> Iterator[Stored]:
        """What the file holds. Without a checksum, damage may show only as a failure to use that."""
        try:
            with path.open("rb") as file:
                metadata = json.loads(_header(file))["__metadata__"]
                version = self._version(path, metadata)
                stored = self._read_format_1(file, metadata) if version == 1 else self._read(file, metadata)
        except OSError as error:
            raise Error(
                f"Cannot read {str(path)!r}: {error.strerror}. Give a readable {self.kind}."
            ) from None
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise Error(
                f"{str(path)!r} is not a reldl {self.kind}, or is cut short or damaged. {self.repair}"
            ) from None
        try:
            yield self.migrate(stored) if self.migrate and version == 1 else stored
        except (Error, ImportError, MemoryError):
            raise
        except Exception as error:
            if version > 1:
                raise
            raise Error(f"{str(path)!r} seems to be damaged: {error!r:.200}. {self.repair}") from error

    def _serialize(self, document: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
        arrays = _unshared(tensors)
        arrays[_DOCUMENT] = torch.frombuffer(bytearray(json.dumps(document), "ascii"), dtype=torch.uint8)
        return save(arrays, {_VERSION: str(self.version), _KIND: self.kind, _CHECKSUM: _BLANK_CHECKSUM})

    def _version(self, path: Path, metadata: dict[str, str]) -> int:
        version = int(metadata[_VERSION])
        if version > self.version:
            raise Error(
                f"{str(path)!r} has format version {version}, and this reldl reads up to "
                f"{self.version}. Upgrade reldl."
            )
        return version

    def _read(self, file: BinaryIO, metadata: dict[str, str]) -> Stored:
        if metadata[_KIND] != self.kind:
            raise ValueError("Another kind of file.")
        file.seek(0)
        tensors = load(_verified(file.read()))
        return json.loads(str(tensors.pop(_DOCUMENT).numpy().data, "ascii")), tensors

    def _read_format_1(self, file: BinaryIO, metadata: dict[str, str]) -> Stored:
        document = json.loads(metadata[self.kind], object_hook=with_checked_trees)
        file.seek(0)
        return document, load(file.read())

    def _recognizes(self, path: Path) -> bool:
        """By the header's text, so that a damaged file can be saved over."""
        with path.open("rb") as file:
            header = _header(file)
        signs = (f'"{_KIND}":"{self.kind}"', f'"{self.kind}":"{{')
        return f'"{_VERSION}":'.encode() in header and any(sign.encode() in header for sign in signs)


def with_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors of one part of a file, under their names in the whole."""
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The reverse of `with_prefix`."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def reldl_version() -> str:
    try:
        return packages.version("reldl")
    except packages.PackageNotFoundError:  # It runs from a clone, without being installed.
        return "unknown"


def _header(file: BinaryIO) -> bytes:
    """The JSON text with which a safetensors file opens. Nothing more is read of any other file."""
    size = min(int.from_bytes(file.read(8), "little"), _LARGEST_HEADER)
    opening = file.read(len(_HEADER_OPENING))
    if opening != _HEADER_OPENING:
        return b""
    return opening + file.read(max(size - len(opening), 0))


def _unshared(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Safetensors refuses tensors that share memory, as tied weights do. Only those are copied."""
    arrays = {}
    storages = set()
    for name, tensor in tensors.items():
        array = tensor.cpu().contiguous()
        storage = array.untyped_storage().data_ptr()
        arrays[name] = array.clone() if storage in storages else array
        storages.add(storage)
    return arrays


def _checksum_offset(content: bytes) -> int:
    key = f'"{_CHECKSUM}":"'.encode()
    return content.index(key) + len(key)


def _verified(content: bytes) -> bytes:
    start = _checksum_offset(content)
    end = start + len(_BLANK_CHECKSUM)
    checksum = hashlib.sha256(content[:start] + _BLANK_CHECKSUM.encode())
    checksum.update(memoryview(content)[end:])
    if checksum.hexdigest().encode() != content[start:end]:
        raise ValueError("The checksum differs.")
    return content
