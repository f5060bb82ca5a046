"""What a one-label-per-row task computes its label from, found by disturbing each candidate in turn."""

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema, Table
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import Answer, differing, read_answer
from reldl.task.labels.clocks import ends, starts
from reldl.task.labels.query import Query
from reldl.utils.errors import Error

_OPTIONAL = 0.05


def outcome_columns(query: Query, snapshot: Snapshot, entity: str) -> dict[str, list[str]]:
    """By table, the columns and links that make up the label; not those that only choose whom to label.

    Where a table counts by the mere presence of its rows, it is named by its clock, or else by its link.
    """
    trial, found = _Trial(query, snapshot, entity), {}
    tables = [snapshot.schema[name] for name in query.tables(snapshot.frames)]
    for table in tables:
        found[table.name] = [x for x in snapshot.schema.inputs(table.name) if trial.matters(table.name, (x,))]
    for link in snapshot.schema[entity].links if entity in found else ():
        if link not in snapshot.schema[entity].time_from and trial.is_the_label(link):
            found[entity].append(link.name)
    for link in _outwards(entity, tables)[::-1]:
        table = snapshot.schema[link.child]
        # The lines of an order are there whatever the label, unless nothing else can be what it counts.
        explained = found[table.name] or any(
            found[x.name] for x in tables for y in x.links if y.parent == table.name
        )
        telling = not explained or _is_optional(snapshot, link)
        if telling and not _comes_later(snapshot, link) and trial.presence_matters(table.name):
            found[table.name].append(table.time or link.name)
    # An undated list of some of the parents, such as the banned customers, counts by its presence too.
    lists = older_tables(snapshot.schema, entity) - _ancestors(snapshot.schema, entity)
    for table in tables:
        if table.name in lists and trial.presence_matters(table.name):
            found[table.name] += [x.name for x in table.links if _is_optional(snapshot, x)]
    return {name: columns for name, columns in found.items() if columns}


def older_tables(schema: Schema, entity: str) -> set[str]:
    """The entity's ancestors, other than those that date it, and the tables that only they date.

    Their rows may be of any age when the entity's row appears, so no horizon can hide them from it.
    """
    older = _ancestors(schema, entity) - _ancestors(schema, entity, dating=True)
    undated = (x for x in schema if not x.time and x.links and x.name != entity)
    return older | {x.name for x in undated if all(link.parent in older for link in x.time_from or x.links)}


def _ancestors(schema: Schema, entity: str, dating: bool = False) -> set[str]:
    """With the entity itself."""
    reached = [entity]
    for name in reached:
        links = schema[name].time_from if dating else schema[name].links
        reached += {link.parent for link in links}.difference(reached)
    return set(reached)


class _Trial:
    def __init__(self, query: Query, snapshot: Snapshot, entity: str) -> None:
        self.query, self.snapshot, self.entity = query, snapshot, entity
        self.labels = self._answer({})

    def matters(self, table: str, columns: tuple[str, ...]) -> bool:
        """Whether shuffling or blanking the columns changes any label."""
        if not any(map(self.query.may_read, columns)):
            return False
        frame = self.snapshot.frames[table]
        cells = frame[list(columns)]
        shuffled = cells[np.random.default_rng(0).permutation(frame.height)]
        return any(self._changes(table, frame.with_columns(x)) for x in (shuffled, cells.clear(frame.height)))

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


def _outwards(entity: str, tables: list[Table]) -> list[Link]:
    """The links by which the tables descend from the entity, nearest first."""
    reached, links = [entity], []
    for parent in reached:
        for link in sorted(x for table in tables for x in table.links if x.parent == parent):
            if link.child not in reached[: reached.index(parent) + 1]:
                links.append(link)
                reached += [link.child] * (link.child not in reached)
    return links


def _is_optional(snapshot: Snapshot, link: Link) -> bool:
    parents = snapshot.parents(link)
    return len(np.unique(parents[parents >= 0])) < (1 - _OPTIONAL) * snapshot.frames[link.parent].height


def _comes_later(snapshot: Snapshot, link: Link) -> bool:
    """Whether the child's clock dates the outcome, rather than repeating its parent's time."""
    parents = snapshot.parents(link)
    later = starts(snapshot, link.child)[parents >= 0] > ends(snapshot, link.parent)[parents[parents >= 0]]
    return bool(snapshot.schema[link.child].time) and 2 * later.sum() >= len(later)
