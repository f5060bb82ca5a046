"""Labels that are a column of the entity table."""

import polars as pl

from reldl.data.schema import Table
from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import Answer, read_answer
from reldl.task.labels.clocks import has_time
from reldl.task.labels.entities import key_of
from reldl.utils.errors import Error


def read_column(snapshot: Snapshot, entity: str, column: str, pair: list[str] | None) -> Answer:
    """Given a `pair` of values, the label is whether the column holds the second."""
    table, frame, where = snapshot.schema[entity], snapshot.frames[entity], f"{column!r} of table {entity!r}"
    if column not in frame.columns:
        raise Error(f"The labels are column {where}, which this database lacks. Pass one that has it.")
    names_rows = column in table.primary_key or any(
        column in link.references for link in snapshot.schema.links if link.parent == entity
    )
    roles = {
        "primary_key": names_rows,
        "time": column == table.time,
        "time_from": any(column in link.columns for link in table.time_from),
        "keep": column in table.keep,
    }
    for option in filter(roles.get, roles):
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
    cells = labels_in(frame[column])
    found = frame[key_of(snapshot.schema, entity)].with_columns(_is_second(cells, pair) if pair else cells)
    return read_answer(found, snapshot, entity, None, f"Table {entity!r} holds")


def labels_in(cells: pl.Series) -> pl.Series:
    """Empty text is a missing label, as it is in a CSV file."""
    return (
        cells.cast(pl.String).replace("", None)
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum)
        else cells
    )


def two_values(cells: pl.Series) -> list[str] | None:
    """The lesser and the greater, as text, if the column has just two and is not boolean already."""
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return None
    values = labels_in(cells).drop_nulls().drop_nans().unique().sort()
    if len(values) != 2 or (values.dtype.is_numeric() and values.to_list() == [0, 1]):
        return None
    pair = as_text(values).to_list()
    return sorted(pair, key=str.casefold) if values.dtype == pl.String else pair


def _is_second(cells: pl.Series, pair: list[str]) -> pl.Series:
    text = as_text(cells)
    if len(others := text.filter(~text.is_in(pair)).drop_nulls()):
        raise Error(
            f"Column {cells.name!r} holds {others[0]!r}, but the task's two values are {pair[0]!r} and "
            f"{pair[1]!r}. Correct it, or leave it empty."
        )
    return text == pair[1]


def label_parts(table: Table, column: str) -> list[str]:
    """What would show the label: the column, or else the links that it is a part of."""
    return [link.name for link in table.links if column in link.columns] or [column]
