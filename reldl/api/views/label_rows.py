"""The view of the rows behind one label."""

from collections.abc import Collection
from uuid import UUID

import networkx as nx
import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.api.views.tasks import definition
from reldl.data.discovery.private import find_private
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import known_times, starts
from reldl.task.labels.entities import key_of, rows_of
from reldl.task.labels.labelling import label
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error
from reldl.utils.times import NEVER, show
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import Facts, Note, View, ViewBlock
from reldl.utils.views.wording import counted, stored

_Rows = NDArray[np.int64]

_MOST_BEFORE = 5
_MOST_AFTER = 15


def label_rows_view(task: TaskSpec, snapshot: Snapshot, key: object, at: int) -> View:
    """The entity's latest label at or before `at`, and its rows in the tables that the label comes from."""
    row = _row_of(snapshot, task.entity, key)
    labels = label(task, snapshot)
    own = np.flatnonzero(labels.rows == row)
    if not len(own):
        raise Error(f"The key {key!r} of {task.entity!r} has no label. Choose one from task.labels(db).")
    earlier = own[labels.cutoffs[own] <= at]
    if not len(earlier):
        first = labels.cutoffs[own].min()
        fix = (
            "Leave `at` out."
            if first == NEVER
            else f"Its first is at {show(first)}: give that or a later `at`."
        )
        raise Error(f"The key {key!r} of {task.entity!r} has no label by {show(at)}. {fix}")
    place = int(earlier[labels.cutoffs[earlier].argmax()])
    cutoff = int(labels.cutoffs[place])
    until = task.horizon.after(cutoff) if task.horizon and cutoff != NEVER else NEVER
    facts = {"label": stored(labels.values[place : place + 1].to_list()[0]), "split": labels.splits[place]}
    for name, instant in {"cutoff": cutoff, "until": until}.items():
        if instant != NEVER:
            facts[name] = show(instant)

    entity = _shown(snapshot, task.entity, np.array([row]))
    blocks: list[ViewBlock] = [Facts(facts), *definition(task, labels.kind)[1:]]
    blocks.append(Grid(task.entity, entity.columns, entity.rows(), stored))
    children = [link.child for link in snapshot.schema.links if link.parent == task.entity]
    tables = task.query.tables(snapshot.frames) if task.query else children
    for table, rows in _linked(snapshot, task.entity, row, tables).items():
        blocks.append(_around(snapshot, table, rows, cutoff, until))
    blocks.append(Note("Rows are shown as they are stored now, including columns that no model reads."))
    return View(f"The label of {task.entity} {stored(key)}", blocks)


def _row_of(snapshot: Snapshot, entity: str, key: object) -> int:
    names = key_of(snapshot.schema, entity)
    given = key if isinstance(key, tuple | list) else [key]
    parts = [str(part) if isinstance(part, UUID) else part for part in given]
    columns = [pl.Series(name, [part], strict=False) for name, part in zip(names, parts, strict=False)]
    if len(parts) != len(names) or any(
        column.dtype.is_object() or column.dtype.is_nested() for column in columns
    ):
        raise Error(f"{key!r:.80} is not one key of {entity!r}. Give one value for each of {names}.")
    return int(rows_of(snapshot, entity, pl.DataFrame(columns), "`show` was given")[0])


def _linked(snapshot: Snapshot, entity: str, row: int, tables: Collection[str]) -> dict[str, _Rows]:
    """The rows of the other tables that the shortest chains of links lead to."""
    found = {entity: np.array([row])}
    for layer in list(nx.bfs_layers(snapshot.schema.to_networkx().to_undirected(), [entity]))[1:]:
        reached = {name: np.zeros(snapshot.frames[name].height, bool) for name in layer}
        for link in snapshot.schema.links:
            if link.parent in found and link.child in reached:
                reached[link.child] |= np.isin(snapshot.parents(link), found[link.parent])
            elif link.child in found and link.parent in reached:
                parents = snapshot.parents(link)[found[link.child]]
                reached[link.parent][parents[parents >= 0]] = True
        found |= {name: np.flatnonzero(is_reached) for name, is_reached in reached.items()}
    return {name: rows for name, rows in found.items() if name in tables and name != entity}


def _around(snapshot: Snapshot, table: str, rows: _Rows, cutoff: int, until: int) -> ViewBlock:
    """The last rows before the cutoff, and the first in the window."""
    frame = snapshot.frames[table]
    if cutoff == NEVER or not snapshot.schema[table].is_timed:
        title = f"{table}: {_portion(len(rows), _MOST_AFTER, 'first')}"
        return Grid(title, frame.columns, _shown(snapshot, table, rows[:_MOST_AFTER]).rows(), stored)
    times = starts(snapshot, table)
    rows = rows[np.argsort(times[rows], kind="stable")]
    rows = rows[(times[rows] != NEVER) & (times[rows] <= until)]
    known = known_times(snapshot, table)[rows] < cutoff
    before = rows[known]
    after = rows[~known]
    title = (
        f"{table}: {_portion(len(before), _MOST_BEFORE, 'last')} before the cutoff, "
        f"{_portion(len(after), _MOST_AFTER, 'first')} in the window"
    )
    cells = [("before", *row) for row in _shown(snapshot, table, before[-_MOST_BEFORE:]).rows()]
    first = len(cells)
    cells += [("window", *row) for row in _shown(snapshot, table, after[:_MOST_AFTER]).rows()]
    return (
        Grid(title, ["", *frame.columns], cells, stored, range(first, len(cells))) if cells else Note(title)
    )


def _shown(snapshot: Snapshot, name: str, rows: _Rows) -> pl.DataFrame:
    """The rows without their secrets and contact details. Discovery has not seen the ignored columns."""
    table = snapshot.schema[name]
    frame = snapshot.frames[name]
    unseen = [frame[column] for column in table.ignore if column in frame and column not in table.types]
    private = table.private | {column.name for column in unseen if find_private(column, is_key=False)}
    return frame[rows].with_columns(
        pl.lit("(private)").alias(column) for column in frame.columns if column in private
    )


def _portion(count: int, most: int, end: str) -> str:
    rows = counted(count, "row")
    return f"the {end} {most} of {rows}" if count > most else rows
