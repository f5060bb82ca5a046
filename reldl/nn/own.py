"""Users' own objects among a network's settings. A file holds only their names, and `load` takes them again."""

import hashlib
import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from torch import nn

from reldl.utils.errors import Error

Own = Mapping[str, Any]
"""By option, the values that hold users' objects."""

OPTIONS = ("conv", "encoder", "text")
"""The options that may hold users' objects."""
_DEPTH = 8


def name_of(value: object) -> str:
    """A setting's own text, or the name of a user's function, class or object."""
    if isinstance(value, partial):
        return name_of(value.func)
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__).strip("<>")


def without_objects(value: Any, exact: bool = False) -> Any:
    """A setting with `<name>` for each object. If `exact`, objects that differ mostly get different ones."""
    if isinstance(value, Mapping):
        return {table: without_objects(choice, exact) for table, choice in value.items()}
    if not callable(value):
        return value
    if not exact:
        return f"<{name_of(value)}>"
    digest = hashlib.sha256(ascii(_content(value, _DEPTH)).encode()).hexdigest()[:8]
    return f"<{name_of(value)} {digest}>"


def with_objects(option: str, stored: Any, given: Any) -> Any:
    """A stored setting with the objects that were given to `load` in their places."""
    if isinstance(stored, Mapping):
        if not isinstance(given, Mapping):
            given = {table: given for table, choice in stored.items() if _is_placeholder(choice)}
        return {table: with_objects(option, choice, given.get(table)) for table, choice in stored.items()}
    if _is_placeholder(stored) and not callable(given):
        raise Error(
            f"This model was fitted with your own `{option}`, {stored}, and a model file holds no code. "
            f"Pass it again, as in `reldl.load(path, {option}=...)`."
        )
    # A text model's folder may have moved. Its embeddings are checked instead.
    may_differ = _is_placeholder(stored) or (option == "text" and stored != "hashed")
    if given not in (None, stored) and not may_differ:
        raise Error(
            f"This model was fitted with {option}={stored!r}, which `load` cannot change. Leave it out."
        )
    return stored if given is None else given


def _is_placeholder(stored: object) -> bool:
    return isinstance(stored, str) and stored.startswith("<")


def _content(thing: Any, depth: int) -> object:
    """Code and plain settings, which are the same in every process. Addresses and weights are not."""
    if isinstance(thing, str | bytes | int | float | None):
        return thing
    parts: list[Any] = []
    if isinstance(thing, tuple):
        parts = list(thing)
    elif isinstance(thing, partial):
        parts = [thing.func, thing.args, *thing.keywords.items()]
    elif inspect.ismethod(thing):
        parts = [thing.__func__, thing.__self__]
    elif inspect.isfunction(thing):
        parts = [thing.__code__, thing.__defaults__, *(thing.__kwdefaults__ or {}).items()]
        parts += inspect.getclosurevars(thing).nonlocals.items()
    elif inspect.iscode(thing):
        parts = [thing.co_code, thing.co_names, *thing.co_consts]
    elif inspect.isclass(thing):
        with suppress(OSError, TypeError):
            parts = [inspect.getsource(thing)]
    elif callable(thing):
        attributes = getattr(thing, "__dict__", {})
        parts = [
            type(thing),
            *((name, value) for name, value in attributes.items() if not name.startswith("_")),
        ]
        if isinstance(thing, nn.Module):
            parts += thing.children()
    return name_of(thing), [_content(part, depth - 1) for part in parts if depth]
