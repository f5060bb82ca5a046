"""Refusing task SQL that picks its entities by what was written later.

Leaving such a column out of the inputs does not help. `WHERE status = 'active'` keeps, at every past cutoff, just
those who have stayed until today, so the labels themselves are wrong.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from reldl.data.schema import Link
from reldl.data.snapshot.keys import NULL
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.review import Review
from reldl.task.labels.clocks import earliest_instants
from reldl.task.labels.entities import key_of
from reldl.task.labels.examples import Labels
from reldl.task.labels.outcomes import older_tables
from reldl.task.labels.query import Query
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error

_MATERIAL = 0.05
"""The share of the entities that must depend on it."""


def check_entities_are_picked_in_time(
    audit: Review, snapshot: Snapshot, task: TaskSpec, labels: Labels
) -> None:
    if task.per_row:
        return
    training_cutoffs = labels.cutoffs[labels.of("train")]
    cutoff = int(np.quantile(training_cutoffs, 0.5, method="lower"))
    for query in filter(None, (task.query, task.population)):
        for table, name in sorted(audit.late):
            is_read = table in query.tables(snapshot.frames) and any(map(query.may_read, name.split("+")))
            if is_read and _describes_entities(snapshot, task.entity, table):
                share = _share_picked_by(query, snapshot, task, table, name, cutoff)
                if share >= _MATERIAL:
                    raise Error(
                        f"The task's SQL picks its entities by {name!r} of table {table!r}, which is written later: "
                        f"{audit.left_out[table][name]}. At a past cutoff, that chooses them by how they ended up. "
                        "Pick them by rows or times from before $cutoff instead. If it never changes after all, "
                        f"declare schema={ {table: {'keep': name.split('+')}} }."
                    )


def _describes_entities(snapshot: Snapshot, entity: str, name: str) -> bool:
    """A filter on events, such as on orders that were not cancelled, only says which events count."""
    table = snapshot.schema[name]
    if name == entity or name in older_tables(snapshot.schema, entity):
        return True
    to_entity = [link for link in table.links if link.parent == entity]
    if not table.time:
        return bool(to_entity) and set(table.time_from) <= set(to_entity)
    return any(_is_one_to_one(snapshot, link) for link in to_entity)


def _share_picked_by(
    query: Query, snapshot: Snapshot, task: TaskSpec, table: str, name: str, cutoff: int
) -> float:
    until = task.horizon.after(cutoff)
    width = len(key_of(snapshot.schema, task.entity))

    def entities(frame: pl.DataFrame) -> set[tuple[object, ...]]:
        with query.on(snapshot, changed={table: frame}) as run:
            return set(run(cutoff, until)[:, :width].iter_rows())

    actual = entities(snapshot.frames[table])
    versions = chain(
        _without_hindsight(snapshot, table, name, until), _reopened(query, snapshot, table, name, until)
    )
    changes = (len(actual ^ entities(frame)) for frame in versions)
    return min(changes) / max(len(actual), 1)


def _without_hindsight(snapshot: Snapshot, table: str, name: str, until: int) -> Iterator[pl.DataFrame]:
    """Versions of the table that know nothing from after `until`. Sound SQL answers alike on one of them."""
    frame = snapshot.frames[table]
    column_type = snapshot.schema[table].types.get(name)
    if column_type and column_type.is_temporal:
        # A time that has not yet come is stored as NULL by some applications, and as a far date by others.
        is_to_come = pl.Series(earliest_instants(snapshot, table, name) >= until)
        for placeholder in (None, pl.col(name).max()):
            yield frame.with_columns(pl.when(is_to_come).then(placeholder).otherwise(name).alias(name))
    elif link := _link_of_side_table(snapshot, table, name):
        # Shuffling the link would leave the same parents with a row.
        parents = snapshot.frames[link.parent]
        parents = parents.sample(frame.height, seed=0, with_replacement=frame.height > parents.height)
        keys = zip(link.columns, link.references, strict=True)
        yield frame.with_columns(parents[key].alias(column) for column, key in keys)
    else:
        columns = name.split("+") if name not in frame.columns else [name]
        yield frame.with_columns(frame[columns][np.random.default_rng(0).permutation(frame.height)])


def _link_of_side_table(snapshot: Snapshot, table: str, name: str) -> Link | None:
    """The link of that name, if no two rows share a parent by it."""
    for link in snapshot.schema[table].links:
        if link.name == name and _is_one_to_one(snapshot, link):
            return link
    return None


def _is_one_to_one(snapshot: Snapshot, link: Link) -> bool:
    rows = snapshot.parents(link)
    return bool(len(np.unique(rows[rows != NULL])) == np.count_nonzero(rows != NULL))


def _reopened(query: Query, snapshot: Snapshot, table: str, name: str, until: int) -> Iterator[pl.DataFrame]:
    """Versions in which a state is set only once its own time has come, as in `open OR closed_at >= $cutoff`."""
    frame = snapshot.frames[table]
    for stamp, column_type in snapshot.schema[table].types.items():
        if not (column_type.is_temporal and stamp != name and query.may_read(stamp)):
            continue
        if name not in frame.columns or stamp not in frame.columns:
            continue
        is_stamped = frame[stamp].is_not_null()
        open_states = frame[name].filter(~is_stamped)
        end_states = frame[name].filter(is_stamped).implode()
        if len(open_states) and open_states.is_in(end_states).sum() < _MATERIAL * len(open_states):
            is_to_come = is_stamped & pl.Series(earliest_instants(snapshot, table, stamp) >= until)
            reopened = open_states.sample(frame.height, seed=0, with_replacement=True)
            yield frame.with_columns(reopened.zip_with(is_to_come, frame[name]))
