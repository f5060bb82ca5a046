"""The rows of a table that the audit looks at, and the rows that descend from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from reldl.data.schema import Link
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.cells import as_items, as_numbers, as_text
from reldl.data.snapshot.keys import NULL
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.association import group_numbers, group_values
from reldl.task.labels.strays import stream
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER, SECOND

_SLACK = 60 * SECOND
"""Times this close are one moment: an application stamps its columns one after another."""
MOST_ROWS = 8192
_FEWEST_AFFORDABLE = 512
_MOST_DESCENDANTS = 250_000
_SHORT_LIST = 64
_MOST_ITEMS = 24
_LONGEST_TEXT = 200
_COMMON_PARENT = 0.03


def later_than(times: Array, reference: Array | int) -> Array:
    later: Array = (times != NEVER) & (times != ALWAYS) & (times - _SLACK > reference)
    return later


def some_of(rows: Array, most: int = MOST_ROWS) -> Array:
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False)) if len(rows) > most else rows


def last_time(snapshot: Snapshot, table: str) -> int:
    """Where a table's finished rows end: before any that are planned for later, or whose period is still running."""

    def find() -> int:
        if not snapshot.schema[table].is_timed:
            return NEVER - 1
        times = snapshot.times(table)
        latest = int(times.max(where=times != NEVER, initial=ALWAYS))
        sample = times[sampled(len(times))]
        usual = stream(sample)
        if len(usual) and usual[-1] < sample.max(where=sample != NEVER, initial=ALWAYS):
            return int(usual[-1])
        return latest - bool(snapshot.schema[table].period)

    return snapshot.memoize(("last time", table), find)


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

    @property
    def table(self) -> str:
        return self.link.child

    def only(self, kept: Array) -> "Family":
        return replace(
            self,
            rows=self.rows[kept],
            owners=self.owners[kept],
            times=self.times[kept],
            later=self.later[kept],
        )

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
    """Some rows of one table."""

    def __init__(self, snapshot: Snapshot, table: str, rows: Array) -> None:
        self.snapshot = snapshot
        self.table = table
        self.rows = rows
        self.inputs = snapshot.schema.inputs(table)

    @classmethod
    def of(cls, snapshot: Snapshot, table: str) -> "Excerpt":
        """A seeded sample of the rows that ever exist, youngest first; a smaller one if each has many children."""
        born = snapshot.exists_from(table)
        rows = np.flatnonzero(born <= last_time(snapshot, table))
        children = [
            snapshot.frames[link.child].height for link in snapshot.schema.links if link.parent == table
        ]
        affordable = _MOST_DESCENDANTS * len(rows) // max([1, *children])
        size = min(max(affordable, _FEWEST_AFFORDABLE), MOST_ROWS)
        return cls(snapshot, table, _youngest_first(some_of(rows, size), born))

    def newest(self) -> "Excerpt | None":
        """As many of the table's newest rows, if this sample lacks some. They show what changes within hours."""
        born = self.snapshot.times(self.table)
        if not self.is_dated or len(born) <= len(self):
            return None
        # The sample says about how far back they reach, which spares sorting the table.
        reach = min(2 * len(self) ** 2 // len(born) + 8, len(self) - 1)
        rows = np.flatnonzero((born >= self.born[reach]) & (born <= last_time(self.snapshot, self.table)))
        newest = _youngest_first(rows, born)[: len(self)]
        is_new = not np.isin(newest, self.rows).all()
        return Excerpt(self.snapshot, self.table, newest) if is_new else None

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

    @property
    def is_dated(self) -> bool:
        """Whether youth is real. A static row that is first referred to late may just be rarely used."""
        return self.snapshot.schema[self.table].is_timed

    @cached_property
    def links(self) -> list[Link]:
        """Those that could have been set later: not the ones that date the rows."""
        table = self.snapshot.schema[self.table]
        return [link for link in table.links if link not in table.dating_links]

    def numbers(self, column: str) -> Array | None:
        return as_numbers(self.cells(column)) if self.inputs[column].kind == "number" else None

    def groups(self, column: str) -> Array:
        """A column's values in a few groups, of which 0 is for missing ones."""
        kind = self.inputs[column].kind
        if kind == "number":
            return group_numbers(as_numbers(self.cells(column)))
        if kind in ("category", "text", "list"):
            text = self.text(column)
            return group_values(text.rank("dense").fill_null(0).to_numpy(), text.is_null().to_numpy())
        return self.cells(column).is_not_null().to_numpy().astype(np.int64)

    def items(self, column: str) -> Array | None:
        """`[rows, items]`: whether each list or text holds each of the commonest items or words."""
        kind = self.inputs[column].kind
        if kind not in ("list", "text"):
            return None
        cells = self.cells(column)
        if kind == "text":
            cells = as_text(cells).str.slice(0, _LONGEST_TEXT).str.to_lowercase().str.extract_all(r"\w+")
        items, rows = as_items(cells)
        codes = as_text(items).rank("dense").fill_null(0).to_numpy().astype(np.int64)
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_ITEMS]
        flags = np.zeros((len(self), len(commonest)), bool)
        for position, code in enumerate(commonest):
            flags[rows[codes == code], position] = True
        return flags

    def link_groups(self, link: Link) -> Array:
        """Parents in a short list are like categories. Of many parents, only a very common one is told apart."""
        parents = self.snapshot.parents(link)[self.rows]
        groups = group_values(parents, parents == NULL)
        if self.snapshot.frames[link.parent].height > _SHORT_LIST:
            groups[(groups > 0) & (np.bincount(groups)[groups] < _COMMON_PARENT * len(groups))] = 1
        return groups

    def count(self, family: Family) -> Array:
        """Each row's number of members."""
        return np.bincount(family.owners, minlength=len(self))

    @cached_property
    def children(self) -> list[Family]:
        return list(self._descend(self.table, self.rows, np.arange(len(self))))

    @cached_property
    def families(self) -> list[Family]:
        """Children and grandchildren, wherever some came after their ancestor."""
        families = list(self.children)
        for children in self.children:
            families += self._descend(children.table, children.rows, children.owners)
        return [family for family in families if family.later.any()]

    def _descend(self, table: str, rows: Array, owners: Array) -> Iterator[Family]:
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
            yield Family(link, members, member_owners, times[members], later)


def _youngest_first(rows: Array, born: Array) -> Array:
    """Rows of one time come in random order, so that the order of storage is not taken for age."""
    shuffled = np.random.default_rng(0).permutation(rows)
    return shuffled[np.argsort(born[shuffled], kind="stable")[::-1]]
