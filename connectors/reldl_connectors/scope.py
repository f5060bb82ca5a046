"""Which namespaces, tables and columns the user asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.errors import ConnectorError, unknown

TableChoice = Sequence[str] | Mapping[str, Sequence[str] | None]


class Scope:
    """What the user chose to read of a source. A connector is given one, and `Connector` applies it.

    Attributes:
        namespaces: The chosen schemas, or none for the default one.
        tables: Each chosen table's columns, or None for all of them. It is empty if no tables were chosen.
        encoding: That of text files, if the user named one.

    Examples:
        >>> Scope(namespaces=["sales", "crm"]).label("sales", "orders")
        'sales.orders'
    """

    def __init__(
        self,
        namespaces: Sequence[str] | None = None,
        tables: TableChoice | None = None,
        encoding: str | None = None,
    ) -> None:
        self.encoding = encoding
        self.namespaces = () if namespaces is None else _names(namespaces, "namespaces")
        self.tables: dict[str, tuple[str, ...] | None] = {}
        if tables is not None:
            for name in _names(tables, "tables"):
                columns = tables[name] if isinstance(tables, Mapping) else None
                self.tables[name] = None if columns is None else _names(columns, f"tables[{name!r}]")

    def label(self, namespace: str | None, table: str) -> str:
        """What the catalog calls a table."""
        return f"{namespace}.{table}" if len(self.namespaces) > 1 else table

    def locate(self, label: str) -> tuple[str | None, str]:
        """The namespace, `None` for the default one, and the name of a table in the catalog."""
        if len(self.namespaces) < 2:
            return next(iter(self.namespaces), None), label
        namespace = max((name for name in self.namespaces if label.startswith(f"{name}.")), key=len)
        return namespace, label.removeprefix(f"{namespace}.")

    def narrow(self, tables: Iterable[Table]) -> dict[str, Table]:
        """The tables in name order, with the chosen columns and the keys that lie wholly within them."""
        whole = {table.name: table for table in sorted(tables, key=lambda table: table.name)}
        kept = {name: self._columns(table) for name, table in whole.items()}

        def has(table: str, columns: tuple[str, ...]) -> bool:
            return kept[table].keys() >= set(columns)

        narrowed = {}
        for name, table in whole.items():
            resolved = dict.fromkeys(_resolve(key, table, whole) for key in table.foreign_keys)
            foreign_keys = [
                key for key in resolved if key and has(name, key.columns) and has(key.table, key.references)
            ]
            unique = {key for key in table.unique if key != table.primary_key and has(name, key)}
            collations = {column: rule for column, rule in table.collations.items() if column in kept[name]}
            narrowed[name] = replace(
                table,
                columns=kept[name],
                primary_key=table.primary_key if has(name, table.primary_key) else (),
                unique=tuple(sorted(unique)),
                foreign_keys=tuple(sorted(foreign_keys, key=lambda key: (key.columns, key.table))),
                collations=collations,
                hidden_columns=() if self.tables.get(name) else table.hidden_columns,
            )
        return narrowed

    def _columns(self, table: Table) -> dict[str, str]:
        chosen = self.tables.get(table.name) or table.columns
        for column in chosen:
            if column in table.hidden_columns:
                raise ConnectorError(
                    f"This role may not read column {column!r} of table {table.name!r}. Grant SELECT on it."
                )
            if column not in table.columns:
                raise unknown("column", column, table.columns, f"table {table.name!r}")
        return {column: declared for column, declared in table.columns.items() if column in chosen}


def _names(given: Iterable[str], option: str) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise ConnectorError(f"{option} must list one or more names, or be None; got {given!r}.")
    return tuple(dict.fromkeys(names))


def _resolve(key: ForeignKey, child: Table, tables: dict[str, Table]) -> ForeignKey | None:
    """Engines keep a key as it was typed: in any case, without its target columns, or with no target."""
    parents = _spelt([key.table], tables)
    if not parents:
        return None
    parent = tables[parents[0]]
    columns = _spelt(key.columns, child.columns)
    references = _spelt(key.references or parent.primary_key, parent.columns)
    if not columns or len(columns) != len(references):
        return None
    return ForeignKey(columns, parent.name, references)


def _spelt(names: Sequence[str], known: Mapping[str, object]) -> tuple[str, ...]:
    """The names as `known` spells them, or none if one is not there."""
    spellings = {name.casefold(): name for name in known}
    spelt = [name if name in known else spellings.get(name.casefold(), "") for name in names]
    return tuple(spelt) if all(spelt) else ()
