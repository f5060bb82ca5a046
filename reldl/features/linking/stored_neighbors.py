"""Rows of a lone table without time, linked to the stored training rows that share their values."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.cells import as_numbers
from reldl.features.linking.candidates import NEIGHBOUR, Candidates, edge_table
from reldl.features.linking.group_means import OtherMembers
from reldl.features.linking.shared import Shared, values_held
from reldl.task.audit.point_in_time import ROW
from reldl.utils.jit import Array
from reldl.utils.times import THEN

_MOST_NEIGHBOURS = 8
"""The default network reads that many at every layer."""


@dataclass(frozen=True)
class StoredNeighbors(Shared):
    """A value's node would show a training row its own copy, which no new row has. So there is none.

    Instead each row has a membership that aggregates all the other copies, and edges to some of them.
    """

    @property
    def neighbours(self) -> str:
        return f"{self.table} with the same {'+'.join(self.columns)}"

    @property
    def names(self) -> list[str]:
        return [self.members, self.neighbours]

    def extend(self, schema: Schema, tables: dict[str, Table]) -> None:
        aggregates = [self._count, *self._means(schema).values()]
        tables[self.members] = edge_table(schema, self.members, self.table, aggregates)
        link = Link(self.neighbours, (NEIGHBOUR,), self.table, (ROW,))
        tables[self.neighbours] = edge_table(schema, self.neighbours, self.table, [], link)

    def build(self, candidates: Candidates, frames: dict[str, pl.DataFrame]) -> None:
        held = values_held(candidates.frame, self.columns)
        array_cache = candidates.snapshot.array_cache
        is_copy = candidates.born[held["row"].to_numpy()] == THEN
        # Copies are stored in order of content, so the first few owe nothing to keys or to the source's order.
        copies = held.filter(is_copy).rename({"row": "copy"})
        asking = held.filter(~is_copy)
        asking = asking.with_columns(own=candidates.own_copies[asking["row"].to_numpy()])
        frames[self.members] = array_cache.cached_frame(
            self.members, lambda: 0, lambda: [self._aggregates(candidates, asking, copies)]
        )
        frames[self.neighbours] = array_cache.cached_frame(
            self.neighbours, lambda: 0, lambda: [_edges(candidates, asking, copies)]
        )

    def _aggregates(self, candidates: Candidates, asking: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
        values = copies["value"].unique(maintain_order=True)

        def value_ids(held: pl.DataFrame) -> Array:
            """A value that no copy holds gets the id after the last."""
            ids = held["value"].cast(pl.Enum(values), strict=False).to_physical().cast(int)
            return ids.fill_null(len(values)).to_numpy()

        others = OtherMembers(
            members=copies["copy"].to_numpy(),
            member_groups=value_ids(copies),
            groups=value_ids(asking),
            own=asking["own"].to_numpy(),
        )
        columns = {self._count: pl.Series(others.sums(np.ones(candidates.frame.height)))}
        for name, title in self._means(candidates.snapshot.schema).items():
            columns[title] = pl.Series(others.means(as_numbers(candidates.frame[name])), nan_to_null=True)
        return candidates.edges(asking["row"].to_numpy(), columns)


def _edges(candidates: Candidates, asking: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
    position = pl.int_range(pl.len())
    first = copies.filter(position.over("value") <= _MOST_NEIGHBOURS)
    pairs = asking.join(first, "value", maintain_order="left_right").filter(pl.col("copy") != pl.col("own"))
    pairs = pairs.filter(position.over("row", "value") < _MOST_NEIGHBOURS)
    return candidates.edges(pairs["row"].to_numpy(), {NEIGHBOUR: pairs["copy"].cast(pl.Int32)})
