"""Whom a call is about, and when; and the frame in which it answers."""

from typing import NamedTuple

import polars as pl

from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.features.requests import resolve_request
from reldl.task.labels.entities import keys_at
from reldl.utils.jit import Array
from reldl.utils.times import Moment, to_instant

_CHUNK = 2**17
"""So many entities are scored at once, which bounds the memory."""


class Request(NamedTuple):
    """Rows of the entity table in one snapshot, each with the cutoff as of which it is seen."""

    snapshot: Snapshot
    rows: Array
    cutoffs: Array

    def take(self, selection: Array | slice) -> "Request":
        return Request(self.snapshot, self.rows[selection], self.cutoffs[selection])

    def chunks(self) -> list["Request"]:
        """The parts that are scored at once. There is always one, even of no rows."""
        starts = range(0, max(len(self.rows), 1), _CHUNK)
        return [self.take(slice(start, start + _CHUNK)) for start in starts]

    def frame(self, entity: str, columns: dict[str, pl.Series]) -> pl.DataFrame:
        """The entities' key columns, `cutoff`, and then `columns`."""
        columns = {"cutoff": time_column("cutoff", self.cutoffs), **columns}
        keys = keys_at(self.snapshot, entity, self.rows, columns)
        return keys.hstack([column.alias(name) for name, column in columns.items()])


def read_request(
    pipeline: FeaturePipeline, snapshot: Snapshot, entities: object, at: Moment | None
) -> Request:
    """What a user's `entities` and `at` ask for: in the order given, or else in that of the keys."""
    cutoff = None if at is None else to_instant(at, "cutoff `at`")
    request = Request(snapshot, *resolve_request(pipeline, snapshot, entities, cutoff))
    if entities is not None:
        return request
    keys = keys_at(snapshot, pipeline.task.entity, request.rows, ())
    order = keys.select(pl.struct(pl.all()).arg_sort()).to_series().to_numpy()
    return request.take(order)
