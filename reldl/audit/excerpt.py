"""The rows of a table that the audit looks at, and the rows that came after them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from reldl.audit.association import group_numbers, group_values
from reldl.graph.kernel import Array
from reldl.schema import Link
from reldl.snapshot.cells import as_numbers, as_text
from reldl.snapshot.columns import instants
from reldl.snapshot.keys import NULL
from reldl.snapshot.snapshot import Snapshot
from reldl.times import ALWAYS, DAY, NEVER, SECOND

SLACK = 60 * SECOND
"""Times this close are one moment: an application stamps its columns one after another."""
_MOST_ROWS = 8192


def earliest_instants(snapshot: Snapshot, table: str, column: str) -> Array:
    """A time column's values, with a date as the start of its day."""
    column_type = snapshot.schema[table].types[column]
    times = instants(snapshot.frames[table][column], column_type, snapshot.timezone)
    return np.where(times == NEVER, NEVER, times - (DAY - 1)) if column_type.kind == "date" else times


def later_than(times: Array, reference: Array) -> Array:
    later: Array = (times != NEVER) & (times != ALWAYS) & (times - SLACK > reference)
    return later


@dataclass(frozen=True)
class Family:
    """The rows of `table` that descend from an excerpt's rows along one path, oldest first."""

    table: str
    rows: Array
    owners: Array
    """Each one's ancestor, as a position in the excerpt."""
    times: Array
    later: Array
    """Which of them came after their ancestor."""
    direct: bool


class Excerpt:
    """Some rows of one table. By default they are up to 8,192 of those that ever exist."""

    def __init__(self, snapshot: Snapshot, table: str, rows: Array | None = None) -> None:
        self.snapshot, self.table = snapshot, table
        born = snapshot.exists_from(table)
        if rows is None:
            rows = np.flatnonzero(born != NEVER)
            if len(rows) > _MOST_ROWS:
                rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
        self.rows, self.born = rows, born[rows]
        self.inputs = snapshot.schema.inputs(table)

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, column: str) -> pl.Series:
        return self.snapshot.frames[self.table][column].gather(self.rows)

    @cached_property
    def numbers(self) -> dict[str, Array]:
        return {name: as_numbers(self.cells(name)) for name, x in self.inputs.items() if x.kind == "number"}

    @cached_property
    def groups(self) -> dict[str, Array]:
        """Each input's and link's values in a few groups, of which 0 is for missing ones."""
        groups = {name: group_numbers(numbers) for name, numbers in self.numbers.items()}
        for name, column_type in self.inputs.items():
            if column_type.kind in ("category", "text"):
                text = as_text(self.cells(name))
                groups[name] = group_values(
                    text.rank("dense").fill_null(0).to_numpy(), text.is_null().to_numpy()
                )
            elif name not in groups:
                groups[name] = self.cells(name).is_not_null().to_numpy().astype(np.int64)
        for link in self.snapshot.schema[self.table].links:
            if link not in self.snapshot.schema[self.table].time_from:
                parents = self.snapshot.parents(link)[self.rows]
                groups[link.name] = group_values(parents, parents == NULL)
        return groups

    def children(self, link: Link) -> Family:
        """The children along one link into this table."""
        places = np.full(self.snapshot.frames[self.table].height, -1)
        places[self.rows] = np.arange(len(self))
        return self._family(link, places, direct=True)

    @cached_property
    def families(self) -> list[Family]:
        """Children and grandchildren in timed tables, wherever some came after their ancestor."""
        schema = self.snapshot.schema
        timed = [link for link in sorted(schema.links) if schema[link.child].is_timed]
        families = [self.children(link) for link in timed if link.parent == self.table]
        for children in list(families):
            for link in (link for link in timed if link.parent == children.table):
                places = np.full(self.snapshot.frames[link.parent].height, -1)
                places[children.rows] = children.owners
                families.append(self._family(link, places, direct=False))
        return [family for family in families if family.later.any()]

    def _family(self, link: Link, places: Array, direct: bool) -> Family:
        owners = np.append(places, [-1, -1])[self.snapshot.parents(link)]
        times = self.snapshot.times(link.child)
        rows = np.flatnonzero((owners >= 0) & (times != NEVER))
        rows = rows[pl.Series(times[rows]).arg_sort().to_numpy()]
        own_times = self.snapshot.times(self.table)[self.rows]
        later = later_than(times[rows], own_times[owners[rows]])
        return Family(link.child, rows, owners[rows], times[rows], later, direct)
