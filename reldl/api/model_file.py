"""The model file: arrays and a JSON document, under a checksum. It holds no code."""

import os
from contextlib import AbstractContextManager
from typing import Any

from torch import Tensor

import reldl.models.scoring.frozen_encoder  # noqa: F401 (registers a feature block that files may name)
from reldl.api.migration import from_format_1
from reldl.models.training.tensor_files import Format, Stored
from reldl.utils.errors import Error
from reldl.utils.files import as_path

FORMAT_VERSION = 2
_FORMAT = Format("model", FORMAT_VERSION, mode=0o666, repair="Copy or save it again.", migrate=from_format_1)


def write(path: str | os.PathLike[str], document: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Make a new file or replace a model, in one step, so that an interrupted save leaves the old one whole."""
    _FORMAT.save(path, document, tensors)


def check_destination(path: str | os.PathLike[str]) -> None:
    """Raise the `Error` that `write` would, without writing, so that it can come before the training."""
    _FORMAT.check_destination(path)


def reading(path: str | os.PathLike[str]) -> AbstractContextManager[Stored]:
    """What the file holds. Restore the model inside, where a failure is reported as the file's."""
    file = as_path(path, "a model file")
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a long name)
        raise Error(f"There is no model file at {str(path)!r}. Give the path that `save` wrote.")
    return _FORMAT.reading(file)
