"""A task as labelling, the audit and the models see it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.reader import Reader
from reldl.data.snapshot.selection import ColumnNames
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.examples import Labels
from reldl.task.labels.query import Query
from reldl.task.labels.span import Span, covered
from reldl.task.labels.wall_times import from_wall
from reldl.utils.times import NEVER, Duration, show

DEFAULT_K = 10


class Labeler(ABC):
    """Where a task's labels come from: SQL, a frame or a column.

    A labeler finds the examples. Checking their kind and splitting them is the same for all, in `labelling.label`.

    Attributes:
        per_row: Whether each row is labelled once, as of its own time, rather than at shared cutoffs.
        query: The SQL that makes the labels, if any does.
        column: The entity's column that holds the labels, if one does.
    """

    per_row: bool
    query: Query | None = None
    column: str | None = None

    @abstractmethod
    def label(self, snapshot: Snapshot, task: "TaskSpec") -> pl.DataFrame:
        """Each example's entity `row`, `label` and `cutoff`, and any `weight` and `split`."""

    @property
    def required_columns(self) -> ColumnNames:
        """The columns that `label` may read. A snapshot must hold them even if the schema ignores them."""
        return ColumnNames()

    def prepare(self, snapshot: Snapshot, entity: str) -> Snapshot:
        """The snapshot as `label` needs it."""
        return snapshot

    def span(self, snapshot: Snapshot, task: "TaskSpec") -> Span:
        """The stretch of time that the labels' tables cover."""
        return covered(snapshot)

    def outcome_columns(self, snapshot: Snapshot, entity: str) -> dict[str, list[str]]:
        """By table, the columns and links that make up a row's own label, and so must be hidden from it."""
        return {}

    def notes(self, snapshot: Snapshot, task: "TaskSpec") -> list[str]:
        """What a user should know about how the labels were read."""
        return []

    def stored_extras(self) -> dict[str, Any]:
        """What a stored task holds for this labeler, besides `sql` and `per_row`."""
        return {}


@dataclass(frozen=True, eq=False)
class TaskSpec:
    """What to predict, parsed and checked. Users hold a `Task`, and all lower code takes its spec.

    The fields are the arguments of `Task`. `kind` is None until labels decide it, and `cutoffs` are instants.
    """

    entity: str
    labeler: Labeler
    horizon: Duration = field(default_factory=Duration)
    gap: Duration = field(default_factory=Duration)
    kind: str | None = None
    metric: str | None = None
    target: str | None = None
    k: int = DEFAULT_K
    repeats: bool = True
    cutoffs: dict[str, list[int]] | None = None
    population: Query | None = None
    split_by: tuple[str, ...] | Literal[False] | None = None
    timezone: str = "UTC"
    """The zone in which cutoffs are read. It is no argument: the SQL and the database decide it."""

    @property
    def per_row(self) -> bool:
        """Whether each row is labelled once, as of its own time."""
        return self.labeler.per_row

    @property
    def query(self) -> Query | None:
        """The SQL that makes the labels, if any does."""
        return self.labeler.query

    @property
    def sql(self) -> str | None:
        """The text of `query`."""
        return self.query.sql if self.query else None

    @property
    def column(self) -> str | None:
        """The entity's column that holds the labels, if one does."""
        return self.labeler.column

    @property
    def required_columns(self) -> ColumnNames:
        """The columns that the labels, the population and the splits may read."""
        columns = self.labeler.required_columns | ColumnNames.of(self.split_by or ())
        return columns if self.population is None else columns | self.population.columns

    def snapshot(self, db: Reader) -> Snapshot:
        """The database's rows, with every column that the task needs."""
        snapshot = db.snapshot(extra_columns=self.required_columns, entity=self.entity)
        return self.labeler.prepare(snapshot, self.entity)

    def inputs_end(self, cutoffs: NDArray[np.int64]) -> NDArray[np.int64]:
        """The instants at which inputs stop: the cutoffs, less the gap."""
        if not self.gap and self.timezone == "UTC":
            return cutoffs
        distinct, indices = np.unique(cutoffs, return_inverse=True)
        ends = [cutoff if cutoff == NEVER else self.gap.before(cutoff) for cutoff in distinct]
        return from_wall(ends, self.timezone)[indices]

    def trained_until(self, labels: Labels) -> int:
        """Where the inputs of the last training label stop. Statistics are fitted on the rows before it."""
        return int(self.inputs_end(labels.cutoffs[labels.of("train")]).max())

    def to_dict(self) -> dict[str, Any]:
        """The task as files hold it, which `options.spec_from_dict` reads. Given labels are left out."""
        cutoffs = None
        if self.cutoffs:
            cutoffs = {split: list(map(show, instants)) for split, instants in self.cutoffs.items()}
        stored = {
            "sql": self.sql,
            "entity": self.entity,
            "horizon": str(self.horizon),
            "gap": str(self.gap),
            "kind": self.kind,
            "metric": self.metric,
            "cutoffs": cutoffs,
            "population": self.population.sql if self.population else None,
            "per_row": self.per_row,
            **self.labeler.stored_extras(),
        }
        if self.target is not None:
            stored |= {"target": self.target, "k": self.k, "repeats": self.repeats}
        if self.split_by is not None:
            stored["split_by"] = self.split_by and list(self.split_by)
        if self.timezone != "UTC":
            stored["timezone"] = self.timezone
        return stored

    def __repr__(self) -> str:
        if self.column is not None:
            subject = f"column {self.column!r}"
            if self.entity:
                subject += f" of {self.entity!r}"
        elif self.per_row:
            subject = f"each row of {self.entity!r}"
        else:
            subject = repr(self.entity)
        return f"<task on {subject} over {self.horizon}>" if self.horizon else f"<task on {subject}>"
