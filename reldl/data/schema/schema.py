"""The resolved schema of a whole database."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from reldl.data.schema.assembly import assemble
from reldl.data.schema.entries import read_entries, write_entry
from reldl.data.schema.tables import ColumnType, Link, Table
from reldl.data.schema.text import describe
from reldl.data.schema.yaml_file import save_yaml
from reldl.utils.errors import unknown

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, repr=False)
class Schema:
    """Every table's key, links, clock and column types, with nothing left to infer."""

    tables: dict[str, Table]
    evidence: Mapping[tuple[str, str], str] = field(default_factory=dict, compare=False)
    """Why discovery read a (table, column) as it did."""

    def __getitem__(self, name: str) -> Table:
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        return self.tables[name]

    def __iter__(self) -> Iterator[Table]:
        return iter(self.tables.values())

    @property
    def links(self) -> list[Link]:
        return [link for table in self for link in table.links]

    def key_columns(self, name: str) -> set[str]:
        """The columns that name rows, here or elsewhere. Their values are never inputs."""
        table = self[name]
        referenced = (link.references for link in self.links if link.parent == name)
        return set(table.primary_key).union(*referenced, *(link.columns for link in table.links))

    def inputs(self, name: str) -> dict[str, ColumnType]:
        """The columns whose values a model reads, in name order. A clock is read only as an age."""
        table = self[name]
        excluded = {*self.key_columns(name), *table.ignore, table.time}
        return {
            column: table.types[column]
            for column in sorted(table.types)
            if column not in excluded and table.types[column].kind != "unused"
        }

    def required(self, name: str) -> set[str]:
        """The columns without which a model cannot read the table."""
        table = self[name]
        read = {*self.key_columns(name), *self.inputs(name), *filter(None, [table.time])}
        read -= set(table.primary_key if table.numbered else ())
        return read | {stamp for column, stamp in table.known_at.items() if column in read}

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """The whole schema in the form that `connect(schema=...)` takes, fit for JSON."""
        keys = {table.name: table.primary_key for table in self}
        return {table.name: write_entry(table, keys) for table in self}

    @classmethod
    def from_dict(cls, tables: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Nothing is inferred: what is absent, the table does not have."""
        return cls(assemble(read_entries(tables)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a YAML file to edit and pass to `connect(schema=path)`."""
        save_yaml(self.to_dict(), path)

    def to_networkx(self) -> "nx.MultiDiGraph[str]":
        """One node a table, with its entry of `to_dict`, and one edge a link, from child to parent."""
        import networkx as nx

        graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        graph.add_nodes_from(self.to_dict().items())
        for link in self.links:
            graph.add_edge(
                link.child, link.parent, link.name, columns=link.columns, references=link.references
            )
        return graph

    def __repr__(self) -> str:
        return "\n".join(describe(table, self.evidence) for table in self)
