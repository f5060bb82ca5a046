"""The names under which files hold a network's tensors.

A stored name is a path, as in torch. But each step comes from a table, so that renaming an attribute
changes no file. Our modules hold their table as `stored_names`, from attribute to stored step, where ""
adds no step. The tables of other libraries' modules are in `library_names.py`.

Three kinds of module need none: containers, whose steps are keys and positions; torch's own modules, whose
names torch keeps stable; and users' modules, whose names are theirs to keep.
"""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from torch import Tensor, nn

from reldl.nn.library_names import LIBRARY_TABLES


def same_names(*names: str) -> dict[str, str]:
    """A table for attributes that are stored under their present names. To rename one, write its entry out."""
    return {name: name for name in names}


class StoredModule(nn.Module):
    """A module whose `state_dict` and `load_state_dict` use the stored names of all that it holds."""

    def state_dict(self, *, prefix: str = "", **options: Any) -> dict[str, Any]:  # type: ignore[override]
        state: dict[str, Any] = super().state_dict(prefix=prefix, **options)
        _rename(state, prefix, dict(_names(self, through_stored=False)))
        return state

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        _rename(state, prefix, {stored: path for path, stored in _names(self, through_stored=False)})
        super()._load_from_state_dict(state, prefix, *rest)


def stored_names(module: nn.Module) -> dict[str, str]:
    """The stored name of each parameter and buffer, by its path of attributes."""
    return dict(_names(module, through_stored=True))


def table_of(module: nn.Module) -> Mapping[str, str]:
    """A module's own table, or else that of the nearest class of a library from which it derives."""
    own: Mapping[str, str] | None = getattr(module, "stored_names", None)
    if own is not None:
        return own
    return next((LIBRARY_TABLES[kind] for kind in type(module).__mro__ if kind in LIBRARY_TABLES), {})


def _names(module: nn.Module, through_stored: bool) -> Iterator[tuple[str, str]]:
    """Each tensor's path and stored name. Unless `through_stored`, an inner `StoredModule` has named its own."""
    table = table_of(module)
    for attribute in [*module._parameters, *module._buffers]:
        yield attribute, table.get(attribute, attribute)
    # Not `named_children`, which skips a module that is held twice.
    for attribute, child in module._modules.items():
        if child is None:
            continue
        step = table.get(attribute, attribute)
        is_named = isinstance(child, StoredModule) and not through_stored
        for path, stored in _names(child, through_stored or is_named):
            yield f"{attribute}.{stored if is_named else path}", f"{step}.{stored}" if step else stored


def _rename(state: MutableMapping[str, Any], prefix: str, names: Mapping[str, str]) -> None:
    """Rename the entries that start with `prefix`, in place and in order."""
    entries = {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}
    for name, tensor in entries.items():
        state[prefix + names.get(name, name)] = tensor
