"""Labels that are a column of the entity table."""

from typing import Any

import polars as pl

from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.delimited import as_written
from reldl.data.snapshot.selection import ColumnNames
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.kinds import task_kind
from reldl.task.labelers.own_times import RowLabeler
from reldl.task.labels.answers import Answer, read_answer
from reldl.task.labels.clocks import has_time
from reldl.task.labels.entities import key_of
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error


class ColumnLabels(RowLabeler):
    """One of the entity's columns, in the rows where it is not NULL.

    Attributes:
        pair: The column's negative and positive value in a binary task, unless it holds booleans or 0 and 1.
    """

    column: str

    def __init__(self, column: str, pair: list[str] | None = None) -> None:
        self.column = column
        self.pair = pair

    def answer(self, snapshot: Snapshot, task: TaskSpec) -> Answer:
        _check_can_be_label(snapshot, task.entity, self.column)
        frame = snapshot.frames[task.entity]
        cells = frame[[self.column]]
        if not _takes_lists(task):
            cells = as_written(snapshot.schema[task.entity], cells)
        labels = labels_in(cells.to_series())
        if self.pair:
            labels = _is_positive(labels, self.pair)
        keyed = frame[key_of(snapshot.schema, task.entity)].with_columns(labels)
        return read_answer(keyed, snapshot, task.entity, None, f"Table {task.entity!r} holds")

    @property
    def required_columns(self) -> ColumnNames:
        return ColumnNames.of([self.column])

    def outcome_columns(self, snapshot: Snapshot, entity: str) -> dict[str, list[str]]:
        """The column, or else the links that it is a part of."""
        links = [link.name for link in snapshot.schema[entity].links if self.column in link.columns]
        return {entity: links or [self.column]}

    def notes(self, snapshot: Snapshot, task: TaskSpec) -> list[str]:
        notes = super().notes(snapshot, task)
        if self.pair:
            notes.append(f"A prediction is the probability that {self.column!r} is {self.pair[1]!r}.")
        return notes

    def stored_extras(self) -> dict[str, Any]:
        return {"column": self.column, "pair": self.pair}


def _takes_lists(task: TaskSpec) -> bool:
    """Whether the task asks for several classes in a label. Otherwise, delimited text is one value."""
    kind = task_kind(task.kind) if task.kind else None
    return kind is not None and kind.is_categorical and not kind.has_one_class


def labels_in(cells: pl.Series) -> pl.Series:
    """Empty text is a missing label, as it is in a CSV file."""
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.cast(pl.String).replace("", None)
    return cells


def two_values(cells: pl.Series) -> list[str] | None:
    """The lesser and the greater, as text, if the column has just two and is not boolean already."""
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return None
    values = labels_in(cells).drop_nulls().drop_nans().unique().sort()
    if len(values) != 2 or (values.dtype.is_numeric() and values.to_list() == [0, 1]):
        return None
    pair = as_text(values).to_list()
    return sorted(pair, key=str.casefold) if values.dtype == pl.String else pair


def _check_can_be_label(snapshot: Snapshot, entity: str, column: str) -> None:
    table = snapshot.schema[entity]
    where = f"{column!r} of table {entity!r}"
    if column not in snapshot.frames[entity].columns:
        raise Error(f"The labels are column {where}, which this database lacks. Pass one that has it.")
    is_referred_to = any(column in link.references for link in snapshot.schema.links if link.parent == entity)
    roles = {
        "primary_key": column in table.primary_key or is_referred_to,
        "time": column == table.time,
        "time_from": any(column in link.columns for link in table.time_from),
        "keep": column in table.keep,
    }
    for option, has_role in roles.items():
        if has_role:
            raise Error(
                f"Column {where} is the label, so it cannot serve as the table's `{option}` too. "
                "Change that option in the schema, or predict another column."
            )
    if has_time(snapshot) and not table.is_timed:
        raise Error(
            f"Column {where} is predicted as of each row's time, but that table has none while others do, so "
            "its future could not be hidden. Declare its `time`, or leave the timed tables out with "
            "connect(..., tables=[...])."
        )


def _is_positive(cells: pl.Series, pair: list[str]) -> pl.Series:
    negative, positive = pair
    text = as_text(cells)
    others = text.filter(~text.is_in(pair)).drop_nulls()
    if len(others):
        raise Error(
            f"Column {cells.name!r} holds {others[0]!r}, but the task's two values are {negative!r} and "
            f"{positive!r}. Correct it, or leave it empty."
        )
    return text == positive
