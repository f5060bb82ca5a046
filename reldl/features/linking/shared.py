"""Rows that share a value, linked through one node for that value."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.features.linking.candidates import Candidates, edge_table, has_late_rows
from reldl.task.audit.point_in_time import ROW
from reldl.utils.times import NEVER

VALUE = "(value)"


@dataclass(frozen=True)
class Shared:
    """A row links straight to its value's node, and is two hops from the others that hold it.

    A link can neither lead to several values nor appear after its row. Where it would have to, a table of
    memberships stands between. That puts the others four hops away, so each membership aggregates them.
    """

    table: str
    columns: tuple[str, ...]

    @property
    def column(self) -> str:
        return f"(same {'+'.join(self.columns)})"

    @property
    def values(self) -> str:
        return f"{'+'.join(self.columns)} of {self.table}"

    @property
    def members(self) -> str:
        return f"{self.table} sharing {'+'.join(self.columns)}"

    @property
    def names(self) -> list[str]:
        return [self.values, self.members]

    def extend(self, schema: Schema, tables: dict[str, Table]) -> None:
        """Add to `tables`, which began as those of `schema`."""
        tables[self.values] = Table(self.values, primary_key=(VALUE,))
        for name in self._holders(schema):
            tables[name] = replace(tables[name], links=(*tables[name].links, self._link(name)))
        if not self._holders(schema):
            aggregates = [self._count, *self._means(schema).values()]
            tables[self.members] = edge_table(
                schema, self.members, self.table, aggregates, self._link(self.members)
            )

    def build(self, candidates: Candidates, frames: dict[str, pl.DataFrame]) -> None:
        """Add the rows that go with `extend`."""
        schema = candidates.snapshot.schema
        array_cache = candidates.snapshot.array_cache
        held = values_held(candidates.frame, self.columns)
        frames[self.values] = held["value"].unique(maintain_order=True).to_frame(VALUE)
        for name in self._holders(schema):
            rows = frames[name][ROW].cast(pl.Int64).to_frame("row")
            values = rows.join(held, "row", "left", maintain_order="left")["value"]
            frames[name] = frames[name].with_columns(values.alias(self.column))
        if not self._holders(schema):
            frames[self.members] = array_cache.cached_frame(
                self, lambda: 0, lambda: [self._memberships(candidates, held)]
            )

    def to_dict(self) -> dict[str, Any]:
        return {"table": self.table, "columns": list(self.columns)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(table=stored["table"], columns=tuple(stored["columns"]))

    def _holders(self, schema: Schema) -> list[str]:
        """The tables that link straight to the values: this one, and those of its columns that come late."""
        if has_late_rows(schema, self.table) or schema[self.table].types[self.columns[0]].kind == "list":
            return []
        late = [link.child for link in schema.links if link.parent == self.table and link.columns == (ROW,)]
        return [self.table, *late]

    def _link(self, child: str) -> Link:
        return Link(child, (self.column,), self.values, (VALUE,))

    @property
    def _count(self) -> str:
        return f"rows {self.column}"

    def _means(self, schema: Schema) -> dict[str, str]:
        numbers = (name for name, declared in schema.inputs(self.table).items() if declared.kind == "number")
        return {name: f"mean {name} {self.column}" for name in numbers}

    def _memberships(self, candidates: Candidates, held: pl.DataFrame) -> pl.DataFrame:
        held = held.filter(candidates.born[held["row"].to_numpy()] != NEVER)
        rows = held["row"].to_numpy()
        cells = {
            title: pl.Series(as_numbers(candidates.frame[column])[rows], nan_to_null=True)
            for column, title in self._means(candidates.snapshot.schema).items()
        }
        # Adding in order of content makes even the rounding independent of storage.
        members = pl.DataFrame({"value": held["value"], "born": candidates.born[rows], **cells})
        running = members[np.lexsort([candidates.contents[rows], candidates.born[rows]])].with_columns(
            pl.col("born").cum_count().over("value").alias(self._count),
            *(_running_mean(title).over("value") for title in cells),
        )
        before_limit = (
            held.with_columns(limit=candidates.limits[rows])
            .sort("limit", maintain_order=True)
            .join_asof(
                running,
                left_on="limit",
                right_on="born",
                by="value",
                allow_exact_matches=False,
                check_sortedness=False,
            )
        )
        columns = {self.column: before_limit["value"], self._count: before_limit[self._count].fill_null(0)}
        return candidates.edges(
            before_limit["row"].to_numpy(), columns | {title: before_limit[title] for title in cells}
        )


def _running_mean(column: str) -> pl.Expr:
    return pl.col(column).fill_null(0).cum_sum() / pl.col(column).cum_count()


def values_held(frame: pl.DataFrame, columns: tuple[str, ...]) -> pl.DataFrame:
    """Each `row` with each `value` that it holds, as text. NULL is no value, nor is a combination with one."""
    cells = frame[columns[0]]
    rows = np.arange(frame.height)
    if cells.dtype.is_nested():
        cells, rows = as_items(cells)
    values = as_text(cells)
    if len(columns) > 1:
        # Quoted, or ("a, b", "c") would be ("a", "b, c").
        parts = ('"' + as_text(frame[column]).str.replace_all('"', '""') + '"' for column in columns)
        values = pl.select(pl.concat_str(map(pl.lit, parts), separator=", ")).to_series()
    return pl.DataFrame({"row": rows, "value": values}).drop_nulls().unique(maintain_order=True)
