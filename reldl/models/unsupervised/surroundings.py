"""What a row may see of the database: itself, its parents, what hangs from those, and its peers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Self

import numpy as np

from reldl.data.schema import Link
from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.graph.build import graph_of
from reldl.features.pipeline import FeaturePipeline
from reldl.models.unsupervised.order import order_of
from reldl.models.unsupervised.peers import FOLDS, Groups, PeerFeatures, earlier_peers, out_of_fold_peers
from reldl.task.audit.point_in_time import ROW
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.past import exists_from
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, DAY, NEVER

GroupKey = tuple[Link, ...] | str
"""Rows agree in the ancestor that some links lead to, or in a category."""
Grouping = tuple[GroupKey, ...]
"""Rows are peers if they agree in one key, or in both of two."""

_AGGREGATES = {
    ("value", "ever"),
    ("age", "ever"),
    ("count", "ever"),
    ("mean", "ever"),
    ("age", "at last time"),
    ("mean", "of last 4 rows"),
}
_MOST_OF_CHILDREN = 256
_MOST_OF_PARENT = 96
_MOST_GROUPINGS = 16


@dataclass(frozen=True)
class VisibleRows:
    """Some rows, with links that need not be their real ones."""

    rows: Array
    times: Array
    cutoffs: Array
    parents: dict[Link, Array]
    folds: Array
    """In a static table, the fold whose rows each does not see. `FOLDS` is an empty one."""

    def relinked(self, link: Link, donors: Self, dates: bool) -> Self:
        """With the donors' parents. If the link `dates` the rows, their times come along."""
        moved = replace(self, times=donors.times, cutoffs=donors.cutoffs) if dates else self
        return replace(moved, parents=self.parents | {link: donors.parents[link]})


class Surroundings:
    """Describes the rows of one table: a timed row as of its own time, and a static one as of `until`.

    The pipeline decides what may be read of `source`. Statistics are fitted on the rows before `until`.
    Unless it `sees_timed_rows`, a static row is described as of the start of the data.

    Attributes:
        snapshot: The rows as the pipeline shows them.
        links: The table's links to tables that have rows.
        own: The features that read a row's own cells.
        groupings: The ways in which rows are peers.
        is_past: Whether each row exists before `until`.
        order: All rows, in an order that ignores their keys and storage.
        seen: The rows to learn from, shuffled alike whatever their keys and order.
        first_duplicates: For each row, the first that cannot be told from it.
    """

    def __init__(
        self,
        pipeline: FeaturePipeline,
        source: Snapshot,
        table: str,
        until: int,
        seed: int,
        sees_timed_rows: bool = True,
    ) -> None:
        self._pipeline = pipeline
        self._audited = pipeline.restrict(source)
        self.snapshot = pipeline.point_in_time(self._audited)
        self.table = table
        self.until = until
        self.is_timed = source.schema[table].is_timed
        self.is_past = (exists_from(source, table) < until) | (until == NEVER)
        links = sorted(self.snapshot.schema[table].links)
        self.links = [link for link in links if self.snapshot.frames[link.parent].height]
        self._times = np.maximum(source.times(table), self.snapshot.times(table))
        self._sees_timed_rows = sees_timed_rows or self.is_timed
        self._cutoffs = _cutoffs(source, table, until if self._sees_timed_rows else _start_of_data(source))

        of_row = [feature for feature in self._features(table) if not feature.path.anchor.parent]
        self.own = [feature for feature in of_row if not feature.path.down]
        self._of_children = [feature for feature in of_row if feature.path.down][:_MOST_OF_CHILDREN]
        self._of_parents = {
            link: list(islice(self._features(link.parent), _MOST_OF_PARENT)) for link in self.links
        }
        self.groupings = list(islice(self._groupings(), _MOST_GROUPINGS))
        self._groups: dict[Grouping, Groups] = {}

        # The order rests on descriptions of the rows, and the folds on the order. So at first there is one fold.
        self._folds = np.zeros(len(self._times), np.int64)
        use_later_rows = until == NEVER and self._sees_timed_rows
        order, self.first_duplicates = order_of(source, self.snapshot, table, self._described, use_later_rows)
        self.order = order
        is_past = self.is_past[order]
        self.seen = np.random.default_rng(seed).permutation(order[is_past])
        self._folds[np.concatenate([self.seen, order[~is_past]])] = np.arange(len(order)) % FOLDS

    def view(self, rows: Array) -> VisibleRows:
        """The rows with their real links."""
        parents = {link: self.snapshot.parents(link)[rows] for link in self.links}
        return VisibleRows(rows, self._times[rows], self._cutoffs[rows], parents, self._folds[rows])

    def context(self, view: VisibleRows) -> Array:
        """`[rows, features]`, starting with `own`. Only those read a cell of the row itself."""
        features = self.own + self._of_children
        parts = [self._compute(self.table, features, view.rows, self._cutoffs[view.rows], sees_itself=True)]
        if self.is_timed:
            parts.append((view.cutoffs / DAY)[None])
        for link, features in self._of_parents.items():
            parents = self._codes((link,), view)
            rows = parents.clip(0)
            cutoffs = np.where(parents < 0, ALWAYS, view.cutoffs)
            # A parent of the row's own instant shows its columns, but not its other children.
            columns = [feature for feature in features if not feature.path.down]
            aggregates = [feature for feature in features if feature.path.down]
            parts.append(self._compute(link.parent, columns, rows, cutoffs, sees_itself=parents >= 0))
            parts.append(self._compute(link.parent, aggregates, rows, cutoffs, sees_itself=False))
        return np.concatenate(parts, dtype=np.float32).T

    def peers(self, view: VisibleRows, grouping: Grouping, measures: list[Array]) -> PeerFeatures:
        """The other rows of each one's group: the earlier ones, if the table is timed."""
        if grouping not in self._groups:
            self._groups[grouping] = self._group(grouping)
        groups = self._groups[grouping]
        group_ids = groups.find(self._joint_codes(grouping, view))
        if self.is_timed:
            return earlier_peers(groups, group_ids, view.cutoffs, self._times, measures)
        return out_of_fold_peers(groups, group_ids, view.folds, self._folds, measures)

    def _features(self, table: str) -> Iterator[Feature]:
        """No path comes back to our table, or to its cells that arrive late, so none reaches the row itself."""
        forbidden = {self.table}
        if not self._sees_timed_rows:
            forbidden.update(other.name for other in self.snapshot.schema if other.is_timed)
        for link in self.snapshot.schema.links:
            if link.parent == self.table and link.columns == (ROW,):
                forbidden.add(link.child)
        for feature in candidates(self.snapshot, table, self.until):
            path = feature.path
            if (feature.statistic, feature.window) not in _AGGREGATES or path.anchor.latest:
                continue
            if path.anchor.further:
                continue  # Grandparents are reached as the parents' parents.
            reached = {link.child for link in path.down}
            reached |= {link.parent for link in (path.anchor.parent, path.up) if link}
            is_own_age = table == self.table and not reached and not feature.measure.column
            if reached.isdisjoint(forbidden) and not is_own_age:
                yield feature

    def _compute(
        self, table: str, features: list[Feature], rows: Array, cutoffs: Array, sees_itself: Array | bool
    ) -> Array:
        """`[features, rows]`."""
        pipeline = self._pipeline.with_features(features)
        return pipeline.transform_table(self._audited, table, rows, cutoffs, sees_itself).features.T

    def _groupings(self) -> Iterator[Grouping]:
        """By a parent, a grandparent, two parents, and a category."""
        schema = self.snapshot.schema
        parents = [(link,) for link in self.links]
        for parent in parents:
            yield (parent,)
        for link in self.links:
            for onward in sorted(schema[link.parent].links):
                yield ((link, onward),)
        yield from islice(combinations(parents, 2), _MOST_GROUPINGS // 2)
        for column, column_type in schema.inputs(self.table).items():
            if column_type.kind == "category":
                yield (column,)

    def _group(self, grouping: Grouping) -> Groups:
        codes = self._joint_codes(grouping, self.view(np.arange(len(self._times))))
        if not self.is_timed:
            codes = np.where(self.is_past, codes, -1)
        rows = graph_of(self.snapshot).nodes[self.table].rows
        return Groups(codes, rows[np.argsort(self._times[rows], kind="stable")])

    def _joint_codes(self, grouping: Grouping, view: VisibleRows) -> Array:
        first = self._codes(grouping[0], view)
        if len(grouping) == 1:
            return first
        second = self._codes(grouping[1], view)
        return np.where(np.minimum(first, second) < 0, -1, first << 32 | second)

    def _codes(self, key: GroupKey, view: VisibleRows) -> Array:
        """-1 for a missing category, or for an ancestor that is missing, later than the row, or the row itself."""
        if isinstance(key, str):
            cells = self.snapshot.frames[self.table][key]
            ranks = self.snapshot.memoize(
                ("ranks", self.table, key), lambda: as_text(cells).rank("dense").cast(int).fill_null(-1)
            )
            return ranks.to_numpy()[view.rows]
        ancestors = view.parents[key[0]]
        latest = np.maximum(view.times, view.cutoffs - 1).clip(max=NEVER - 1)
        for step, link in enumerate(key):
            if step:
                ancestors = at_parents(self.snapshot.parents(link), ancestors, -1, -1)
            is_visible = at_parents(self.snapshot.times(link.parent), ancestors, NEVER, NEVER) <= latest
            is_itself = (ancestors == view.rows) & (link.parent == self.table)
            ancestors = np.where(is_visible & ~is_itself, ancestors, -1)
        return ancestors.astype(np.int64)

    def _described(self, rows: Array) -> Iterator[Array]:
        """Each number that describes the rows."""
        view = self.view(rows)
        yield from self.context(view).T
        for grouping in self.groupings:
            yield from self.peers(view, grouping, []).activity


def _cutoffs(snapshot: Snapshot, table: str, until: int) -> Array:
    if snapshot.schema[table].is_timed:
        cutoffs = own_cutoffs(snapshot, table)
        # A row without a time sees no more than the first.
        return np.where(cutoffs == NEVER, cutoffs.min(initial=NEVER), cutoffs)
    return np.full(snapshot.frames[table].height, _end_of_data(snapshot) if until == NEVER else until)


def _start_of_data(snapshot: Snapshot) -> int:
    """The last instant at which no dated row is visible, or `NEVER` if no row has a time."""
    timed = [table.name for table in snapshot.schema if table.is_timed]
    return min((int(snapshot.times(name).min(initial=NEVER)) for name in timed), default=NEVER)


def _end_of_data(snapshot: Snapshot) -> int:
    """The first instant from which every dated row is visible, or `NEVER` if no row has a time."""
    ends = []
    for table in snapshot.schema:
        if table.is_timed:
            times = snapshot.times(table.name)
            if len(known := times[times != NEVER]):
                ends.append(int(known.max()) + 1)
    return max(ends, default=NEVER)
