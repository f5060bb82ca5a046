"""Compilation of the inner loops."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _has_place_for_cache() -> bool:
    """Numba's last resort is the home folder. For a user with none, it would make a folder "~" in the current one."""
    is_named = bool(os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"))
    has_home = os.path.expanduser("~") != "~"  # noqa: PTH111 (Path.expanduser raises without a home)
    return is_named or has_home or os.access(Path(__file__).with_name("__pycache__"), os.W_OK)


def kernel(function: _Function) -> _Function:
    """Compile a serial loop that releases the GIL, so that it can run beside torch on a thread."""
    try:
        return cast(_Function, numba.njit(nogil=True, cache=_has_place_for_cache())(function))
    except RuntimeError:  # No cache folder is writable, as in a read-only container.
        return cast(_Function, numba.njit(nogil=True)(function))


def read_only(*arrays: Array) -> None:
    """Mapped arrays are, and each loop would be compiled again for ones that are not."""
    for array in arrays:
        array.flags.writeable = False


@kernel
def inverse(order: Array) -> Array:
    """Where each position stands in a permutation."""
    places = np.empty(len(order), np.int32)
    for place, position in enumerate(order):
        places[position] = place
    return places


@kernel
def mix(state: Any, value: Any) -> Any:
    """Fold `value` into a 64-bit hash with the SplitMix64 finaliser. Takes uint64 scalars or arrays.

    Saved models depend on these hashes, and Polars' own change between its releases.
    """
    z = (state ^ value) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def hash_bytes(data: Array, start: int, stop: int) -> Any:
    """FNV-1a of `data[start:stop]`, mixed."""
    state = np.uint64(0xCBF29CE484222325)
    for byte in data[start:stop]:
        state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
    return mix(state, np.uint64(0))
