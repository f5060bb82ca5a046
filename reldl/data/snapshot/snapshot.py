"""The local copy of a database, read under one schema."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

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


class _Memo(NamedTuple):
    version: object
    result: Any


class Snapshot:
    """A database's rows at one moment, typed by a schema. Labels, features and scores are all computed from one.

    Besides the frames it answers the two questions that keep the future out of a model's inputs: which row a
    foreign key points at (`parents`), and from when each row may be seen (`times`). Rows are named by their
    positions in the frames. They never change, so whatever is derived from them is computed once (`memoize`).

    Attributes:
        schema: The keys, time columns and column types.
        frames: Each table's rows, with every typed column in the form that its type promises.
        timezone: The zone in which times without one were read.
        array_cache: Where derived arrays are stored. One with a folder must belong to just these rows.
        stored: The frames as the source has them, before they were typed or cut, if they are at hand.
    """

    def __init__(
        self,
        schema: Schema,
        frames: dict[str, pl.DataFrame],
        timezone: str,
        array_cache: ArrayCache | None = None,
        stored: Mapping[str, pl.DataFrame] | None = None,
    ) -> None:
        self.schema = schema
        self.frames = frames
        self.timezone = timezone
        self.array_cache = array_cache or ArrayCache()
        self.stored = stored or {}
        self._parents: dict[Link, NDArray[np.int64]] = {}
        self._times: dict[str, NDArray[np.int64]] = {}
        self._memos: dict[Hashable, _Memo] = {}
        self._locks: dict[Hashable, Lock] = {}

    def memoize(self, key: Hashable, make: Callable[[], _Result], version: object = None) -> _Result:
        """What `make` works out from these rows, computed once. Only a key's latest version is kept."""
        check_process()  # Work that began before a fork, such as `predict_batches`, goes on through here.
        # A lock for each key: threads wait for the first to make a result, but for no other work.
        with self._locks.setdefault(key, Lock()).held():
            if key not in self._memos or self._memos[key].version != version:
                self._memos[key] = _Memo(version, make())
            result: _Result = self._memos[key].result
        return result

    def memoize_arrays(
        self, key: Hashable, make: Callable[[], Chunks], version: object = None
    ) -> list[NDArray[Any]]:
        """Like `memoize`, for read-only arrays as long as a table. On disk they are mapped, not held.

        Other processes may find them there, so the key and the version must name all that they depend on,
        apart from the rows and the schema.
        """

        def cached() -> list[NDArray[Any]]:
            return self.array_cache.cached_arrays(key, lambda: (self.schema.to_dict(), version), make)

        return self.memoize(key, cached, version)

    def under(self, schema: Schema, frames: dict[str, pl.DataFrame] | None = None) -> "Snapshot":
        """The same rows under another schema, or with more tables in `frames`. Links are not looked up again."""
        other = Snapshot(schema, frames or self.frames, self.timezone, self.array_cache, self.stored)
        other._parents = self._parents
        return other

    def parents(self, link: Link) -> NDArray[np.int64]:
        """For each row of the foreign key's child table, its parent's row, or else `NULL` or `ABSENT`."""
        if link not in self._parents:
            keys = self.frames[link.child][link.columns]
            parent_keys = self.frames[link.parent][link.references]

            def look_up() -> Chunks:
                return [(find_rows(keys, parent_keys, self.array_cache),)]

            (self._parents[link],) = self.array_cache.cached_arrays(
                link, partial(self._version_of, link), look_up
            )
        return self._parents[link]

    def times(self, name: str) -> NDArray[np.int64]:
        """The instant after which each row is visible: `ALWAYS` in a static table, `NEVER` if unknown."""
        # Parents first, without recursion: a chain of inherited times may be hundreds of tables long.
        pending = [name]
        while name not in self._times:
            table = self.schema[pending[-1]]
            untimed_parents = [link.parent for link in table.time_from if link.parent not in self._times]
            if untimed_parents:
                pending.append(untimed_parents[0])
                continue
            (times,) = self.memoize_arrays(("times", table.name), partial(self._times_of, table))
            self._times[pending.pop()] = times
        return self._times[name]

    def exists_from(self, name: str) -> NDArray[np.int64]:
        """Like `times`, but a static row that timed tables refer to exists from its first reference."""
        incoming = [link for link in self.schema.links if link.parent == name]
        timed = [link for link in incoming if self.schema[link.child].is_timed]
        if self.schema[name].is_timed or not timed:
            return self.times(name)
        (times,) = self.memoize_arrays(
            ("exists from", name), lambda: [(self._first_references(name, timed),)]
        )
        return times

    def past_rows(self, name: str, until: int) -> NDArray[np.int64]:
        """The rows to fit statistics on: those that exist before `until`, or a sample if they are very many."""
        rows = np.flatnonzero(self.exists_from(name) < until)
        return rows[sampled(len(rows))]

    def inherited(
        self, links: tuple[Link, ...], rows: slice | NDArray[np.int64] = slice(None)
    ) -> NDArray[np.int64]:
        """The time that rows of the foreign keys' child table would take from their latest parent."""
        latest = None
        for link in links:
            # A parent that is named but absent may be of any age, so its children stay hidden.
            times = at_parents(self.times(link.parent), self.parents(link)[rows], null=ALWAYS, absent=NEVER)
            latest = times if latest is None else np.maximum(latest, times, out=latest)
        assert latest is not None
        # No parent gave these rows a time, so nothing shows that they are in the past.
        latest[latest == ALWAYS] = NEVER
        return latest

    def _version_of(self, link: Link) -> object:
        """All that a foreign key's parents depend on, so that schemas which differ elsewhere share them."""
        child = self.schema[link.child]
        parent = self.schema[link.parent]
        child_types = [child.types.get(column) for column in link.columns]
        parent_types = [parent.types.get(column) for column in link.references]
        # A derived table's rows come from every foreign key that points at it.
        whole_schema = self.schema.to_dict() if parent.derived else None
        return child_types, parent_types, whole_schema

    def _first_references(self, name: str, incoming: list[Link]) -> NDArray[np.int64]:
        # NULL and ABSENT are negative, so they index two spare entries at the end.
        first = np.full(self.frames[name].height + 2, NEVER)
        for link in incoming:
            np.minimum.at(first, self.parents(link), self.times(link.child))
        return first[:-2]

    def _times_of(self, table: Table) -> Chunks:
        frame = self.frames[table.name]
        awaited = {link: self._stamps(link.parent, column) for link, column in table.known_after.items()}
        for rows in slices(frame.height):
            if table.time:
                times = instants(
                    frame[table.time][rows], table.types[table.time], self.timezone, table.period
                )
            elif table.time_from:
                times = self.inherited(table.time_from, rows)
            else:
                times = np.full(rows.stop - rows.start, ALWAYS)
            if table.time_from and awaited:
                # A row that shares its parent's very instant counts as a part of it, and shows with it.
                times = _later_by(times, 1)
            for link, stamps in awaited.items() if table.is_timed else ():
                times = np.maximum(times, at_parents(stamps, self.parents(link)[rows], ALWAYS, ALWAYS))
            yield (_later_by(times, table.delay.longest),)

    def _stamps(self, name: str, column: str) -> NDArray[np.int64]:
        """When the event that a time column records reaches the database, or `NEVER` if it has not come."""
        table = self.schema[name]
        stamps = instants(self.frames[name][column], table.types[column], self.timezone)
        return _later_by(stamps, table.delay.longest)


def _later_by(times: NDArray[np.int64], wait: int) -> NDArray[np.int64]:
    if not wait:
        return times
    return np.where((times == NEVER) | (times == ALWAYS), times, times + wait)
