"""The one way to LightGBM, which is loaded on first use, and on macOS into a process of its own.

There torch and LightGBM each bring an OpenMP runtime, and two in one process crash or abort.
"""

import os
import sys
from importlib import import_module
from typing import Any

import torch

from reldl.models.training.side_process import SideProcess
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.processes import Lock

RUNS_APART = sys.platform == "darwin"

_CALLS = "reldl.models.training.lightgbm_calls"
_INSTALL_OPENMP = {
    "darwin": "Run: brew install libomp",
    "win32": "Install the Microsoft Visual C++ Redistributable.",
}
_INSTALL_OPENMP_ON_LINUX = "Install libgomp, as with: apt-get install libgomp1"

_starting = Lock()
_side_processes: dict[int, tuple[SideProcess, Any]] = {}
"""By the id of the process that started it, each with its proxy of the module. A fork starts its own."""


def lightgbm_calls() -> Any:
    """The module of that name, or a proxy of it."""
    try:
        return _calls()
    except OSError as error:
        fix = _INSTALL_OPENMP.get(sys.platform, _INSTALL_OPENMP_ON_LINUX)
        raise Error(
            f"Trees need LightGBM, which cannot load, most likely for want of an OpenMP runtime. {fix}\n"
            f'A network alone, such as model="sage", does without it. The loader said: {error!s:.300}'
        ) from None


def has_lightgbm() -> bool:
    try:
        _calls()
    except OSError:
        return False
    return True


def _calls() -> Any:
    return _calls_apart() if RUNS_APART else import_module(_CALLS)


@_starting.held()
def _calls_apart() -> Any:
    process, calls = _side_processes.get(os.getpid(), (None, None))
    if process is None or not process.is_alive:
        process = SideProcess()
        calls = None
        _side_processes[os.getpid()] = process, calls
    if calls is None:
        # LightGBM would import scikit-learn, which brings yet another OpenMP runtime.
        process.import_module("reldl.models.training.side_process").hide("sklearn")
        calls = process.import_module(_CALLS)
        _side_processes[os.getpid()] = process, calls
    return calls


class Booster:
    """Trees in LightGBM's text form, which is parsed when they first predict."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._parsed_by: object = None
        self._predictor: Any = None
        self._lock = Lock()

    def predict(self, table: Array, **options: Any) -> Array:
        """With the options of `lightgbm.Booster.predict`."""
        # LightGBM keeps a call's range of trees in the booster, where another thread's call would change it.
        with self._lock.held():
            calls = lightgbm_calls()
            if self._parsed_by is not calls:
                self._predictor = calls.Predictor(self.text)
                self._parsed_by = calls
            found: Array = self._predictor.predict(table, num_threads=torch.get_num_threads(), **options)
        return found
