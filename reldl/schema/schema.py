"""The resolved schema of a whole database."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from reldl.errors import unknown
from reldl.schema.tables import ColumnType, Link, Table


@dataclass(frozen=True)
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
