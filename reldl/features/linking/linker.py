"""The edges that a schema declares, with all that was fitted to build them."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.data.schema import Schema, Table
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.linking.candidates import Candidates
from reldl.features.linking.copies import copies_of, dated_schema, is_lone_table, with_copies
from reldl.features.linking.nearest import Neighbours
from reldl.features.linking.shared import Shared
from reldl.features.linking.stored_neighbors import StoredNeighbors
from reldl.task.audit.point_in_time import ROW
from reldl.task.labels.clocks import starts
from reldl.task.labels.spec import TaskSpec
from reldl.utils.caller import warn
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, NOW, THEN


@dataclass(frozen=True, eq=False)
class Linker:
    """Builds edges between the rows of one table: those that share a value, and nearest neighbours.

    Each kind of edge becomes further tables and links, so that the graph and the aggregates need no special case.
    """

    shared: list[Shared] = field(default_factory=list)
    nearest: list[Neighbours] = field(default_factory=list)
    stored_copies: bytes | None = None
    """`copies` as an Arrow file. It is read on first use, so that loading a model does not start Polars."""

    @cached_property
    def copies(self) -> pl.DataFrame | None:
        """For a lone table without time, the training rows, which are the only neighbours."""
        return None if self.stored_copies is None else pl.read_ipc(self.stored_copies)

    @classmethod
    def fit(cls, point_in_time: Snapshot, until: int, training: Array | None = None) -> Self:
        """Learn from the rows that exist before `until`; in a lone table without time, from any in `training`.

        The snapshot is audited and point-in-time, so its inputs are what a row shows at its own time.
        """
        schema = point_in_time.schema
        if not is_lone_table(schema):
            training = None
        shared = []
        nearest = []
        for table in schema:
            shared += [
                Shared(table.name, columns) for columns in table.shared if _can_share(schema, table, columns)
            ]
            if table.nearest and (columns := _measurable(schema, table, table.nearest.columns)):
                rows = point_in_time.past_rows(table.name, until) if training is None else training
                wanted = replace(table.nearest, columns=columns)
                nearest.append(Neighbours.fit(point_in_time, table.name, wanted, rows))
        copies = None
        if training is not None and (shared or nearest):
            copies = copies_of(point_in_time, training).write_ipc(None).getvalue()
        return cls(shared, nearest, copies)

    def __bool__(self) -> bool:
        return bool(self.shared or self.nearest)

    def schema(self, point_in_time: Schema) -> Schema:
        """With the tables and links that stand for the edges."""
        if self.stored_copies is not None:
            point_in_time = dated_schema(point_in_time)
        tables = dict(point_in_time.tables)
        for edges in self._edges:
            for name in edges.names:
                if name in tables:
                    raise Error(f"Edges need the name {name!r} for a table of their own. Rename that table.")
            edges.extend(point_in_time, tables)
        return Schema(tables)

    def link(self, source: Snapshot, point_in_time: Snapshot, task: TaskSpec | None) -> Snapshot:
        """The point-in-time rows under `schema`. They keep their positions."""
        if not self:
            return point_in_time
        gap = task.gap if task and task.per_row else None
        key = "linked", self._digest, gap
        return point_in_time.memoize(key, lambda: self._link(source, point_in_time, task, key))

    def cutoffs(self, ends: Array) -> Array:
        """The seeds' cutoffs, given where their inputs end."""
        return ends if self.copies is None else np.full_like(ends, NOW)

    def to_dict(self) -> dict[str, Any]:
        return {
            "shared": [edges.to_dict() for edges in self.shared],
            "nearest": [edges.to_dict() for edges in self.nearest],
            "copies": None if self.stored_copies is None else b64encode(self.stored_copies).decode(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(
            [Shared.from_dict(edges) for edges in stored.get("shared", ())],
            [Neighbours.from_dict(edges) for edges in stored.get("nearest", ())],
            b64decode(stored["copies"]) if stored.get("copies") else None,
        )

    @property
    def _edges(self) -> list[Shared | Neighbours]:
        if self.stored_copies is None:
            return [*self.shared, *self.nearest]
        return [*(StoredNeighbors(shared.table, shared.columns) for shared in self.shared), *self.nearest]

    @cached_property
    def _digest(self) -> str:
        return sha256(ascii(self.to_dict()).encode()).hexdigest()

    def _link(
        self, source: Snapshot, point_in_time: Snapshot, task: TaskSpec | None, key: object
    ) -> Snapshot:
        schema = self.schema(point_in_time.schema)
        array_cache = point_in_time.array_cache.within(point_in_time.schema.to_dict(), key)
        base = Snapshot(point_in_time.schema, point_in_time.frames, point_in_time.timezone, array_cache)
        copy_count = 0
        if self.copies is not None:
            base = with_copies(base, self.copies)
            copy_count = self.copies.height

        frames = dict(base.frames)
        candidates = {}
        for table in dict.fromkeys(edges.table for edges in self._edges):
            candidates[table] = Candidates(base, table, self._limits(source, base, table, task), copy_count)
            frames[table] = frames[table].drop(ROW, strict=False).with_row_index(ROW)
        for edges in self._edges:
            edges.build(candidates[edges.table], frames)
        return Snapshot(schema, frames, point_in_time.timezone, array_cache)

    def _limits(self, source: Snapshot, base: Snapshot, table: str, task: TaskSpec | None) -> Array:
        """For each row, the instant before which its neighbours must exist."""
        born = base.exists_from(table)
        if self.copies is not None:
            return np.where(born == THEN, THEN, NOW)
        # One instant later, so that rows of the same time may be neighbours.
        limits: Array = born + (born != NEVER)
        if task and task.per_row and source.schema[table].is_timed:
            # A row that is scored as of its own time sees its edges, but no row of that time.
            limits = np.minimum(limits, task.inputs_end(starts(source, table)))
        return limits


def _can_share(schema: Schema, table: Table, columns: Sequence[str]) -> bool:
    if len(_allowed(schema, table, columns, "shared")) < len(columns):
        return False
    for column in columns:
        kind = table.types[column].kind
        if kind == "vector" or (kind == "list" and len(columns) > 1):
            fix = "Use it in nearest" if kind == "vector" else "Name it alone"
            raise Error(f"Column {column!r} in shared of table {table.name!r} is a {kind}. {fix}.")
    return True


def _measurable(schema: Schema, table: Table, named: Sequence[str]) -> tuple[str, ...]:
    columns = _allowed(schema, table, named, "nearest") if named else list(schema.inputs(table.name))
    texts = [column for column in columns if table.types[column].kind == "text"]
    if named and texts:
        raise Error(
            f"Column {texts[0]!r} in nearest of table {table.name!r} is text, which has no distance. "
            "Leave it out, or name a column of its embeddings."
        )
    return tuple(column for column in columns if column not in texts)


def _allowed(schema: Schema, table: Table, columns: Sequence[str], option: str) -> list[str]:
    """A warning, not an error: one schema serves many tasks, and each has its own label and audit."""
    inputs = schema.inputs(table.name)
    hidden = [column for column in columns if column not in inputs]
    for column in hidden:
        warn(
            f"Column {column!r} in {option} of table {table.name!r} makes no edges, since it is no input that "
            "is known at its row's time. db.audit(task) says why.",
        )
    return [column for column in columns if column in inputs]
