"""Counting a table's rows by day: all of them, those that find their parents, occur once, or have a value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from reldl.data.schema import Link
from reldl.data.snapshot.arrays import Chunks, slices
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import known_times, stamp_times
from reldl.task.labels.duplicates import row_hashes
from reldl.utils.jit import Array, mix
from reldl.utils.times import ALWAYS, DAY, NEVER

UNDATED = ALWAYS // DAY
"""The day of a static table's rows."""
_MOST_HASHED = 1_000_000
_MOST_READ = 250_000
"""The cells of one column."""


class Tally(NamedTuple):
    """For each of the `days` that have rows, in order: how many were looked at, and how many of those are sound."""

    days: Array
    rows: Array
    sound: Array

    def before(self, end: int) -> "Tally":
        """The days that are over by the instant."""
        count = np.searchsorted(self.days, end // DAY)
        return Tally(self.days[:count], self.rows[:count], self.sound[:count])

    def between(self, edges: list[int]) -> tuple[Array, Array]:
        """The rows and the sound rows from each of these days to the next."""
        bounds = np.searchsorted(self.days, edges)
        return np.diff(running(self.rows)[bounds]), np.diff(running(self.sound)[bounds])


def running(counts: Array) -> Array:
    """The total before each count, and then that of all."""
    return np.append(0, counts.cumsum())


def all_rows(snapshot: Snapshot, table: str) -> Tally:
    """Every row that has a time, or that needs none."""
    return _by_day(snapshot, table, "rows", lambda rows: np.ones(rows.stop - rows.start, bool))


def linked_rows(snapshot: Snapshot, link: Link) -> Tally:
    """A row is sound if its parent is there."""
    return _by_day(snapshot, link.child, link, lambda rows: snapshot.parents(link)[rows] >= 0)


def single_rows(snapshot: Snapshot, table: str) -> Tally:
    """A row is sound if no other has its time, parents and inputs. Its key may well be new."""

    def count() -> Chunks:
        times = known_times(snapshot, table)
        stride = np.uint64(len(times) // _MOST_HASHED + 1)
        rows, hashes = [], []
        for part in slices(len(times)):
            # The sample rests on what copies share, so it has all of a row's copies or none.
            places = mix(times[part].view(np.uint64), np.uint64(0))
            for link in snapshot.schema[table].links:
                places = mix(places, snapshot.parents(link)[part].astype(np.int64).view(np.uint64))
            chosen = np.flatnonzero(places % stride == 0)
            rows.append(chosen + part.start)
            hashes.append(mix(places[chosen], row_hashes(snapshot.frames[table], columns, rows[-1])))
        _, groups, sizes = np.unique(np.concatenate(hashes), return_inverse=True, return_counts=True)
        return [_tally(times[np.concatenate(rows)], sizes[groups] == 1)]

    declared = snapshot.schema[table]
    # A time of loading differs between copies.
    columns = [name for name, kind in snapshot.schema.inputs(table).items() if not kind.is_temporal]
    columns += [column for link in declared.links for column in link.columns]
    if not declared.is_timed:
        # Without a time, rows with other keys are other things, however alike they are.
        columns += declared.primary_key
    return Tally(*snapshot.memoize_arrays(("tally", table, "single"), count))


def filled_rows(snapshot: Snapshot, table: str, column: str) -> Tally:
    """A row is sound if it has a value in the column."""

    def count() -> Chunks:
        times, cells = _sample(snapshot, table, column)
        return [_tally(times, cells.is_not_null().to_numpy())]

    return Tally(*snapshot.memoize_arrays(("tally", table, "filled", column), count))


def varied_rows(snapshot: Snapshot, table: str, column: str) -> Tally:
    """A row is sound if its value is not the commonest of its day. So a column like the year never has such rows."""

    def count() -> Chunks:
        times, cells = _sample(snapshot, table, column)
        dated = pl.DataFrame({"day": times // DAY, "value": cells.hash()}).filter(times != NEVER)
        sizes = dated.group_by("day", "value").len()
        size = pl.col("len").cast(pl.Int64)
        days = sizes.group_by("day").agg(rows=size.sum(), sound=size.sum() - size.max()).sort("day")
        return [tuple(counts.to_numpy() for counts in days)]

    return Tally(*snapshot.memoize_arrays(("tally", table, "varied", column), count))


def _sample(snapshot: Snapshot, table: str, column: str) -> tuple[Array, pl.Series]:
    """Some random cells, with NaN as null, and when each became known."""
    stamp = snapshot.schema[table].known_at.get(column)

    def draw() -> tuple[Array, Array]:
        times = known_times(snapshot, table)
        if stamp:
            times = np.maximum(times, stamp_times(snapshot, table, stamp))
        rows = np.random.default_rng(0).choice(len(times), min(len(times), _MOST_READ), replace=False)
        rows.sort()
        return rows, times[rows]

    rows, times = snapshot.memoize(("tallied rows", table, stamp), draw)
    cells = snapshot.frames[table][column].gather(rows)
    return times, cells.fill_nan(None) if cells.dtype.is_float() else cells


def _by_day(snapshot: Snapshot, table: str, name: object, is_sound: Callable[[slice], Array]) -> Tally:
    def count() -> Chunks:
        times = known_times(snapshot, table)
        parts = [_tally(times[rows], is_sound(rows)) for rows in slices(len(times))]
        return [_summed(*map(np.concatenate, zip(*parts, strict=True)))]

    return Tally(*snapshot.memoize_arrays(("tally", table, name), count))


def _tally(times: Array, is_sound: Array) -> Tally:
    dated = times != NEVER
    return _summed(times[dated] // DAY, np.ones(dated.sum()), is_sound[dated])


def _summed(days: Array, rows: Array, sound: Array) -> Tally:
    distinct, indices = np.unique(days, return_inverse=True)
    totals = (np.bincount(indices, counts, len(distinct)).astype(np.int64) for counts in (rows, sound))
    return Tally(distinct, *totals)
