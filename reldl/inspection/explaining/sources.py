"""Where each of a model's inputs comes from, in the user's own names."""

from typing import NamedTuple

from reldl.data.schema import Link, Schema
from reldl.features.aggregates.features import Feature
from reldl.features.graph.context import PER_LINK, context_width
from reldl.features.graph.graph import relations_into
from reldl.features.linking.candidates import OWNER


class InputOrigin(NamedTuple):
    table: str
    column: str
    detail: str


class Sources:
    """Names inputs. The graph's schema, `point_in_time`, has extra tables for late columns and built edges."""

    def __init__(self, declared: Schema, point_in_time: Schema) -> None:
        self._declared, self._revealed = declared, point_in_time

    def home_link(self, table: str) -> Link | None:
        """From a table of late columns, or of edges, to the user's rows that they belong to."""
        return None if table in self._declared.tables else next(iter(self._revealed[table].links), None)

    def home(self, table: str) -> str:
        if holders := self._value_link(table):
            return self.home(holders.child)
        link = self.home_link(table)
        return link.parent if link else table

    def of_feature(self, feature: Feature) -> InputOrigin:
        table, column = feature.path.table, feature.measure.column
        if not feature.is_aggregate:
            return InputOrigin(table, f"({feature.block})", f"{feature.measure}, {feature.window}")
        link = feature.path.down[-1] if feature.path.down else None
        return InputOrigin(self.home(table), column or self._rows_column(table, link), str(feature))

    def of_context(self, table: str) -> list[InputOrigin]:
        """One for each column of the table's `Context`: a flag, each link's activity, and then the age."""
        home, clock = self.home(table), self._rows_column(table)
        sources = [InputOrigin(home, clock, "the row is not visible yet")]
        for link in (x.link for x in relations_into(self._revealed, table) if x.from_children):
            detail = f"number and recency of {link.child} for each row of {table}"
            sources += [
                InputOrigin(self.home(link.child), self._rows_column(link.child, link), detail)
            ] * PER_LINK
        ages = context_width(self._revealed, table) - len(sources)
        return sources + [InputOrigin(home, clock, f"age of rows of {table}")] * ages

    def _value_link(self, table: str) -> Link | None:
        """If the table holds the values that rows share, a link to it."""
        if table in self._declared.tables or self._revealed[table].links:
            return None
        return next(link for link in self._revealed.links if link.parent == table)

    def _rows_column(self, table: str, link: Link | None = None) -> str:
        """The column that stands for how many rows there are and how old: the clock, or else a link."""
        if shared := self._value_link(table) or (link and self._value_link(link.parent)):
            return shared.name
        if (home := self.home_link(table)) and home.name == OWNER:
            edges = self._revealed[table]
            return edges.links[1].name if edges.links[1:] else next(iter(edges.types))
        declared = self._declared[self.home(table)]
        for stamp in declared.known_at.values():
            if table == f"{declared.name} at {stamp}":
                return stamp
        links = [x.name for x in (link, *declared.time_from, *declared.links) if x and x in declared.links]
        return declared.time or next(iter([*links, *declared.primary_key]), "(rows)")
