"""Refusing task SQL that picks its entities by what was written later.

Leaving such a column out of the inputs does not help. `WHERE status = 'active'` keeps, at every past cutoff, just
those who have stayed until today, so the labels themselves are wrong.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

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
from reldl.utils.times import ALWAYS, NEVER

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
        for table in query.tables(snapshot.frames):
            late = sorted(name for other, name in audit.late if other == table)
            names = [name for name in late if any(map(query.may_read, name.split("+")))]
            if not names or not _describes_entities(snapshot, task.entity, table):
                continue
            if _share_picked_by(query, snapshot, task, table, names, cutoff) >= _MATERIAL:
                declaration = {table: {"keep": [column for name in names for column in name.split("+")]}}
                raise Error(
                    f"The task's SQL picks its entities by {' or '.join(map(repr, names))} of table {table!r}, "
                    f"which is written later: {audit.left_out[table][names[0]]}. At a past cutoff, that chooses "
                    "them by how they ended up. Pick them by rows or times from before $cutoff instead. "
                    f"If it never changes after all, declare schema={declaration}."
                )


def _describes_entities(snapshot: Snapshot, entity: str, name: str) -> bool:
    """A filter on events, such as on orders that were not cancelled, only says which events count."""
    table = snapshot.schema[name]
    if name == entity or name in older_tables(snapshot.schema, entity):
        return True
    to_entity = [link for link in table.links if link.parent == entity]
    if not table.time:
        return bool(to_entity) and set(table.time_from) <= set(to_entity)
    parents = [snapshot.parents(link) for link in to_entity]
    return any(len(np.unique(rows[rows != NULL])) == np.count_nonzero(rows != NULL) for rows in parents)


def _share_picked_by(
    query: Query, snapshot: Snapshot, task: TaskSpec, table: str, names: list[str], cutoff: int
) -> float:
    until = task.horizon.after(cutoff)
    width = len(key_of(snapshot.schema, task.entity))

    def entities(frame: pl.DataFrame) -> set[tuple[object, ...]]:
        with query.on(snapshot, changed={table: frame}) as run:
            return set(run(cutoff, until)[:, :width].iter_rows())

    actual = entities(snapshot.frames[table])
    changes = (len(actual ^ entities(frame)) for frame in _without_hindsight(snapshot, table, names, until))
    return min(changes) / max(len(actual), 1)


def _without_hindsight(snapshot: Snapshot, name: str, late: list[str], until: int) -> Iterator[pl.DataFrame]:
    """Versions of a table whose `late` inputs know nothing from `until` on. Sound SQL answers alike on one of them."""
    frame = snapshot.frames[name]
    table = snapshot.schema[name]
    links = [link for link in table.links if link.name in late]
    if any(link in table.dating_links or not table.is_timed for link in links):
        # The rows themselves were added or deleted later.
        yield frame.gather_every(2)
        return

    columns = list(dict.fromkeys(column for each in late for column in each.split("+")))
    rows = np.arange(frame.height)
    yield frame.with_columns(frame[columns][np.random.default_rng(0).permutation(rows)])
    for stamp in (column for column in columns if column in table.types and table.types[column].is_temporal):
        # Rows whose time is still to come all become like one whose time never came, or like the one that came last.
        times = earliest_instants(snapshot, name, stamp)
        for example in (times.argmax(), np.where(times == NEVER, ALWAYS, times).argmax()):
            yield frame.with_columns(frame[columns][np.where(times >= until, example, rows)])
