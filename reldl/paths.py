"""Paths as users write them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """With "~" expanded. For a user with no home folder it stays, as in a shell, where `Path.expanduser` raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
