"""What threads and forks ask of reldl: locks, and checks on the thread pools of Polars and OpenMP.

Neither Polars nor torch is imported here. One that the process has not loaded has no threads to check.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from reldl.utils import cgroups
from reldl.utils.errors import Error

AVOID_FORK = (
    'Start processes with multiprocessing.get_context("spawn"), or fork first: before the fork, only import '
    'reldl and call reldl.load(path, device="cpu").'
)

_POLARS_ANSWERS_WITHIN = 5.0
"""Seconds. With its threads alive it takes a few milliseconds."""
_FORKED_WITHOUT_EXEC = 0x40
"""Among the flags that Linux keeps for a process."""
_OMP_PAUSE_SOFT = 1


class Lock:
    """A re-entrant lock. It is free in a forked child, where its holder does not exist, and in a pickle."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._by_process.setdefault(os.getpid(), threading.RLock()):
            yield

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


torch_state = Lock()
"""For torch's random numbers and precision, which all threads share. Take it before any other lock."""
thread_counts = Lock()
"""For torch's number of threads, which a new thread copies from the last that set it."""


def check_process() -> None:
    """Make this process safe to compute in, or say why it is not. Each call that uses Polars starts here."""
    settle_torch_threads()
    if not polars_works():
        raise Error(
            "This process is a fork of one that had used Polars, itself or through reldl. Polars' threads do "
            f"not survive a fork, so this call would hang. {AVOID_FORK}"
        )


def polars_works() -> bool:
    """Whether Polars has its threads in this process. A fork loses them, if they had been started."""
    if os.getpid() == _unforked_pid or "polars" not in sys.modules:
        return True
    probe, deadline = _polars_probe(os.getpid())
    # A probe that was merely slow ends later, and then the next call goes ahead.
    probe.join(max(deadline - time.monotonic(), 0))
    return not probe.is_alive()


def settle_torch_threads() -> None:
    """Give this thread its number of torch threads: the user's, or one where more would hang or crash.

    torch counts the machine's cores, so the number is also held to a container's quota.
    """
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "get_num_threads"):
        return
    with thread_counts.held():
        if torch.get_num_threads() > 1 and (os.getpid() != _openmp.usable_in or _follows_other_openmp()):
            torch.set_num_threads(1)
        quota = _cpu_quota()
        if quota and torch.get_num_threads() > quota:
            torch.set_num_threads(quota)


@cache
def _cpu_quota() -> int | None:
    return cgroups.cpu_limit()


@cache
def _polars_probe(pid: int) -> tuple[threading.Thread, float]:
    """A thread that ends if Polars works here, and by when. Polars cannot be asked whether it has started."""
    pl = sys.modules["polars"]

    def use_every_pool() -> None:
        frame = pl.DataFrame({"key": [2, 1], "value": [3, 4]})
        frame.sort("key").lazy().group_by("key").len().collect(engine="streaming")

    probe = threading.Thread(target=use_every_pool, name="reldl-polars-probe", daemon=True)
    probe.start()
    return probe, time.monotonic() + _POLARS_ANSWERS_WITHIN


def _is_fork() -> bool:
    """Whether this process was forked before it imported reldl. Only Linux tells."""
    with suppress(OSError):
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
        return bool(int(after_name.split()[6]) & _FORKED_WITHOUT_EXEC)
    return False


class _OpenMP:
    """In a fork, GNU OpenMP waits for ever for its parent's threads, unless those were ended beforehand."""

    def __init__(self, usable: bool) -> None:
        self.usable_in = os.getpid() if usable else None
        """The process in which torch may use several threads."""
        self._has_ended_threads = False

    def before_fork(self) -> None:
        # The parent starts new threads when it next needs them.
        self._has_ended_threads = self.usable_in == os.getpid() and self._end_threads()

    def after_fork(self) -> None:
        self.usable_in = os.getpid() if self._has_ended_threads else None

    @staticmethod
    def _end_threads() -> bool:
        if "torch" not in sys.modules:
            return True
        pause = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
        return pause is not None and pause(_OMP_PAUSE_SOFT) == 0


@cache
def _follows_other_openmp() -> bool:
    """Whether macOS loaded another OpenMP runtime before torch's own.

    It binds the weak symbols of every later runtime to the first, so the threads of a later one crash.
    """
    if sys.platform != "darwin":
        return False
    runtimes = [path for path in _loaded_libraries() if path.name.startswith(("libomp", "libiomp"))]
    torch_folder = Path(sys.modules["torch"].__path__[0]).resolve()
    return len(runtimes) > 1 and not runtimes[0].resolve().is_relative_to(torch_folder)


def _loaded_libraries() -> list[Path]:
    """On macOS, in the order of loading. Importing threadpoolctl for this would set KMP_DUPLICATE_LIB_OK."""
    system = ctypes.CDLL(None)
    system._dyld_get_image_name.restype = ctypes.c_char_p
    names = map(system._dyld_get_image_name, range(system._dyld_image_count()))
    return [Path(os.fsdecode(name)) for name in names if name]


_unforked_pid = None if _is_fork() else os.getpid()
_openmp = _OpenMP(usable=_unforked_pid is not None or "torch" not in sys.modules)
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=_openmp.before_fork, after_in_child=_openmp.after_fork)
