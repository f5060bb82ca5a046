"""The files from which a fit resumes."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from reldl.models.training.tensor_files import Format, Stored, reldl_version
from reldl.utils.errors import Error
from reldl.utils.files import as_path
from reldl_connectors.atomic import DRAFTS

_FORMAT = Format("checkpoint", version=2, mode=0o600, repair="Delete it to do its work again.")
_OWN_FOLDER = "reldl-checkpoint"
_BEGUN_BY = "version of reldl"
"""The part of an identity that never makes it another fit, though it may be why the rest differs."""
_LEAST_PAUSE = 5.0
_PAUSE_PER_SECOND = 50
"""Seconds of work between saves for each second that one takes, which holds their cost to 2%."""


@dataclass
class CheckpointFile:
    """The file for one piece of work. Without a path, it keeps nothing."""

    path: Path | None = None
    _due: float | None = None

    def read(self) -> Stored | None:
        return _FORMAT.read(self.path) if self.path and self.path.exists() else None

    def write(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        if self.path:
            with _writing(self.path.parent):
                _FORMAT.write(self.path, header, tensors)

    def update(self, stored: Callable[[], Stored], now: bool) -> None:
        """Write `now`, or else if enough work has been done since the last time."""
        started = time.monotonic()
        self._due = self._due or started + _LEAST_PAUSE
        if self.path and (now or started >= self._due):
            self.write(*stored())
            ended = time.monotonic()
            self._due = ended + max(_LEAST_PAUSE, _PAUSE_PER_SECOND * (ended - started))

    def clear(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


class Checkpoint:
    """A folder of reldl's own inside the user's, which serves one fit at a time. None keeps nothing."""

    def __init__(self, folder: str | PathLike[str] | None) -> None:
        self.folder: Path | None = None
        self._identity: dict[str, str] = {}
        if folder is None:
            return
        self.folder = as_path(folder, "a folder for `checkpoint`").resolve() / _OWN_FOLDER
        with _writing(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def begin(self, identify: Callable[[], dict[str, Any]]) -> None:
        """Take the folder for the fit that these JSON values identify, unless another has work to lose."""
        if not self.folder:
            return
        identity = {name: _digest(value) for name, value in identify().items()}
        unused: Stored = {"identity": {}, "returned": True}, {}
        manifest, _ = self._manifest.read() or unused
        differences = [name for name in identity if manifest["identity"].get(name) != identity[name]]
        identity[_BEGUN_BY] = _digest(reldl_version())
        if differences and not manifest["returned"] and any(self.folder.glob("*.work")):
            if manifest["identity"].get(_BEGUN_BY) != identity[_BEGUN_BY]:
                differences.append(_BEGUN_BY)
            raise Error(
                f"{str(self.folder)!r} holds an unfinished fit that differs from this one in its "
                f"{' and '.join(differences)}. Call `fit` as before to resume it, or else give another "
                "`checkpoint` or delete that folder."
            )
        # The files are named after the identity with which the fit began, whichever version goes on with it.
        self._identity = identity if differences else manifest["identity"]
        with _writing(self.folder):
            for stale in [*self.folder.glob(DRAFTS), *(self.folder.glob("*.work") if differences else ())]:
                stale.unlink(missing_ok=True)
        self._manifest.write({"identity": self._identity, "returned": False}, {})

    def end(self) -> None:
        """The work stays, since the model is not saved yet, but another fit may now replace it."""
        self._manifest.write({"identity": self._identity, "returned": True}, {})

    def file_for(self, name: str, settings: object) -> CheckpointFile:
        """Named after all that decides its content, so that no other work can be taken for it."""
        file = f"{name}-{_digest([self._identity, settings])}.work"
        return CheckpointFile(self.folder and self.folder / file)

    @property
    def _manifest(self) -> CheckpointFile:
        return CheckpointFile(self.folder and self.folder / "fit")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:32]


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot write a checkpoint in {str(folder)!r}: {error.strerror}. Earlier ones are whole, so "
            "make room and call `fit` again, or give another `checkpoint`."
        ) from None
