"""Progress bars."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(what: str, unit: str, shown: bool | None = None, **options: Any) -> "tqdm[Any]":
    """By default it shows in terminals and notebooks, and so stays out of logs."""
    if shown is None:
        shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    return tqdm(desc=what, unit=f" {unit}", unit_scale=True, disable=not shown, **options)
