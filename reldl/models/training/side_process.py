"""A second Python process, which holds a module and its objects for this one. They talk through pipes."""

import os
import pickle
import subprocess
import sys
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any

from reldl.utils.errors import Error

# Not multiprocessing, which would import the user's main module again, and with it torch.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_IMPORTER = 0
"""The handle of `importlib`, from which every other object is reached."""


class SideProcess:
    """It ends when its input is closed, which happens at the latest when this process ends."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must not reach it.
        )
        # One thread does the talking, so that an interrupt never leaves half a message in a pipe.
        self._talker = ThreadPoolExecutor(1)
        self._handles = count(_IMPORTER + 1)
        self._unused: deque[int] = deque()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def import_module(self, name: str) -> "Proxy":
        return self.call(_IMPORTER, "import_module", name)  # type: ignore[no-any-return]

    def call(self, handle: int, name: str, /, *args: Any, **options: Any) -> Any:
        """Call a method. A module, or a new instance of a class, stays there and comes back as a proxy."""
        new_handle = next(self._handles)
        request = (handle, name, args, options, new_handle)
        outcome, value = self._talker.submit(self._exchange, request).result()
        if outcome == "raised":
            raise value
        if outcome == "returned":
            return value
        proxy = Proxy(self, new_handle)
        weakref.finalize(proxy, self._unused.append, new_handle)
        return proxy

    def _exchange(self, request: tuple[Any, ...]) -> tuple[str, Any]:
        assert self._process.stdin and self._process.stdout
        unused = [self._unused.popleft() for _ in range(len(self._unused))]
        try:
            pickle.dump((request, unused), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            reply: tuple[str, Any] = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._process.kill()
            raise Error(
                f"reldl's second process ended with the status {self._process.wait()}. Check that there is "
                "enough memory, and try again."
            ) from None
        return reply


class Proxy:
    """Stands for an object in the side process, and has its methods."""

    def __init__(self, process: SideProcess, handle: int) -> None:
        self._process = process
        self._handle = handle

    def __getattr__(self, name: str) -> Any:
        return partial(self._process.call, self._handle, name)


def hide(package: str) -> None:
    """Make a package look as if it were not installed."""
    sys.modules[package] = None  # type: ignore[assignment]


def serve() -> None:
    """The side process itself."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not pass for a reply.
    objects: dict[int, Any] = {_IMPORTER: import_module("importlib")}
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # The other end has gone.
        while True:
            pickle.dump(_reply(objects, *pickle.load(sys.stdin.buffer)), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()


def _reply(objects: dict[int, Any], request: tuple[Any, ...], unused: list[int]) -> tuple[str, Any]:
    handle, name, args, options, new_handle = request
    try:
        method = getattr(objects[handle], name)
        result = method(*args, **options)
    except Exception as error:
        # Unpickling an exception of LightGBM's own would import that into the other process.
        return "raised", error if type(error).__module__ == "builtins" else RuntimeError(repr(error))
    finally:
        for old_handle in unused:
            del objects[old_handle]
    if handle == _IMPORTER or isinstance(method, type):
        objects[new_handle] = result
        return "kept", None
    return "returned", result
