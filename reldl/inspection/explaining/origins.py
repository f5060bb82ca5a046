"""Where each of a model's inputs comes from, in the user's own names."""

from typing import NamedTuple

from reldl.data.schema import Link, Schema
from reldl.features.aggregates.features import Feature
from reldl.features.graph.context import PER_LINK, child_links, context_width
from reldl.features.linking.candidates import OWNER


class InputOrigin(NamedTuple):
    """The user's table and column from which an input comes, and how it was made of them."""

    table: str
    column: str
    detail: str


class InputOrigins:
    """Names inputs. The graph's schema, `point_in_time`, has extra tables for late columns and built edges."""

    def __init__(self, declared: Schema, point_in_time: Schema) -> None:
        self._declared = declared
        self._point_in_time = point_in_time

    def home_link(self, table: str) -> Link | None:
        """From a table of late columns, or of edges, to the user's rows that they belong to."""
        if table in self._declared.tables:
            return None
        return next(iter(self._point_in_time[table].links), None)

    def home(self, table: str) -> str:
        """The user's table to which a table of the graph belongs."""
        if value_link := self._value_link(table):
            return self.home(value_link.child)
        link = self.home_link(table)
        return link.parent if link else table

    def of_feature(self, feature: Feature) -> InputOrigin:
        table = feature.path.table
        if not feature.is_aggregate:
            return InputOrigin(table, f"({feature.block})", f"{feature.measure}, {feature.window}")
        link = feature.path.down[-1] if feature.path.down else None
        column = feature.measure.column or self._rows_column(table, link)
        return InputOrigin(self.home(table), column, str(feature))

    def of_context(self, table: str) -> list[InputOrigin]:
        """One for each column of the table's `Context`: a flag, each link's activity, and then the age."""
        home = self.home(table)
        time_column = self._rows_column(table)
        origins = [InputOrigin(home, time_column, "the row is not visible yet")]
        for link in child_links(self._point_in_time, table):
            detail = f"number and recency of {link.child} for each row of {table}"
            activity = InputOrigin(self.home(link.child), self._rows_column(link.child, link), detail)
            origins += [activity] * PER_LINK
        age = InputOrigin(home, time_column, f"age of rows of {table}")
        age_width = context_width(self._point_in_time, table) - len(origins)
        return origins + [age] * age_width

    def _value_link(self, table: str) -> Link | None:
        """If the table holds the values that rows share, a link to it."""
        if table in self._declared.tables or self._point_in_time[table].links:
            return None
        return next(link for link in self._point_in_time.links if link.parent == table)

    def _rows_column(self, table: str, link: Link | None = None) -> str:
        """The column that stands for how many rows there are and how old: the time column, or else a key."""
        value_link = self._value_link(table)
        if link and not value_link:
            value_link = self._value_link(link.parent)
        if value_link:
            return value_link.name

        home_link = self.home_link(table)
        if home_link and home_link.name == OWNER:
            edges = self._point_in_time[table]
            return edges.links[1].name if len(edges.links) > 1 else next(iter(edges.types))

        declared = self._declared[self.home(table)]
        for time_column in declared.known_at.values():
            if table == f"{declared.name} at {time_column}":
                return time_column
        if declared.time:
            return declared.time
        for candidate in (link, *declared.time_from, *declared.links):
            if candidate and candidate in declared.links:
                return candidate.name
        return next(iter(declared.primary_key), "(rows)")
