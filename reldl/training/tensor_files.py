"""Safetensors files with JSON in their header, which hold no code and are replaced in one step."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from reldl.errors import Error

Stored = tuple[dict[str, Any], dict[str, Tensor]]
"""JSON values, and arrays."""

DRAFTS = ".*.part"
_VERSION_KEY = "reldl_format_version"


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    mode: int
    """The permissions of a file, before the umask."""
    repair: str
    """What to do about a damaged file."""

    def write(self, path: Path, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """A kill or an `OSError` leaves the old file whole."""
        metadata = {_VERSION_KEY: str(self.version), self.kind: json.dumps(header)}
        content = save({name: x.cpu().contiguous().clone() for name, x in tensors.items()}, metadata)
        draft = path.parent / DRAFTS.replace("*", uuid4().hex)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, self.mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            if draft.exists():
                draft.unlink()

    def read(self, path: Path) -> Stored:
        try:
            with safe_open(path, "pt") as stored:
                metadata = stored.metadata() or {}
                version = int(metadata[_VERSION_KEY])
                if version > self.version:
                    raise Error(
                        f"{str(path)!r} has format version {version}, and this reldl reads up to "
                        f"{self.version}. Upgrade reldl."
                    )
                tensors = {name: stored.get_tensor(name).clone() for name in stored.offset_keys()}
                return json.loads(metadata[self.kind]), tensors
        except (SafetensorError, OSError, KeyError, ValueError):
            raise Error(
                f"{str(path)!r} is not a reldl {self.kind}, or is cut short or unreadable. {self.repair}"
            ) from None
