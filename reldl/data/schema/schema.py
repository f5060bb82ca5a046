"""The resolved schema of a whole database."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from reldl.data.schema.assembly import assemble
from reldl.data.schema.decisions import Decision
from reldl.data.schema.entries import read_entries, write_entry
from reldl.data.schema.tables import ColumnType, Link, Table
from reldl.data.schema.text import describe, describe_decisions
from reldl.data.schema.yaml_file import save_yaml
from reldl.utils.errors import unknown

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, repr=False)
class Schema:
    """Every table's primary key, foreign keys, time column and column types, with nothing left to infer.

    `Database.schema` is the one that was declared or inferred for a database. A model stores the one that it was
    fitted under, and reads every later database under it. A schema holds no rows. Index it by a table's name,
    iterate over its tables, or print it to see the reason for each choice.

    Attributes:
        tables: Each `Table` by its name.
        evidence: Why discovery read a (table, column) as it did.
        decisions: The choices of discovery that the rows did not settle, and that are worth checking.

    Examples:
        >>> orders = db.schema["orders"]
        >>> orders.primary_key, orders.time
        (('order_id',), 'placed_at')
    """

    tables: dict[str, Table]
    evidence: Mapping[tuple[str, str], str] = field(default_factory=dict, compare=False)
    decisions: tuple[Decision, ...] = field(default=(), compare=False)

    def __getitem__(self, name: str) -> Table:
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        return self.tables[name]

    def __iter__(self) -> Iterator[Table]:
        return iter(self.tables.values())

    @property
    def links(self) -> list[Link]:
        """The foreign keys of all tables.

        Returns:
            One `Link` for each, with its `child`, `columns`, `parent` and `references`.

        Examples:
            >>> [link.parent for link in db.schema.links if link.child == "orders"]
            ['customers']
        """
        return [link for table in self for link in table.links]

    @property
    def stored_tables(self) -> list[Table]:
        """The tables that a source has to hold.

        Returns:
            All but the derived ones.

        Examples:
            >>> len(db.schema.stored_tables) == len(db.schema.tables)
            True
        """
        return [table for table in self if not table.derived]

    def key_columns(self, name: str) -> set[str]:
        """The columns of a table that name rows, there or elsewhere. Their values are never inputs.

        Returns:
            Those of its primary key, less its `key_inputs`, and of its foreign keys, and those that other tables
            refer to.

        Examples:
            >>> sorted(db.schema.key_columns("orders"))
            ['customer_id', 'order_id']
        """
        table = self[name]
        columns = set(table.primary_key) - set(table.key_inputs)
        for link in table.links:
            columns.update(link.columns)
        for link in self.links:
            if link.parent == name:
                columns.update(link.references)
        return columns

    def inputs(self, name: str) -> dict[str, ColumnType]:
        """The columns of a table whose values a model reads. The time column is read only as an age.

        Returns:
            Each column's type, in order of name.

        Examples:
            >>> str(db.schema.inputs("products")["price"])
            'number'
        """
        table = self[name]
        excluded = {*self.key_columns(name), *table.ignore, table.time}
        return {
            column: table.types[column]
            for column in sorted(table.types)
            if column not in excluded and table.types[column].is_readable
        }

    def required(self, name: str) -> set[str]:
        """The columns without which a model cannot read a table.

        Returns:
            Its keys, its inputs, its time column, and the columns that say when those became known.

        Examples:
            >>> db.schema.required("orders") >= {"order_id", "customer_id", "placed_at"}
            True
        """
        table = self[name]
        columns = {*table.primary_key, *self.key_columns(name), *self.inputs(name)}
        if table.time:
            columns.update([table.time, *table.time_parts])
        for child in self:
            columns.update(column for link, column in child.known_after.items() if link.parent == name)
        if table.numbered:
            columns -= set(table.primary_key)
        return columns | {known_at for column, known_at in table.known_at.items() if column in columns}

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """The whole schema in the form that `connect(schema=...)` takes.

        Returns:
            Each table's options by the table's name, in JSON's types.

        Examples:
            >>> db.schema.to_dict()["orders"]["foreign_keys"]
            {'customer_id': 'customers'}
        """
        keys = {table.name: table.primary_key for table in self}
        return {table.name: write_entry(table, keys) for table in self}

    @classmethod
    def from_dict(cls, tables: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Nothing is inferred: what is absent, the table does not have.

        Returns:
            The schema, without evidence.

        Examples:
            >>> Schema.from_dict(db.schema.to_dict()) == db.schema
            True
        """
        return cls(assemble(read_entries(tables)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a YAML file to edit and pass to `connect(schema=path)`.

        Examples:
            >>> db.schema.save("shop.yaml")
            >>> reldl.connect(reldl.synthetic.shop(50), schema="shop.yaml").schema == db.schema
            True
        """
        save_yaml(self.to_dict(), path)

    def to_networkx(self) -> "nx.MultiDiGraph[str]":
        """The tables as a graph, to draw or to search.

        Returns:
            A node for each table, with its entry of `to_dict`, and an edge from child to parent for each
            foreign key.

        Examples:
            >>> list(db.schema.to_networkx().successors("orders"))
            ['customers']
        """
        import networkx as nx

        graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        graph.add_nodes_from(self.to_dict().items())
        for link in self.links:
            graph.add_edge(
                link.child, link.parent, link.name, columns=link.columns, references=link.references
            )
        return graph

    def __repr__(self) -> str:
        tables = "\n".join(describe(table, self.evidence) for table in self)
        return f"{describe_decisions(self.decisions)}\n\n{tables}" if self.decisions else tables
