"""Classes by name, each imported only when it is first asked for."""

import re
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Generic, TypeVar

from reldl_connectors.errors import ConnectorError

Product = TypeVar("Product")


class Registry(Generic[Product]):
    """Which class opens each kind of place.

    A kind is a URL's scheme, or a name that no scheme can have. A class may be given as "module:Class", so that
    neither it nor its driver is imported before it is needed.
    """

    def __init__(self, built_in: Mapping[str, str], default: str) -> None:
        self._factories: dict[str, Callable[..., Product] | str] = dict(built_in)
        self._default = default

    def register(self, scheme: str, factory: Callable[..., Product] | str) -> None:
        """Open URLs of this scheme with `factory`, in place of whatever did so far."""
        if not isinstance(scheme, str) or not re.fullmatch(r"\w+", scheme):
            raise ConnectorError(
                f"{scheme!r} is no URL scheme. Give the word before the ://, such as 'mysql'."
            )
        if not callable(factory) and not (isinstance(factory, str) and ":" in factory):
            raise ConnectorError(
                f"Cannot open {scheme}:// with {factory!r}. Give a class, or 'module:Class'."
            )
        self._factories[scheme] = factory

    def __getitem__(self, kind: str) -> Callable[..., Product]:
        factory = self._factories.get(kind, self._default)
        if not isinstance(factory, str):
            return factory
        imported: Callable[..., Product] = resolve_name(factory)
        return imported
