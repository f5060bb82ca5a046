"""Which spellings of a key a database takes for one.

No collation is imitated here. Beside a column, a selection can ask for its comparison key under a collation:
bytes that the database works out, and that are equal exactly where it finds the values equal.
"""

from dataclasses import dataclass

KEY_BYTES = 12
"""Of a comparison key that is a hash: too many for two keys to share by chance, and few enough for Arrow to inline."""
_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Collation:
    """How a column's values are compared."""

    name: str = ""
    """In the engine's own words. Empty if only equal text is equal."""
    precedence: int = 0
    """A join of two columns uses the collation with the higher one."""
    normalized: bool = False
    """Whether equal values of this column already arrive in one spelling."""


def comparison_key(column: str, collation: str) -> str:
    """The name by which a `Selection` asks for the column's comparison key."""
    return f"{column}{_SEPARATOR}{collation}"


def split_key(name: str) -> tuple[str, str]:
    """The column and the collation of a comparison key. An ordinary column comes back with no collation."""
    column, _, collation = name.partition(_SEPARATOR)
    return column, collation
