"""Warnings that point at the user's own line, however deep inside reldl they arise."""

import inspect
import warnings

_INTERNAL_PACKAGES = ("reldl", "reldl_connectors", "contextlib", "functools")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """`warnings.warn`, from the nearest caller outside reldl. Python shows and filters a warning by that line."""
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _INTERNAL_PACKAGES:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
