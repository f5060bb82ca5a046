"""Text embedded by a sentence-transformers model or a user's function, each distinct text once."""

import hashlib
import os
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from types import MethodType
from typing import Any, Self
from uuid import uuid4

import numpy as np
import platformdirs
import polars as pl
import torch

from reldl.data.store.files import make_folder, open_private
from reldl.utils.errors import Error
from reldl.utils.files import as_path
from reldl.utils.jit import Array
from reldl.utils.processes import torch_state

Embed = Callable[[list[str]], Any]

_BATCH = 512
_PROBE = "A red box, and 2 green lamps."
_recent: deque[tuple[object, "Embedder"]] = deque(maxlen=8)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A network's first weights must not depend on whether its texts were cached, nor on another thread's."""
    with torch_state.held(), torch.random.fork_rng([]):
        yield


@torch_state.held()
def embedder_for(text: object) -> "Embedder":
    """The same one for the same function, name or unchanged folder."""
    key = text
    if isinstance(text, str) and os.path.isdir(folder := as_path(text, "a text model")):  # noqa: PTH112 (never raises)
        text = str(folder.resolve())
        key = (
            text,
            sorted((str(file), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()),
        )
    for known, embedder in _recent:
        # An object's own idea of equality need not cover all that it computes.
        if key is known or (isinstance(key, str | tuple | MethodType) and key == known):
            return embedder
    embedder = Embedder(text, uuid4().hex, None) if callable(text) else Embedder.pretrained(str(text))
    _recent.append((key, embedder))
    return embedder


class Embedder:
    """A function and its cache, which holds digests of the texts and not the texts."""

    def __init__(self, embed: Embed, identity: str, file: Path | None) -> None:
        """No other function may have the same `identity`. Without a `file`, the cache ends with the process."""
        self._embed = embed
        self._identity = identity
        self._file = file
        self._caches: dict[int, sqlite3.Connection] = {}

    @property
    def _cache(self) -> sqlite3.Connection:
        """Each process has its own connection, since SQLite's do not survive a fork."""
        process = os.getpid()
        if process not in self._caches:
            self._caches[process] = _open(self._file)
        return self._caches[process]

    @classmethod
    def pretrained(cls, name: str) -> Self:
        with _undisturbed():
            from sentence_transformers import SentenceTransformer

            try:
                model = SentenceTransformer(name).float()
            except Exception as error:
                raise Error(
                    f'Cannot load the `text` model {name!r}. Give "hashed", the name of a sentence-transformers '
                    f"model that can be downloaded, or its folder. {type(error).__name__}: {error!s:.300}"
                ) from error
        # By content, since a name or a folder may come to hold another model.
        settings = model, model.max_seq_length, model.prompts, model.default_prompt_name
        identity = hashlib.sha256(repr(settings).encode())
        for weight in model.state_dict().values():
            identity.update(weight.cpu().contiguous().numpy().data)
        folder = _cache_folder()
        file = folder and folder / f"text-{identity.hexdigest()[:32]}.sqlite"
        return cls(partial(model.encode, show_progress_bar=False), identity.hexdigest(), file)

    def __repr__(self) -> str:
        return f"Embedder({self._identity})"

    @cached_property
    def probe(self) -> list[float]:
        """A fixed sentence's embedding, by which a model knows its function. Empty if the function refuses it."""
        with suppress(Exception):
            return [float(number) for number in self._checked([_PROBE])[0]]
        return []

    def __call__(self, text: pl.Series, width: int | None = None) -> Array:
        """`[rows, width]`, with NaN for text that is missing or blank."""
        distinct = text.filter(text.str.strip_chars() != "").unique().sort()
        vectors = []
        for start in range(0, len(distinct), _BATCH):
            vectors += self._cached(distinct[start : start + _BATCH])
        width = width or len(next(iter(vectors), self.probe))
        if other := {len(vector) for vector in vectors} - {width}:
            raise Error(
                f"`text` gave embeddings of length {other.pop()}, where {width} was expected. "
                "Return one length always: for a fitted model, the one that it was fitted with."
            )
        indices = text.cast(pl.Enum(distinct), strict=False).to_physical().cast(pl.Int64).fill_null(-1)
        matrix: Array = np.stack([*vectors, np.full(width, np.nan, np.float32)])[indices.to_numpy()]
        return matrix

    def _cached(self, texts: pl.Series) -> list[Array]:
        wanted = {hashlib.sha256(text.encode()).digest(): text for text in texts}
        with torch_state.held():  # Embedding needs this lock anyway, so it guards the cache too.
            by_digest: dict[bytes, bytes] = {}
            with suppress(sqlite3.Error):
                query = f"SELECT digest, vector FROM vectors WHERE digest IN ({','.join('?' * len(wanted))})"
                by_digest.update(self._cache.execute(query, list(wanted)))
            if missing := [digest for digest in wanted if digest not in by_digest]:
                vectors = self._checked([wanted[digest] for digest in missing])
                new = [(digest, vector.tobytes()) for digest, vector in zip(missing, vectors, strict=True)]
                by_digest.update(new)
                # A cache that is full or locked costs only time.
                with suppress(sqlite3.Error), self._cache:
                    self._cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new)
        return [np.frombuffer(by_digest[digest], np.float32) for digest in wanted]

    def _checked(self, texts: list[str]) -> Array:
        with _undisturbed(), torch.no_grad():
            given = self._embed(list(texts))
        try:
            matrix = np.ascontiguousarray(
                given.cpu().float() if torch.is_tensor(given) else given, np.float32
            )
        except (TypeError, ValueError):
            raise Error(
                f"`text` returned a {type(given).__name__} that is no matrix of numbers. Return a dense array "
                "with one row for each text."
            ) from None
        if matrix.ndim != 2 or len(matrix) != len(texts) or not matrix.size:
            raise Error(
                f"`text` returned the shape {list(matrix.shape)} for {len(texts)} texts. Return a matrix with "
                "one row for each text."
            )
        if not np.isfinite(matrix).all():
            raise Error(
                "`text` returned NaN or infinity. Return finite numbers, such as zeros, for every text."
            )
        return matrix


def _cache_folder() -> Path | None:
    """The system's place for a user's caches. None for a user with no home folder."""
    try:
        folder = platformdirs.user_cache_path("reldl", appauthor=False)
    except RuntimeError:
        return None
    return folder if folder.is_absolute() else None


def _open(file: Path | None) -> sqlite3.Connection:
    def connect(name: Path | str) -> sqlite3.Connection:
        cache = sqlite3.connect(name, check_same_thread=False)
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)")
        return cache

    if file:
        with suppress(OSError, sqlite3.Error):
            make_folder(file.parent)
            # Closing a file drops the locks that SQLite holds on it, so only a new one is opened.
            with suppress(FileExistsError):
                open_private(file, "xb").close()
            return connect(file)
    return connect("")  # A private, temporary database.
