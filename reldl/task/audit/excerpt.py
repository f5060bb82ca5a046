"""The rows of a table that the audit looks at, and the rows that came after them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from reldl.data.schema import Link
from reldl.data.snapshot.cells import as_numbers, as_text
from reldl.data.snapshot.keys import NULL
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.association import group_numbers, group_values
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER, SECOND

_SLACK = 60 * SECOND
"""Times this close are one moment: an application stamps its columns one after another."""
MOST_ROWS = 8192
_MOST_DESCENDANTS = 250_000


def later_than(times: Array, reference: Array) -> Array:
    later: Array = (times != NEVER) & (times != ALWAYS) & (times - _SLACK > reference)
    return later


def some_of(rows: Array, most: int = MOST_ROWS) -> Array:
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False)) if len(rows) > most else rows


@dataclass(frozen=True)
class Family:
    """The rows that descend from an excerpt's rows along a path that ends with `link`, oldest first."""

    link: Link
    rows: Array
    owners: Array
    """Each one's ancestor, as a position in the excerpt."""
    times: Array
    later: Array
    """Which of them came after their ancestor."""
    direct: bool

    @property
    def table(self) -> str:
        return self.link.child

    def ends(self, kept: Array | slice = slice(None)) -> tuple[Array, Array]:
        """The positions of the first and last kept member of each owner that has any, in order of owner."""
        positions = np.arange(len(self.rows))[kept]
        size = self.owners.max(initial=0) + 1
        first = np.full(size, len(self.rows))
        last = np.full(size, -1)
        np.minimum.at(first, self.owners[kept], positions)
        np.maximum.at(last, self.owners[kept], positions)
        return first[last >= 0], last[last >= 0]


class Excerpt:
    """Some rows and columns of one table.

    Its rows usually answer for their own descendants. Given a link `via`, each answers for those of
    its parent, as a row of `customer_stats` does for the customer's orders.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        table: str,
        rows: Array,
        via: Link | None = None,
        columns: Collection[str] | None = None,
    ) -> None:
        self.snapshot = snapshot
        self.table = table
        self.rows = rows
        self.via = via
        self.inputs = {
            x: kind for x, kind in snapshot.schema.inputs(table).items() if columns is None or x in columns
        }
        self.root = via.parent if via else table
        self._roots = snapshot.parents(via)[rows] if via else rows

    @classmethod
    def of(cls, snapshot: Snapshot, table: str) -> "Excerpt":
        """A seeded sample of the rows that ever exist; a smaller one if each has many children."""
        rows = np.flatnonzero(snapshot.exists_from(table) != NEVER)
        children = [snapshot.frames[x.child].height for x in snapshot.schema.links if x.parent == table]
        affordable = _MOST_DESCENDANTS * len(rows) // max([1, *children])
        return cls(snapshot, table, some_of(rows, min(max(affordable, 512), MOST_ROWS)))

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, column: str) -> pl.Series:
        return self.snapshot.frames[self.table][column].gather(self.rows)

    def text(self, column: str) -> pl.Series:
        """One string for each cell, even if that is a list."""
        cells = self.cells(column)
        return cells.cast(pl.List(pl.String)).list.join("\n") if cells.dtype.is_nested() else as_text(cells)

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name, column_type in self.inputs.items() if column_type.kind in kinds]

    @cached_property
    def born(self) -> Array:
        return self.snapshot.exists_from(self.table)[self.rows]

    @cached_property
    def youngest_first(self) -> Array:
        shuffled = np.random.default_rng(0).permutation(len(self))
        return shuffled[
            np.argsort(self.snapshot.exists_from(self.root)[self._roots[shuffled]], kind="stable")
        ][::-1]

    @property
    def is_dated(self) -> bool:
        """Whether youth is real. A static row that is first referred to late may just be rarely used."""
        return self.snapshot.schema[self.root].is_timed

    @cached_property
    def numbers(self) -> dict[str, Array]:
        return {name: as_numbers(self.cells(name)) for name in self.of_kind("number")}

    @cached_property
    def links(self) -> list[Link]:
        """Those that could have been set later: not the ones that date the rows."""
        table = self.snapshot.schema[self.table]
        return [] if self.via else [link for link in table.links if link not in table.time_from]

    @cached_property
    def groups(self) -> dict[str, Array]:
        """Each input's and link's values in a few groups, of which 0 is for missing ones."""
        groups = {name: self.cells(name).is_not_null().to_numpy().astype(np.int64) for name in self.inputs}
        groups |= {name: group_numbers(numbers) for name, numbers in self.numbers.items()}
        for name in self.of_kind("category", "text", "list"):
            text = self.text(name)
            groups[name] = group_values(text.rank("dense").fill_null(0).to_numpy(), text.is_null().to_numpy())
        for link in self.links:
            parents = self.snapshot.parents(link)[self.rows]
            groups[link.name] = group_values(parents, parents == NULL)
        return groups

    @cached_property
    def children(self) -> list[Family]:
        return list(self._descend(self.root, self._roots, np.arange(len(self)), direct=True))

    @cached_property
    def families(self) -> list[Family]:
        """Children and grandchildren, wherever some came after their ancestor."""
        grandchildren: list[Family] = []
        for children in self.children:
            descendants = self._descend(children.table, children.rows, children.owners, direct=False)
            grandchildren += (family for family in descendants if family.later.any())
        return [family for family in self.children if family.later.any()] + grandchildren

    def copies(self) -> Iterator["Excerpt"]:
        """Children's columns that describe their parent: those of a side table, or repeated on every child."""
        for family in self.children:
            first, last = (family.rows[end] for end in family.ends())
            has_several = first != last
            columns = []
            for column in self.snapshot.schema.inputs(family.table):
                cells = self.snapshot.frames[family.table][column]
                changes = cells.gather(first[has_several]).ne_missing(cells.gather(last[has_several])).sum()
                if changes <= 0.01 * has_several.sum():
                    columns.append(column)
            if columns and len(first) and family.table != self.table:
                yield Excerpt(self.snapshot, family.table, first, family.link, columns)

    def _descend(self, table: str, rows: Array, owners: Array, direct: bool) -> Iterator[Family]:
        links = [link for link in sorted(self.snapshot.schema.links) if link.parent == table]
        # Two more entries, for the parents NULL and ABSENT.
        owner_of_row = np.full(self.snapshot.frames[table].height + 2 if links else 0, -1, np.int32)
        for link in links:
            owner_of_row[rows] = owners
            owner_of_child = owner_of_row[self.snapshot.parents(link)]
            times = self.snapshot.times(link.child)
            members = np.flatnonzero((owner_of_child >= 0) & (times != NEVER))
            members = members[pl.Series(times[members]).arg_sort().to_numpy()]
            member_owners = owner_of_child[members].astype(np.int64)
            later = later_than(times[members], self.snapshot.times(self.table)[self.rows][member_owners])
            yield Family(link, members, member_owners, times[members], later, direct)
