"""How a model reads a database."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.data.reader import Reader
from reldl.data.schema import Schema
from reldl.data.snapshot.codes import Widths, code_widths, respelt
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.features.graph.sampler import seed_visits
from reldl.features.linking.linker import Linker
from reldl.features.required_history import MissingHistoryWarning, RequiredHistory
from reldl.task.audit.point_in_time import point_in_time_schema, to_point_in_time
from reldl.task.labels import Task
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.entities import as_frame, cutoffs_in, key_columns_in, key_of, rows_of
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import span_of
from reldl.task.labels.past import populations
from reldl.utils.errors import Error, check_database
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, midnight


@dataclass
class Inputs:
    """What was settled at fit time, so that scoring infers nothing again."""

    task: Task
    schema: Schema
    """Without what the audit left out."""
    timezone: str
    outcomes: dict[str, list[str]]
    sql_population: bool = False
    """Whether the task's SQL, run on the visible rows, says whom to score."""
    linker: Linker = field(default_factory=Linker)
    widths: Widths = field(default_factory=dict)
    history: RequiredHistory | None = None
    """Of a lone table with a time, whose rows are scored by the earlier ones."""

    def snapshot(self, db: Reader, sql: str | None = None) -> Snapshot:
        """With the ignored columns that `sql` reads: by default, the task's."""
        check_database(db)
        stored = db.snapshot(self.schema, sql=sql or self.task.all_sql, timezone=self.timezone)
        # Remembering the snapshot in itself would keep its rows until the next garbage collection.
        return stored.memoize(("codes", repr(self.widths)), lambda: respelt(stored, self.widths)) or stored

    def point_in_time(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot as the graph holds it. Columns that come late, and built edges, are rows of their own."""
        return self.linker.link(snapshot, self._unlinked(snapshot), self.task)

    @property
    def point_in_time_schema(self) -> Schema:
        return self.linker.schema(point_in_time_schema(self.schema, self.outcomes, self.task.horizon))

    def fit_edges(self, snapshot: Snapshot, labels: Labels) -> None:
        until, training = self.task.trained_until(labels), labels.rows[labels.of("train")]
        self.linker = Linker.fit(self._unlinked(snapshot), until, training)

    def note_storage(self, snapshot: Snapshot, labels: Labels) -> None:
        """What other databases are held to: how codes are spelt, and the history that edges lead to."""
        self.widths, task = code_widths(snapshot), self.task
        lone = len(self.schema.tables) == 1 and self.schema[task.entity].is_timed
        if lone and task.per_row and (self.linker or self.schema.links):
            self.history = RequiredHistory.of(snapshot, task.entity, task.trained_until(labels))

    def _unlinked(self, snapshot: Snapshot) -> Snapshot:
        if not any(table.known_at for table in self.schema) and not any(self.outcomes.values()):
            return snapshot
        key = "revealed", repr(self.outcomes), self.task.horizon
        return snapshot.memoize(key, lambda: to_point_in_time(snapshot, self.outcomes, self.task.horizon))

    def seeds(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
        own = np.zeros(len(rows), bool)
        if self.task.per_row:
            own = cutoffs >= own_cutoffs(snapshot, self.task.entity)[rows]
            own &= snapshot.times(self.task.entity)[rows] != NEVER
        nodes = graph_of(self.point_in_time(snapshot)).nodes[self.task.entity]
        return seed_visits(nodes, rows, self.linker.cutoffs(self.task.inputs_end(cutoffs)), own)

    def request(self, snapshot: Snapshot, entities: object, at: int | None) -> tuple[Array, Array]:
        """The entity rows and cutoffs that a call to `predict` asks for."""
        task, frame = self.task, None if entities is None else self._frame(snapshot, entities)
        if (
            frame is not None
            and "cutoff" in key_of(snapshot.schema, task.entity)
            and f"{task.entity}_cutoff" not in frame.columns
        ):
            frame = frame.rename({"cutoff": f"{task.entity}_cutoff"}, strict=False)
        dated = frame is not None and "cutoff" in frame.columns
        if dated and at is not None:
            raise Error("`entities` has a cutoff column, and `at` is given too. Leave one of them out.")
        if at is None:
            at = NEVER if task.per_row or dated else midnight(span_of(task, snapshot).end)
        if frame is None:
            query = task.population or (task.query if self.sql_population else None)
            (rows,) = populations(task, query, snapshot, [at])
            if task.column is not None and (undated := (snapshot.times(task.entity) == NEVER).sum()):
                warnings.warn(
                    f"{undated:,} rows of table {task.entity!r} have no time, and get no score. Fill it in, or "
                    f"fit without one: schema={{{task.entity!r}: {{'time': None}}}}.",
                    stacklevel=5,
                )
        else:
            keys = key_columns_in(frame, snapshot.schema, task.entity, "`entities`")
            rows = rows_of(snapshot, task.entity, keys, "`entities` holds")
        cutoffs = np.full(len(rows), at)
        # The labels of a database without time have empty cutoffs, and may be passed back.
        if frame is not None and dated and not (task.per_row and frame["cutoff"].is_null().all()):
            cutoffs = cutoffs_in(frame, "`entities`")
        if task.per_row:
            cutoffs = np.minimum(cutoffs, own_cutoffs(snapshot, task.entity)[rows])
        if self.history and (message := self.history.missing(snapshot, cutoffs)):
            warnings.warn(message, MissingHistoryWarning, stacklevel=5)
        return rows, cutoffs

    def _frame(self, snapshot: Snapshot, entities: Any) -> pl.DataFrame:
        key = key_of(snapshot.schema, self.task.entity)
        names = [f"{self.task.entity}_{x}" if x == "cutoff" else x for x in key]
        if (frame := as_frame(entities)) is not None:
            return frame
        single = isinstance(entities, str | bytes) or not hasattr(entities, "__iter__")
        single |= len(key) > 1 and isinstance(entities, tuple) and not isinstance(entities[0], tuple | list)
        keys = [entities] if single else entities if hasattr(entities, "dtype") else list(entities)
        try:
            if len(key) == 1:
                return pl.Series(names[0], keys, strict=False).to_frame()
            return pl.DataFrame(list(map(tuple, keys)), names, orient="row", infer_schema_length=None)
        except (TypeError, ValueError, pl.exceptions.PolarsError):
            raise Error(
                f"Cannot read `entities` as keys of {self.task.entity!r}. Give a frame with the columns {key}, "
                f"or a list of {'values' if len(key) == 1 else 'tuples'}."
            ) from None

    def to_dict(self) -> dict[str, Any]:
        settings = {
            "timezone": self.timezone,
            "outcomes": self.outcomes,
            "sql_population": self.sql_population,
            "edges": self.linker.to_dict(),
            "widths": self.widths,
            "history": self.history,
        }
        return {"task": self.task.to_dict(), "schema": self.schema.to_dict(), **settings}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        task, schema = Task.from_dict(stored["task"]), Schema.from_dict(stored["schema"])
        linker = Linker.from_dict(stored.get("edges", {}))
        history = RequiredHistory(*stored["history"]) if stored.get("history") else None
        settings = stored["timezone"], stored["outcomes"], stored["sql_population"]
        return cls(task, schema, *settings, linker, stored.get("widths", {}), history)
