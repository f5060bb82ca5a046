"""The local copy of a database, read under one schema."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.arrays import Chunks, sampled, slices
from reldl.data.snapshot.columns import instants
from reldl.data.snapshot.keys import at_parents, find_rows
from reldl.utils.processes import Lock, check_process
from reldl.utils.times import ALWAYS, NEVER

_Result = TypeVar("_Result")


class Snapshot:
    """Frames whose columns have been conformed to a schema, and what follows from its links and clocks."""

    def __init__(
        self,
        schema: Schema,
        frames: dict[str, pl.DataFrame],
        timezone: str,
        array_cache: ArrayCache | None = None,
    ) -> None:
        """A `array_cache` with a folder must be one for just these rows."""
        self.array_cache = array_cache or ArrayCache()
        self.schema = schema
        self.frames = frames
        self.timezone = timezone
        self._parents: dict[Link, NDArray[np.int64]] = {}
        self._times: dict[str, NDArray[np.int64]] = {}
        self._remembered: dict[Hashable, tuple[object, Any]] = {}
        self._locks: dict[Hashable, Lock] = {}

    def memoize(self, key: Hashable, make: Callable[[], _Result], version: object = None) -> _Result:
        """What `make` works out from these rows, computed once. Only a key's latest version is kept."""
        check_process()  # Work that began before a fork, such as `predict_batches`, goes on through here.
        # A lock for each key: threads wait for the first to make a result, but for no other work.
        with self._locks.setdefault(key, Lock()).held():
            if key not in self._remembered or self._remembered[key][0] != version:
                self._remembered[key] = version, make()
            found: _Result = self._remembered[key][1]
        return found

    def memoize_arrays(
        self, key: Hashable, make: Callable[[], Chunks], version: object = None
    ) -> list[NDArray[Any]]:
        """Like `memoize`, for read-only arrays as long as a table. On disk they are mapped, not held."""
        return self.memoize(
            key, lambda: self.array_cache.keep(key, lambda: (self.schema.to_dict(), version), make), version
        )

    def under(self, schema: Schema) -> "Snapshot":
        """The same rows under a schema with other clocks. Links that have been followed stay so."""
        other = Snapshot(schema, self.frames, self.timezone, self.array_cache)
        other._parents = self._parents
        return other

    def parents(self, link: Link) -> NDArray[np.int64]:
        """For each row of the child table, its parent's row, `NULL` or `ABSENT`."""
        if link not in self._parents:
            ours, theirs = self.frames[link.child][link.columns], self.frames[link.parent][link.references]
            (self._parents[link],) = self.array_cache.keep(
                link, lambda: self._reading_of(link), lambda: [(find_rows(ours, theirs, self.array_cache),)]
            )
        return self._parents[link]

    def times(self, name: str) -> NDArray[np.int64]:
        """The instant after which each row is visible: `ALWAYS` in a static table, `NEVER` if unknown."""
        # Parents first, without recursion: a chain of inherited times may be hundreds of tables long.
        pending = [name]
        while name not in self._times:
            table = self.schema[pending[-1]]
            if unknown := [link.parent for link in table.time_from if link.parent not in self._times]:
                pending.append(unknown[0])
            else:
                (self._times[pending.pop()],) = self.memoize_arrays(
                    ("times", table.name), partial(self._times_of, table)
                )
        return self._times[name]

    def exists_from(self, name: str) -> NDArray[np.int64]:
        """Like `times`, but a static row that timed tables refer to exists from its first reference."""
        referrers = [x for x in self.schema.links if x.parent == name and self.schema[x.child].is_timed]
        if self.schema[name].is_timed or not referrers:
            return self.times(name)
        return self.memoize_arrays(
            ("exists from", name), lambda: [(self._first_references(name, referrers),)]
        )[0]

    def past_rows(self, name: str, until: int) -> NDArray[np.int64]:
        """The rows to fit statistics on: those that exist before `until`, or a sample if they are very many."""
        rows = np.flatnonzero(self.exists_from(name) < until)
        return rows[sampled(len(rows))]

    def inherited(
        self, links: tuple[Link, ...], rows: slice | NDArray[np.int64] = slice(None)
    ) -> NDArray[np.int64]:
        """The time that rows of the links' child table would take from their latest parent."""
        latest = None
        for link in links:
            # A parent that is named but absent may be of any age, so its children stay hidden.
            times = at_parents(self.times(link.parent), self.parents(link)[rows], null=ALWAYS, absent=NEVER)
            latest = times if latest is None else np.maximum(latest, times, out=latest)
        assert latest is not None
        latest[latest == ALWAYS] = NEVER
        return latest

    def _reading_of(self, link: Link) -> object:
        """All that a link's parents depend on, so that schemas which differ elsewhere share them."""
        ends = ((link.child, link.columns), (link.parent, link.references))
        types = [self.schema[table].types.get(column) for table, columns in ends for column in columns]
        return types, self.schema[link.parent].derived and self.schema.to_dict()

    def _first_references(self, name: str, referrers: list[Link]) -> NDArray[np.int64]:
        # Two more places, for the parents NULL and ABSENT.
        first = np.full(self.frames[name].height + 2, NEVER)
        for link in referrers:
            np.minimum.at(first, self.parents(link), self.times(link.child))
        return first[:-2]

    def _times_of(self, table: Table) -> Chunks:
        frame = self.frames[table.name]
        for rows in slices(frame.height):
            if table.time:
                times = instants(frame[table.time][rows], table.types[table.time], self.timezone)
            elif table.time_from:
                times = self.inherited(table.time_from, rows)
            else:
                times = np.full(rows.stop - rows.start, ALWAYS)
            if table.delay:
                times = np.where((times == NEVER) | (times == ALWAYS), times, times + table.delay.longest)
            yield (times,)
