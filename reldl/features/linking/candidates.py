"""When each row of a table can become a neighbour, and whom it may have as one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from reldl.data.schema import ColumnType, Link, Schema, Table
from reldl.data.snapshot.cells import as_numbers, time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.fingerprints import fingerprints
from reldl.task.audit.point_in_time import CLOCK, ROW, TIME
from reldl.utils.jit import Array

OWNER = "(row)"
NEIGHBOUR = "(neighbour)"


@dataclass(frozen=True)
class Candidates:
    """The rows of one table, among which edges are built."""

    snapshot: Snapshot
    table: str
    limits: Array
    """A row's neighbours exist strictly before its limit."""
    stored: int = 0
    """So many of the last rows are a model's copies of its training rows."""

    @property
    def frame(self) -> pl.DataFrame:
        return self.snapshot.frames[self.table]

    @property
    def born(self) -> Array:
        """The instant after which each row exists."""
        return self.snapshot.exists_from(self.table)

    @cached_property
    def contents(self) -> Array:
        return contents(self.snapshot, self.table)

    @cached_property
    def own_copies(self) -> Array:
        """Each row's copy among the stored rows, or -1. A training row must not find it, as no new row has one."""
        if not self.stored:
            return np.full(self.frame.height, -1)
        hashes = identities(self.snapshot, self.table)
        first = self.frame.height - self.stored
        copies = first + np.argsort(hashes[first:], kind="stable")
        matches = copies[np.searchsorted(hashes[copies], hashes).clip(max=self.stored - 1)]
        return np.where(hashes[matches] == hashes, matches, -1)

    def edges(self, owners: Array, columns: dict[str, pl.Series]) -> pl.DataFrame:
        """Rows of an `edge_table`."""
        dated = has_late_rows(self.snapshot.schema, self.table)
        clock = {TIME: time_column(TIME, self.born[owners])} if dated else {}
        return pl.DataFrame({OWNER: owners.astype(np.int32), **columns, **clock})


def contents(snapshot: Snapshot, name: str) -> Array:
    """A hash of each row's inputs, by which ties are broken."""
    alone = Schema({name: Table(name, types=snapshot.schema.inputs(name))})
    return fingerprints(Snapshot(alone, {name: snapshot.frames[name]}, snapshot.timezone))[name]


def identities(snapshot: Snapshot, name: str) -> Array:
    """Like `contents`, but of numbers in float32, so that a row is known again whatever type stores it."""
    frame = snapshot.frames[name]
    rounded = []
    for column, column_type in snapshot.schema.inputs(name).items():
        if column_type.kind == "number":
            rounded.append(pl.Series(column, as_numbers(frame[column])).cast(pl.Float32))
        elif column_type.kind == "vector":
            rounded.append(frame[column].cast(pl.List(pl.Float32)))
    return contents(Snapshot(snapshot.schema, {name: frame.with_columns(rounded)}, snapshot.timezone), name)


def edge_table(schema: Schema, name: str, owner: str, numbers: list[str], *onward: Link) -> Table:
    """A table of edges. Each belongs to a row of `owner`, appears with it, and leads along any `onward` link."""
    own = Link(name, (OWNER,), owner, (ROW,))
    table = Table(name, links=(own, *onward), types=dict.fromkeys(numbers, ColumnType("number")))
    if schema[owner].is_timed:
        return replace(table, time_from=(own,))
    if has_late_rows(schema, owner):
        return replace(table, time=TIME, types=table.types | CLOCK)
    return table


def has_late_rows(schema: Schema, name: str) -> bool:
    """Whether the graph shows rows before they exist: those of a static table that timed tables refer to."""
    referred = any(link.parent == name and schema[link.child].is_timed for link in schema.links)
    return referred and not schema[name].is_timed
