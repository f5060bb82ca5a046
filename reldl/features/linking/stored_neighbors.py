"""Rows of a lone table without time, linked to the stored training rows that share their values."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.cells import as_numbers
from reldl.features.linking.candidates import NEIGHBOUR, Candidates, edge_table
from reldl.features.linking.shared import Shared, values_held
from reldl.task.audit.point_in_time import ROW
from reldl.utils.jit import Array
from reldl.utils.times import THEN

_MOST_MATES = 8
"""The default network reads that many at every layer."""


@dataclass(frozen=True)
class StoredNeighbors(Shared):
    """A value's node would show a training row its own copy, which no new row has. So there is none.

    Instead each row has a membership that summarises all the other copies, and edges to some of them.
    """

    @property
    def mates(self) -> str:
        return f"{self.table} with the same {'+'.join(self.columns)}"

    @property
    def names(self) -> list[str]:
        return [self.members, self.mates]

    def extend(self, schema: Schema, tables: dict[str, Table]) -> None:
        summaries = [self._count, *self._means(schema).values()]
        tables[self.members] = edge_table(schema, self.members, self.table, summaries)
        link = Link(self.mates, (NEIGHBOUR,), self.table, (ROW,))
        tables[self.mates] = edge_table(schema, self.mates, self.table, [], link)

    def build(self, pool: Candidates, frames: dict[str, pl.DataFrame]) -> None:
        held, array_cache = values_held(pool.frame, self.columns), pool.snapshot.array_cache
        is_copy = pool.born[held["row"].to_numpy()] == THEN
        # Copies are stored in order of content, so the first few owe nothing to keys or to the source's order.
        copies, asking = held.filter(is_copy).rename({"row": "copy"}), held.filter(~is_copy)
        asking = asking.with_columns(own=pool.own_copies[asking["row"].to_numpy()])
        frames[self.members] = array_cache.keep_frame(
            self.members, lambda: 0, lambda: [self._summaries(pool, asking, copies)]
        )
        frames[self.mates] = array_cache.keep_frame(
            self.mates, lambda: 0, lambda: [_edges(pool, asking, copies)]
        )

    def _summaries(self, pool: Candidates, asking: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
        values = copies["value"].unique(maintain_order=True)
        theirs, ours = (
            x["value"].cast(pl.Enum(values), strict=False).to_physical().cast(int).fill_null(len(values))
            for x in (copies, asking)
        )
        own, stored = asking["own"].to_numpy(), copies["copy"].to_numpy()

        def total(cells: Array) -> Array:
            sums: Array = np.bincount(theirs, cells[stored], len(values) + 1)[ours.to_numpy()]
            return sums - np.where(own >= 0, cells[own], 0.0)

        columns = {self._count: pl.Series(total(np.ones(pool.frame.height)))}
        for name, title in self._means(pool.snapshot.schema).items():
            numbers = as_numbers(pool.frame[name])
            counts = total(1.0 - np.isnan(numbers))
            means = total(np.nan_to_num(numbers)) / np.where(counts > 0, counts, np.nan)
            columns[title] = pl.Series(means, nan_to_null=True)
        return pool.edges(asking["row"].to_numpy(), columns)


def _edges(pool: Candidates, asking: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
    place = pl.int_range(pl.len())
    first = copies.filter(place.over("value") <= _MOST_MATES)
    pairs = asking.join(first, "value", maintain_order="left_right").filter(pl.col("copy") != pl.col("own"))
    pairs = pairs.filter(place.over("row", "value") < _MOST_MATES)
    return pool.edges(pairs["row"].to_numpy(), {NEIGHBOUR: pairs["copy"].cast(pl.Int32)})
