"""Telling that files have not changed without reading them."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path

_SECOND = 10**9
_FINE_TICK = _SECOND // 50
_COARSE_TICK = 2 * _SECOND


def stamp_of(files: Iterable[Path]) -> str | None:
    """Text that any later change to the files alters. None if they changed too lately to be sure of that."""
    states = {str(file): file.stat() for file in files}
    latest = max((state.st_ctime_ns for state in states.values()), default=0)
    # Two changes within one tick of the file system's clock get the same time, so the tick must be over.
    tick = _FINE_TICK if latest % (_SECOND // 100) else _COARSE_TICK
    wait = latest + tick - time.time_ns()
    if wait > _FINE_TICK:
        return None
    time.sleep(max(wait, 0) / _SECOND)
    facts = [
        (name, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
        for name, state in states.items()
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def stamp_of_database(file: Path, log_ending: str) -> str | None:
    """None while there is a write-ahead log: a commit in it can come into view after its last write."""
    log = Path(f"{file.resolve()}{log_ending}")
    stamp = stamp_of([file.resolve()])
    try:
        return None if log.stat().st_size else stamp
    except FileNotFoundError:
        return stamp
