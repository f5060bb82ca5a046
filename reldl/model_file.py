"""The model file: safetensors, with everything but the arrays as JSON in its header. It holds no code."""

import os
from pathlib import Path
from typing import Any

from torch import Tensor

from reldl.errors import Error
from reldl.training.tensor_files import Format, Stored

FORMAT_VERSION = 1
_FORMAT = Format("model", FORMAT_VERSION, mode=0o666, repair="Copy or save it again.")


def write(path: str | os.PathLike[str], header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Replace the file in one step, so that an interrupted save leaves the old one whole."""
    try:
        _FORMAT.write(Path(path).expanduser().resolve(), header, tensors)
    except OSError as error:
        raise Error(
            f"Cannot save the model to {str(path)!r}: {error.strerror}. Choose a writable file."
        ) from None


def read(path: str | os.PathLike[str]) -> Stored:
    file = Path(path).expanduser()
    if not file.is_file():
        raise Error(f"There is no model file at {str(path)!r}. Give the path that `save` wrote.")
    return _FORMAT.read(file)
