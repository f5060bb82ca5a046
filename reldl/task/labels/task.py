"""A prediction task."""

from collections.abc import Iterable, Mapping
from copy import copy
from datetime import timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.discovery.entities import with_positions
from reldl.task.labels.column import two_values
from reldl.task.labels.cutoffs import read_cutoffs
from reldl.task.labels.entities import as_frame
from reldl.task.labels.examples import Labels
from reldl.task.labels.kinds import METRICS
from reldl.task.labels.labelling import label
from reldl.task.labels.lists import USUAL_K, check_options
from reldl.task.labels.query import Query
from reldl.task.labels.task_file import read_task_file
from reldl.utils.errors import Error, check_database, check_no_password, unknown
from reldl.utils.times import NEVER, Duration, Moment, show

if TYPE_CHECKING:
    from reldl.data.reader import Reader
    from reldl.data.snapshot.snapshot import Snapshot


class Task:
    """What to predict: DuckDB SQL that returns an entity's key column(s), its label, and perhaps a `weight`.

    Args:
        sql: Runs once for each cutoff, with `$cutoff` and `$until` (the cutoff plus the horizon).
            Without `$cutoff` it labels each row once, as of that row's own time.
        entity: The table whose rows are scored.
        horizon: How far the label looks ahead: "30d", "3mo" or a timedelta.
        gap: Lead time. Inputs stop this long before the cutoff.
        kind: "binary", "regression", "multiclass", "multilabel" or "ranking"; inferred by default.
        target: The table whose keys the label lists. It makes this a ranking task.
        k: How many items a ranking lists, and is judged on.
        repeats: Whether a ranking may list an item that the entity has had before.
        metric: What to optimise. With "mae", regression gives the median instead of the mean.
        cutoffs: `{"train": [...], "val": [...], "test": [...]}`; chosen from the data by default.
        population: SQL that returns the keys to label and score, from the rows visible at `$cutoff`.

    >>> Task("SELECT id, count(*) FROM visits WHERE day >= $cutoff AND day < $until GROUP BY id",
    ...      entity="shops", horizon="1w")
    <task on 'shops' over 7d>
    """

    def __init__(
        self,
        sql: str | None,
        *,
        entity: str,
        horizon: str | timedelta | None = None,
        gap: str | timedelta | None = None,
        kind: str | None = None,
        target: str | None = None,
        k: int = USUAL_K,
        repeats: bool = True,
        metric: str | None = None,
        cutoffs: Mapping[str, Iterable[Moment]] | None = None,
        population: str | None = None,
    ) -> None:
        kind = "ranking" if kind is None and target is not None else kind
        if not isinstance(entity, str):
            raise Error(
                f"`entity` is {entity!r:.80}. Give the name of one table, such as entity='customers'."
            )
        check_no_password(entity=entity, target=target)
        self.query = None if sql is None else Query(sql)
        self.population = None if population is None else Query(population)
        self.given: pl.DataFrame | None = None
        self.column: str | None = None
        """The entity's column that holds the labels, if one does."""
        self.pair: list[str] | None = None
        """That column's negative and positive value, in a binary task, unless it holds booleans or 0 and 1."""
        self.per_row = self.query is not None and not self.query.parameters
        """Whether each row is labelled once, as of its own time."""
        self.entity, self.kind, self.metric = entity, kind, metric
        self.target, self.k, self.repeats = target, k, repeats
        self.horizon = Duration() if horizon is None else Duration.parse(horizon, "horizon")
        self.gap = Duration() if gap is None else Duration.parse(gap, "gap")
        if self.query and not self.per_row and not self.horizon:
            raise Error('The task needs a horizon: how far its label looks ahead, such as horizon="30d".')
        if self.per_row and (cutoffs is not None or population is not None):
            raise Error(
                "SQL without $cutoff labels each row once, as of its own time, so it takes no `cutoffs` or "
                "`population`. Bound the outcome with $cutoff and $until, or leave those options out."
            )
        if kind is not None and kind not in METRICS:
            raise unknown("kind", kind, METRICS)
        metrics = METRICS[kind] if kind else [name for names in METRICS.values() for name in names]
        if metric is not None and metric not in metrics:
            raise unknown("metric", metric, metrics)
        check_options(self)
        self.cutoffs = None if cutoffs is None else read_cutoffs(cutoffs, self.horizon)

    @classmethod
    def from_labels(
        cls,
        frame: object,
        *,
        entity: str,
        horizon: str | timedelta | None = None,
        gap: str | timedelta | None = None,
        kind: str | None = None,
        target: str | None = None,
        k: int = USUAL_K,
        repeats: bool = True,
        metric: str | None = None,
    ) -> Self:
        """Use labels that you already have, in a Polars, pandas or Arrow frame.

        It holds the entity's key column(s) and `label`, and may hold `cutoff`, `split` and `weight`.
        Without `cutoff`, each row is labelled as of its own time.
        """
        ranking: dict[str, Any] = {"target": target, "k": k, "repeats": repeats}
        task = cls(None, entity=entity, horizon=horizon, gap=gap, kind=kind, metric=metric, **ranking)
        task.given = as_frame(frame)
        if task.given is None or "label" not in task.given.columns or task.given.is_empty():
            raise Error(
                "The labels must be a frame with rows, the entity's key column(s) and a column named 'label'."
            )
        task.per_row = "cutoff" not in task.given.columns or task.given["cutoff"].is_null().all()
        check_options(task)
        if not task.per_row and not task.horizon and "split" not in task.given.columns:
            raise Error(
                "Labels at cutoffs need a horizon, so that training labels end before validation begins. "
                'Say how far they look ahead, such as horizon="30d".'
            )
        return task

    @classmethod
    def from_column(
        cls,
        column: str,
        *,
        horizon: str | timedelta | None = None,
        kind: str | None = None,
        metric: str | None = None,
    ) -> Self:
        """Predict a column, given as "column" or "table.column", from the rows in which it is not NULL.

        The table needs no primary key: its rows then go by their position. In a table with a time,
        `horizon` is how long the value takes to arrive, after which it is an input for later rows.
        A binary task takes any two values, of which the greater is positive: "Yes" beside "No", 2 beside 1.

        >>> Task.from_column("churned")
        <task on column 'churned'>
        """
        if not isinstance(column, str):
            raise Error(f"`column` is {column!r:.80}. Give the name of one column, such as 'churned'.")
        check_no_password(column=column)
        task = cls(None, entity="", horizon=horizon, kind=kind, metric=metric)
        task.column, task.per_row = column, True
        return task

    @classmethod
    def from_file(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Read a `.sql` file whose opening comments give options, such as `-- entity: customers`.

        Keyword arguments add to the file's options and win over them.
        """
        sql, headers = read_task_file(path)
        options = headers | options
        if "entity" not in options:
            raise Error(
                f"The task file {str(path)!r} names no entity. Start it with a line such as '-- entity: customers'."
            )
        return cls(sql, **options)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        task = cls(**{x: value for x, value in stored.items() if x not in ("per_row", "column", "pair")})
        task.per_row, task.column, task.pair = stored["per_row"], stored.get("column"), stored.get("pair")
        return task

    def to_dict(self) -> dict[str, Any]:
        """The task as JSON values, without any labels that were given."""
        return {
            "sql": self.sql,
            "entity": self.entity,
            "horizon": str(self.horizon),
            "gap": str(self.gap),
            "kind": self.kind,
            "metric": self.metric,
            "cutoffs": self.cutoffs
            and {split: list(map(show, times)) for split, times in self.cutoffs.items()},
            "population": self.population and self.population.sql,
            "per_row": self.per_row,
            **({} if self.column is None else {"column": self.column, "pair": self.pair}),
            **({} if self.target is None else {"target": self.target, "k": self.k, "repeats": self.repeats}),
        }

    def on(self, db: "Reader") -> Self:
        """The task with its entity known: that of a column is the table in `db` that holds it."""
        check_database(db)
        if self.entity or self.column is None:
            return self
        task = copy(self)
        task.entity, task.column = db.locate(self.column)
        if self.kind == "binary" or (self.kind is None and self.metric in ("auroc", "average_precision")):
            task.pair = two_values(task.snapshot(db).frames[task.entity][task.column])
        return task

    @property
    def sql(self) -> str | None:
        return self.query.sql if self.query else None

    @property
    def all_sql(self) -> str:
        """The text that decides which ignored columns a snapshot must hold."""
        if self.column is not None:
            return '"' + self.column.replace('"', '""') + '"'
        return "\n;".join(query.sql for query in (self.query, self.population) if query)

    def labels(self, db: "Reader") -> pl.DataFrame:
        """The entity's key column(s), `cutoff`, `label`, `split` and any `weight`, in order of cutoff and key."""
        task = self.on(db)
        snapshot = task.snapshot(db)
        return label(task, snapshot).frame(snapshot, task.entity)

    def snapshot(self, db: "Reader") -> "Snapshot":
        """The database's rows, with every column that the SQL needs."""
        task = self.on(db)
        snapshot = db.snapshot(sql=task.all_sql, entity=task.entity)
        if task.column is None:
            return snapshot
        return snapshot.memoize(("positions", task.entity), lambda: with_positions(snapshot, task.entity))

    def inputs_end(self, cutoffs: NDArray[np.int64]) -> NDArray[np.int64]:
        """The instants at which inputs stop: the cutoffs, less the gap."""
        if not self.gap:
            return cutoffs
        distinct, places = np.unique(cutoffs, return_inverse=True)
        return np.array([x if x == NEVER else self.gap.before(x) for x in distinct], np.int64)[places]

    def trained_until(self, labels: Labels) -> int:
        """Where the inputs of the last training label stop. Statistics are fitted on the rows before it."""
        return int(self.inputs_end(labels.cutoffs[labels.of("train")]).max())

    def __repr__(self) -> str:
        whom = f"each row of {self.entity!r}" if self.per_row else repr(self.entity)
        if self.column is not None:
            whom = f"column {self.column!r}" + f" of {self.entity!r}" * bool(self.entity)
        return f"<task on {whom} over {self.horizon}>" if self.horizon else f"<task on {whom}>"


def task_on(db: "Reader", task: object) -> Task:
    """What a user gave as a task, for which the name of a column may stand."""
    if isinstance(task, Task):
        return task.on(db)
    ways = (
        "Make one with reldl.Task(sql, entity=...), Task.from_column(name) or Task.from_labels(frame, ...)."
    )
    if not isinstance(task, str):
        raise Error(f"Expected a task, not a {type(task).__name__}. {ways}")
    try:
        return Task.from_column(task).on(db)
    except Error as error:
        raise Error(f"{error} Or did you mean another kind of task? {ways}") from None
