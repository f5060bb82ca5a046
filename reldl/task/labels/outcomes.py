"""What SQL that labels each row once computes its label from, found by disturbing each candidate in turn."""

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import Answer, differing, read_answer
from reldl.task.labels.clocks import ends, starts
from reldl.task.labels.query import Query
from reldl.utils.errors import Error

_OPTIONAL_SHARE = 0.05
"""A link is optional if at least this share of the parents have no child."""


def outcome_columns(query: Query, snapshot: Snapshot, entity: str) -> dict[str, list[str]]:
    """By table, the columns and links that make up the label; not those that only choose whom to label.

    Where a table counts by the mere presence of its rows, it is named by its clock, or else by its link.
    """
    schema = snapshot.schema
    trial = _Trial(query, snapshot, entity)
    tables = [schema[name] for name in query.tables(snapshot.frames)]
    outcomes = {}
    for table in tables:
        outcomes[table.name] = [
            column for column in schema.inputs(table.name) if trial.matters(table.name, (column,))
        ]

    if entity in outcomes:
        for link in schema[entity].links:
            if link not in schema[entity].time_from and trial.is_the_label(link):
                outcomes[entity].append(link.name)

    for link in reversed(_links_outwards(entity, tables)):
        child = schema[link.child]
        grandchildren = [table.name for table in tables if _refers_to(table, child.name)]
        # The lines of an order are there whatever the label, unless nothing else can be what it counts.
        is_explained = any(outcomes[name] for name in (child.name, *grandchildren))
        may_tell = not is_explained or _is_optional(snapshot, link)
        if may_tell and not _comes_later(snapshot, link) and trial.presence_matters(child.name):
            outcomes[child.name].append(child.time or link.name)

    # An undated list of some of the parents, such as the banned customers, counts by its presence too.
    lists = older_tables(schema, entity) - _ancestors(schema, entity)
    for table in tables:
        if table.name in lists and trial.presence_matters(table.name):
            outcomes[table.name] += [link.name for link in table.links if _is_optional(snapshot, link)]
    return {name: columns for name, columns in outcomes.items() if columns}


def older_tables(schema: Schema, entity: str) -> set[str]:
    """The entity's ancestors, other than those that date it, and the tables that only they date.

    Their rows may be of any age when the entity's row appears, so no horizon can hide them from it.
    """
    older = _ancestors(schema, entity) - _ancestors(schema, entity, dating=True)
    dated_by_older = set()
    for table in schema:
        if table.time or not table.links or table.name == entity:
            continue
        if all(link.parent in older for link in table.time_from or table.links):
            dated_by_older.add(table.name)
    return older | dated_by_older


class _Trial:
    """Runs the SQL on disturbed tables, to see which disturbances change a label."""

    def __init__(self, query: Query, snapshot: Snapshot, entity: str) -> None:
        self.query = query
        self.snapshot = snapshot
        self.entity = entity
        self.labels = self._answer({})

    def matters(self, table: str, columns: tuple[str, ...]) -> bool:
        """Whether shuffling or blanking the columns changes any label."""
        if not any(map(self.query.may_read, columns)):
            return False
        frame = self.snapshot.frames[table]
        cells = frame[list(columns)]
        shuffled = cells[np.random.default_rng(0).permutation(frame.height)]
        blank = cells.clear(frame.height)
        return any(self._changes(table, frame.with_columns(disturbed)) for disturbed in (shuffled, blank))

    def presence_matters(self, table: str) -> bool:
        """Whether taking rows away changes any label."""
        frame = self.snapshot.frames[table]
        return any(self._changes(table, fewer) for fewer in (frame.clear(), frame.gather_every(2)))

    def is_the_label(self, link: Link) -> bool:
        """Whether one of the entity's links fixes its label, as a category's key fixes its name."""
        pairs = self.labels.select("label", parent=self.snapshot.parents(link)[self.labels["row"].to_numpy()])
        return pairs.n_unique() == pairs["parent"].n_unique() and self.matters(link.child, link.columns)

    def _changes(self, table: str, frame: pl.DataFrame) -> bool:
        try:
            return len(differing(self.labels, self._answer({table: frame}), "inner")) > 0
        except Error:
            return True

    def _answer(self, changed: dict[str, pl.DataFrame]) -> Answer:
        with self.query.on(self.snapshot, changed=changed) as run:
            return read_answer(run(0, 0), self.snapshot, self.entity, None)


def _ancestors(schema: Schema, entity: str, dating: bool = False) -> set[str]:
    """With the entity itself. With `dating`, only the links that give rows their time are followed."""
    reached = [entity]
    for name in reached:
        links = schema[name].time_from if dating else schema[name].links
        reached += {link.parent for link in links}.difference(reached)
    return set(reached)


def _links_outwards(entity: str, tables: list[Table]) -> list[Link]:
    """The links by which the tables descend from the entity, nearest first."""
    every_link = sorted(link for table in tables for link in table.links)
    reached = [entity]
    links = []
    for position, parent in enumerate(reached):
        for link in every_link:
            if link.parent == parent and link.child not in reached[: position + 1]:
                links.append(link)
                if link.child not in reached:
                    reached.append(link.child)
    return links


def _refers_to(table: Table, parent: str) -> bool:
    return any(link.parent == parent for link in table.links)


def _is_optional(snapshot: Snapshot, link: Link) -> bool:
    parents = snapshot.parents(link)
    with_a_child = len(np.unique(parents[parents >= 0]))
    return with_a_child < (1 - _OPTIONAL_SHARE) * snapshot.frames[link.parent].height


def _comes_later(snapshot: Snapshot, link: Link) -> bool:
    """Whether the child's clock dates the outcome, rather than repeating its parent's time."""
    parents = snapshot.parents(link)
    is_linked = parents >= 0
    later = starts(snapshot, link.child)[is_linked] > ends(snapshot, link.parent)[parents[is_linked]]
    return bool(snapshot.schema[link.child].time) and 2 * later.sum() >= len(later)
