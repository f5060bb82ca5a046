"""The model file: safetensors, with everything but the arrays as JSON in its header. It holds no code."""

import json
import os
from pathlib import Path
from typing import Any
from uuid import uuid4

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from reldl.errors import Error

FORMAT_VERSION = 1
_VERSION_KEY = "reldl_format_version"


def write(path: str | os.PathLike[str], header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Replace the file in one step, so that an interrupted save leaves the old one whole."""
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), "model": json.dumps(header)}
    content = save({name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}, metadata)
    target = Path(path).expanduser().resolve()
    draft = target.parent / f".{uuid4().hex}.part"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise Error(
            f"Cannot save the model to {str(path)!r}: {error.strerror}. Choose a writable file."
        ) from None
    finally:
        if draft.exists():
            draft.unlink()


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    file = Path(path).expanduser()
    if not file.is_file():
        raise Error(f"There is no model file at {str(path)!r}. Give the path that `save` wrote.")
    foreign = f"{str(path)!r} is not a reldl model, or is cut short or unreadable. Copy or save it again."
    try:
        with safe_open(file, "pt") as stored:
            metadata = stored.metadata() or {}
            version = int(metadata[_VERSION_KEY])
            if version > FORMAT_VERSION:
                raise Error(
                    f"{str(path)!r} has format version {version}, and this reldl reads up to {FORMAT_VERSION}. "
                    "Upgrade reldl."
                )
            return json.loads(metadata["model"]), {
                name: stored.get_tensor(name).clone() for name in stored.offset_keys()
            }
    except (SafetensorError, OSError, KeyError, ValueError):
        raise Error(foreign) from None
