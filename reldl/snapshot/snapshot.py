"""The local copy of a database, read under one schema."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.schema import Link, Schema, Table
from reldl.snapshot.columns import instants
from reldl.snapshot.keys import ABSENT, NULL, find_rows
from reldl.times import ALWAYS, NEVER

_Result = TypeVar("_Result")


class Snapshot:
    """Frames whose columns have been conformed to a schema, and what follows from its links and clocks."""

    def __init__(self, schema: Schema, frames: dict[str, pl.DataFrame], timezone: str) -> None:
        self.schema = schema
        self.frames = frames
        self.timezone = timezone
        self._parents: dict[Link, NDArray[np.int64]] = {}
        self._times: dict[str, NDArray[np.int64]] = {}
        self._remembered: dict[Hashable, tuple[object, Any]] = {}

    def remember(self, key: Hashable, make: Callable[[], _Result], version: object = None) -> _Result:
        """What `make` works out from these rows, computed once. Only a key's latest version is kept."""
        if key not in self._remembered or self._remembered[key][0] != version:
            self._remembered[key] = version, make()
        found: _Result = self._remembered[key][1]
        return found

    def under(self, schema: Schema) -> "Snapshot":
        """The same rows under a schema with other clocks. Links that have been followed stay so."""
        other = Snapshot(schema, self.frames, self.timezone)
        other._parents = self._parents
        return other

    def parents(self, link: Link) -> NDArray[np.int64]:
        """For each row of the child table, its parent's row, `NULL` or `ABSENT`."""
        if link not in self._parents:
            self._parents[link] = find_rows(
                self.frames[link.child][list(link.columns)], self.frames[link.parent][list(link.references)]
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
                self._times[pending.pop()] = self._times_of(table)
        return self._times[name]

    def exists_from(self, name: str) -> NDArray[np.int64]:
        """Like `times`, but a static row that timed tables refer to exists from its first reference."""
        return self.remember(("exists from", name), lambda: self._first_references(name))

    def _first_references(self, name: str) -> NDArray[np.int64]:
        referrers = [x for x in self.schema.links if x.parent == name and self.schema[x.child].is_timed]
        if self.schema[name].is_timed or not referrers:
            return self.times(name)
        first = np.full(self.frames[name].height, NEVER)
        for link in referrers:
            parents = self.parents(link)
            np.minimum.at(first, parents[parents >= 0], self.times(link.child)[parents >= 0])
        return first

    def inherited(self, links: tuple[Link, ...]) -> NDArray[np.int64]:
        """The time that each row of the links' child table would take from its latest parent."""
        # A parent that is named but absent may be of any age, so its children stay hidden.
        unlinked = np.empty(2, np.int64)
        unlinked[[NULL, ABSENT]] = ALWAYS, NEVER
        candidates = [np.append(self.times(link.parent), unlinked)[self.parents(link)] for link in links]
        latest: NDArray[np.int64] = np.max(candidates, axis=0)
        return np.where(latest == ALWAYS, NEVER, latest)

    def _times_of(self, table: Table) -> NDArray[np.int64]:
        frame = self.frames[table.name]
        if table.time:
            times = instants(frame[table.time], table.types[table.time], self.timezone)
        elif table.time_from:
            times = self.inherited(table.time_from)
        else:
            times = np.full(frame.height, ALWAYS)
        if table.delay:
            times = np.where((times == NEVER) | (times == ALWAYS), times, times + table.delay.longest)
        return times
