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
    memberships stands between. That puts the others four hops away, so each membership summarises them.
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
            summaries = [self._count, *self._means(schema).values()]
            tables[self.members] = edge_table(
                schema, self.members, self.table, summaries, self._link(self.members)
            )

    def build(self, pool: Candidates, frames: dict[str, pl.DataFrame]) -> None:
        """Add the rows that go with `extend`."""
        schema, array_cache = pool.snapshot.schema, pool.snapshot.array_cache
        held = values_held(pool.frame, self.columns)
        frames[self.values] = held["value"].unique(maintain_order=True).to_frame(VALUE)
        for name in self._holders(schema):
            rows = frames[name][ROW].cast(pl.Int64).to_frame("row")
            found = rows.join(held, "row", "left", maintain_order="left")["value"]
            frames[name] = frames[name].with_columns(found.alias(self.column))
        if not self._holders(schema):
            frames[self.members] = array_cache.keep_frame(
                self, lambda: 0, lambda: [self._memberships(pool, held)]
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
        return [
            self.table,
            *(x.child for x in schema.links if x.parent == self.table and x.columns == (ROW,)),
        ]

    def _link(self, child: str) -> Link:
        return Link(child, (self.column,), self.values, (VALUE,))

    @property
    def _count(self) -> str:
        return f"rows {self.column}"

    def _means(self, schema: Schema) -> dict[str, str]:
        numbers = (name for name, x in schema.inputs(self.table).items() if x.kind == "number")
        return {name: f"mean {name} {self.column}" for name in numbers}

    def _memberships(self, pool: Candidates, held: pl.DataFrame) -> pl.DataFrame:
        held = held.filter(pool.born[held["row"].to_numpy()] != NEVER)
        rows, means = held["row"].to_numpy(), self._means(pool.snapshot.schema)
        cells = {y: pl.Series(as_numbers(pool.frame[x])[rows], nan_to_null=True) for x, y in means.items()}
        # Adding in order of content makes even the rounding independent of storage.
        members = pl.DataFrame({"value": held["value"], "born": pool.born[rows], **cells})
        running = members[np.lexsort([pool.contents[rows], pool.born[rows]])].with_columns(
            pl.col("born").cum_count().over("value").alias(self._count),
            *((pl.col(x).fill_null(0).cum_sum() / pl.col(x).cum_count()).over("value") for x in cells),
        )
        found = (
            held.with_columns(limit=pool.limits[rows])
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
        columns = {self.column: found["value"], self._count: found[self._count].fill_null(0)}
        return pool.edges(found["row"].to_numpy(), columns | {x: found[x] for x in cells})


def values_held(frame: pl.DataFrame, columns: tuple[str, ...]) -> pl.DataFrame:
    """Each `row` with each `value` that it holds, as text. NULL is no value, nor is a combination with one."""
    cells, rows = frame[columns[0]], np.arange(frame.height)
    if cells.dtype.is_nested():
        cells, rows = as_items(cells)
    values = as_text(cells)
    if len(columns) > 1:
        # Quoted, or ("a, b", "c") would be ("a", "b, c").
        parts = ('"' + as_text(frame[x]).str.replace_all('"', '""') + '"' for x in columns)
        values = pl.select(pl.concat_str(map(pl.lit, parts), separator=", ")).to_series()
    return pl.DataFrame({"row": rows, "value": values}).drop_nulls().unique(maintain_order=True)
