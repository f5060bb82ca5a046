"""What a source says about its tables before any row is read."""

from dataclasses import dataclass, field

from reldl_connectors.collations import Collation


@dataclass(frozen=True)
class ForeignKey:
    """`columns` of one table hold the values of `references` in `table`. Names are spelt as in the catalog.

    Examples:
        >>> ForeignKey(("buyer",), "customers", ("id",))
        ForeignKey(columns=('buyer',), table='customers', references=('id',))
    """

    columns: tuple[str, ...]
    table: str
    references: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """One table of a catalog, with what its source declares.

    Examples:
        >>> orders = Table(
        ...     "orders",
        ...     {"id": "INTEGER", "buyer": "INTEGER"},
        ...     primary_key=("id",),
        ...     foreign_keys=(ForeignKey(("buyer",), "customers", ("id",)),),
        ... )
        >>> orders.foreign_keys[0].table
        'customers'
    """

    name: str
    columns: dict[str, str]
    """Each column's type in the engine's own words, in upper case; empty where none is declared."""
    primary_key: tuple[str, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    rows: int | None = None
    """An estimate, where one is cheap."""
    collations: dict[str, Collation] = field(default_factory=dict)
    """For the columns that can hold text, in an engine that has collations."""
    hides_rows: bool = False
    """Whether row security may keep some rows from this role."""
    hidden_columns: tuple[str, ...] = ()
    """Those that this role may not read."""


@dataclass(frozen=True)
class Catalog:
    """A source's tables, with their columns and declared keys.

    Examples:
        >>> from reldl_connectors import open_source
        >>> open_source({"orders": pl.DataFrame({"id": [1, 2]})}).catalog().tables["orders"].columns
        {'id': 'INT64'}
    """

    tables: dict[str, Table]
    """In name order. Every foreign key points at one of these."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Tables that exist but cannot be read, each with the reason."""
