"""A prediction task, as users hold it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from typing import Any, Self

import polars as pl

from reldl.data.reader import Reader
from reldl.task.kinds.inference import wants_yes_or_no
from reldl.task.labelers.calendar import cutoff_timezone
from reldl.task.labelers.column import ColumnLabels, two_values
from reldl.task.labelers.given import GivenLabels
from reldl.task.labelers.sql import PerRowSQL
from reldl.task.labels.entities import as_frame
from reldl.task.labels.labelling import label
from reldl.task.labels.query import Query
from reldl.task.labels.spec import DEFAULT_K, TaskSpec
from reldl.task.labels.syntax import with_key_first
from reldl.task.options import SplitBy, build_spec, check_ranking_options, spec_from_dict
from reldl.task.task_file import read_task_file
from reldl.utils.errors import Error, check_database, check_no_password
from reldl.utils.times import Duration, Moment


class Task:
    """What to predict: DuckDB SQL that returns an entity's key column(s), its label, and perhaps a `weight`.

    A task does not change once it is made. Each argument can be read back as an attribute.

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
        metric: The headline metric, by which an evaluation judges the baselines. Where the labels suit
            several kinds, it also picks one that has this metric. Only "mae" changes the training:
            regression then predicts the median instead of the mean.
        cutoffs: `{"train": [...], "val": [...], "test": [...]}`; chosen from the data by default.
        population: SQL that returns the keys to label and score, from the rows visible at `$cutoff`.
            With one label a row it has no `$cutoff`, and defaults to the SQL's filters on what rows know at first.
        split_by: Without time, the column or columns of a subject, such as a patient, whose rows stay in one
            split. False splits row by row. By default it is inferred.

    Examples:
        >>> sql = "SELECT id, count(*) FROM visits WHERE day >= $cutoff AND day < $until GROUP BY id"
        >>> reldl.Task(sql, entity="shops", horizon="1w")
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
        k: int = DEFAULT_K,
        repeats: bool = True,
        metric: str | None = None,
        cutoffs: Mapping[str, Iterable[Moment]] | None = None,
        population: str | None = None,
        split_by: SplitBy = None,
    ) -> None:
        self._spec = build_spec(
            sql,
            entity=entity,
            horizon=horizon,
            gap=gap,
            kind=kind,
            target=target,
            k=k,
            repeats=repeats,
            metric=metric,
            cutoffs=cutoffs,
            population=population,
            split_by=split_by,
        )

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
        k: int = DEFAULT_K,
        repeats: bool = True,
        metric: str | None = None,
        split_by: SplitBy = None,
    ) -> Self:
        """Use labels that you already have, in a Polars, pandas or Arrow frame.

        The frame holds the entity's key column(s) and `label`, and may hold `cutoff`, `split` and `weight`.
        Without `cutoff`, each row is labelled as of its own time. The other arguments are those of `Task`.

        Returns:
            A task that holds the frame. A saved model does not keep it.

        Examples:
            >>> reldl.Task.from_labels(task.labels(db), entity="customers", horizon="30d")
            <task on 'customers' over 30d>
        """
        task = cls(
            None,
            entity=entity,
            horizon=horizon,
            gap=gap,
            kind=kind,
            target=target,
            k=k,
            repeats=repeats,
            metric=metric,
            split_by=split_by,
        )
        labels = as_frame(frame)
        if labels is None or "label" not in labels.columns or labels.is_empty():
            raise Error(
                "The labels must be a frame with rows, the entity's key column(s) and a column named 'label'."
            )
        per_row = "cutoff" not in labels.columns or labels["cutoff"].is_null().all()
        task._spec = replace(task._spec, labeler=GivenLabels(labels, per_row))
        check_ranking_options(task._spec)
        if not per_row and not task.horizon and "split" not in labels.columns:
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
        split_by: SplitBy = None,
    ) -> Self:
        """Predict a column, given as "column" or "table.column", from the rows in which it is not NULL.

        The table needs no primary key: its rows then go by their position. In a table with a time,
        `horizon` is how long the value takes to arrive, after which it is an input for later rows.
        A binary task takes any two values, of which the greater is positive: "Yes" beside "No", 2 beside 1.

        Returns:
            A task whose entity is whichever table holds the column, in the database that it is used with.

        Examples:
            >>> reldl.Task.from_column("churned")
            <task on column 'churned'>
        """
        if not isinstance(column, str):
            raise Error(f"`column` is {column!r:.80}. Give the name of one column, such as 'churned'.")
        check_no_password(column=column)
        task = cls(None, entity="", horizon=horizon, kind=kind, metric=metric, split_by=split_by)
        task._spec = replace(task._spec, labeler=ColumnLabels(column))
        return task

    @classmethod
    def from_file(cls, path: str | PathLike[str], **options: Any) -> Self:
        r"""Read a `.sql` file whose opening comments give options, such as `-- entity: customers`.

        Keyword arguments add to the file's options and win over them.

        Returns:
            The task that the file describes.

        Examples:
            >>> from pathlib import Path
            >>> _ = Path("churn.sql").write_text("-- entity: customers\n-- horizon: 30d\n" + task.sql)
            >>> reldl.Task.from_file("churn.sql", horizon="60d")
            <task on 'customers' over 60d>
        """
        sql, headers = read_task_file(path)
        options = headers | options
        if "entity" not in options:
            raise Error(
                f"The task file {str(path)!r} names no entity. Start it with a line such as '-- entity: customers'."
            )
        return cls(sql, **options)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Make a task again from what `to_dict` returned.

        Returns:
            The same task, without any labels that were given.

        Examples:
            >>> reldl.Task.from_dict(task.to_dict()).entity
            'customers'
        """
        return cls._from_spec(spec_from_dict(stored))

    @classmethod
    def _from_spec(cls, spec: TaskSpec) -> Self:
        task = cls.__new__(cls)
        task._spec = spec
        return task

    def to_dict(self) -> dict[str, Any]:
        """The task as JSON values, without any labels that were given.

        Returns:
            The task's options by name, which `from_dict` reads.

        Examples:
            >>> task.to_dict()["entity"]
            'customers'
        """
        return self._spec.to_dict()

    def labels(self, db: Reader) -> pl.DataFrame:
        """Compute the labels that `fit` would learn from and hold out.

        Args:
            db: What `connect` returned.

        Returns:
            The entity's key column(s), `cutoff`, `label`, `split` and any `weight`, in order of cutoff and key.

        Examples:
            >>> task.labels(db).columns[1:]
            ['cutoff', 'label', 'split']
        """
        spec = task_on(db, self)
        snapshot = spec.snapshot(db)
        return label(spec, snapshot).frame(snapshot, spec.entity)

    @property
    def sql(self) -> str | None:
        """The SQL, or None if the labels are a frame or a column."""
        return self._spec.sql

    @property
    def column(self) -> str | None:
        """The column that holds the labels, for a task that `from_column` made."""
        return self._spec.column

    @property
    def per_row(self) -> bool:
        """Whether each row is labelled once, as of its own time."""
        return self._spec.per_row

    @property
    def entity(self) -> str:
        """The table whose rows are scored. For a column it is empty, except in a fitted model's task."""
        return self._spec.entity

    @property
    def horizon(self) -> Duration:
        """How far the label looks ahead."""
        return self._spec.horizon

    @property
    def gap(self) -> Duration:
        """How long before the cutoff the inputs stop."""
        return self._spec.gap

    @property
    def kind(self) -> str | None:
        """The kind of task, or None if the labels are left to decide it."""
        return self._spec.kind

    @property
    def metric(self) -> str | None:
        """The headline metric, or None for the default of the kind."""
        return self._spec.metric

    @property
    def target(self) -> str | None:
        """The table whose keys a ranking lists."""
        return self._spec.target

    @property
    def k(self) -> int:
        """How many items a ranking lists."""
        return self._spec.k

    @property
    def repeats(self) -> bool:
        """Whether a ranking may list an item that the entity has had before."""
        return self._spec.repeats

    @property
    def cutoffs(self) -> dict[str, list[int]] | None:
        """The cutoffs that were given for each split, in microseconds since 1970."""
        return self._spec.cutoffs

    @property
    def population(self) -> Query | None:
        """The population's query, whose text is its `sql`."""
        return self._spec.population

    @property
    def split_by(self) -> SplitBy:
        """The columns whose rows stay in one split, False for none, or None if they are inferred."""
        return self._spec.split_by

    def __repr__(self) -> str:
        return repr(self._spec)


def task_on(db: Reader, task: object) -> TaskSpec:
    """The spec of what a user gave as a task, for which the name of a column may stand."""
    if isinstance(task, Task):
        return _located(task._spec, db)
    ways = (
        "Make one with reldl.Task(sql, entity=...), Task.from_column(name) or Task.from_labels(frame, ...)."
    )
    if not isinstance(task, str):
        raise Error(f"Expected a task, not a {type(task).__name__}. {ways}")
    try:
        return _located(Task.from_column(task)._spec, db)
    except Error as error:
        raise Error(f"{error} Or did you mean another kind of task? {ways}") from None


def task_from_spec(spec: TaskSpec) -> Task:
    """The task to show a user for a spec, such as a fitted model's."""
    return Task._from_spec(spec)


def _with_positions(spec: TaskSpec, query: Query, db: Reader) -> TaskSpec:
    """On a table without a key, SQL may select just the label. The row's position is put in front of it."""
    table = spec.snapshot(db).schema[spec.entity]
    sql = with_key_first(query.sql, table.primary_key[0]) if table.numbered else query.sql
    return spec if sql == query.sql else replace(spec, labeler=PerRowSQL(Query(sql)))


def _located(spec: TaskSpec, db: Reader) -> TaskSpec:
    """The spec with its entity known: that of a column is the table in `db` that holds it."""
    check_database(db)
    if spec.per_row and spec.query is not None:
        return _with_positions(spec, spec.query, db)
    if spec.query is not None:
        timezone = cutoff_timezone(spec, spec.query, spec.snapshot(db))
        return spec if timezone == spec.timezone else replace(spec, timezone=timezone)
    if spec.entity or spec.column is None:
        return spec
    entity, column = db.locate(spec.column)
    spec = replace(spec, entity=entity, labeler=ColumnLabels(column))
    if wants_yes_or_no(spec.kind, spec.metric):
        pair = two_values(spec.snapshot(db).frames[entity][column])
        return replace(spec, labeler=ColumnLabels(column, pair))
    return spec
