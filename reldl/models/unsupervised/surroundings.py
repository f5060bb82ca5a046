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
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.graph.build import graph_of
from reldl.features.graph.sampler import seed_visits
from reldl.models.unsupervised.order import order_of
from reldl.models.unsupervised.peers import FOLDS, Groups, PeerFeatures, earlier_peers, out_of_fold_peers
from reldl.task.audit.point_in_time import ROW
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.past import exists_from
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, DAY, NEVER

Part = tuple[Link, ...] | str
"""Rows agree in the ancestor that some links lead to, or in a category."""
Grouping = tuple[Part, ...]

_SUMMARIES = {
    *((x, "ever") for x in ("value", "age", "count", "mean")),
    ("age", "at last time"),
    ("mean", "of last 4 rows"),
}
_MOST_BELOW, _MOST_ABOVE, _MOST_GROUPINGS = 256, 96, 16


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

    `shown` is what may be read of `source`. Statistics are fitted on the rows before `until`.
    """

    def __init__(self, source: Snapshot, shown: Snapshot, table: str, until: int, seed: int) -> None:
        self.snapshot, self.table, self.seed = shown, table, seed
        self.is_timed, self.until = source.schema[table].is_timed, until
        self.links = [x for x in sorted(shown.schema[table].links) if shown.frames[x.parent].height]
        self._times = np.maximum(source.times(table), shown.times(table))
        self._cutoffs = _cutoffs(source, table, until)
        own = list(self._features(table))
        self.own = [x for x in own if not x.path.down and not x.path.anchor.parent]
        self._below = [x for x in own if x.path.down and not x.path.anchor.parent][:_MOST_BELOW]
        self._above = {x: list(islice(self._features(x.parent), _MOST_ABOVE)) for x in self.links}
        self.groupings = list(islice(self._groupings(), _MOST_GROUPINGS))
        self._groups: dict[Grouping, Groups] = {}
        self._folds = np.zeros(len(self._times), np.int64)
        self.is_past = (exists_from(source, table) < until) | (until == NEVER)

        order, self.first_twins = order_of(source, shown, table, self._described, until == NEVER)
        past = self.is_past[order]
        self.seen = np.random.default_rng(seed).permutation(order[past])
        """The rows to learn from, shuffled alike whatever their keys and order."""
        self._folds[np.concatenate([self.seen, order[~past]])] = np.arange(len(order)) % FOLDS

    def view(self, rows: Array) -> VisibleRows:
        parents = {link: self.snapshot.parents(link)[rows] for link in self.links}
        return VisibleRows(rows, self._times[rows], self._cutoffs[rows], parents, self._folds[rows])

    def context(self, view: VisibleRows) -> Array:
        """`[rows, features]`, starting with `own`. Only those read a cell of the row itself."""
        parts = [
            self._summarised(self.table, self.own + self._below, view.rows, self._cutoffs[view.rows], True),
            (view.cutoffs / DAY)[None][: self.is_timed],
        ]
        for link, features in self._above.items():
            parents = self._codes((link,), view)
            cutoffs, rows = np.where(parents < 0, ALWAYS, view.cutoffs), parents.clip(0)
            # A parent of the row's own instant shows its columns, but not its other children.
            columns, summaries = ([x for x in features if bool(x.path.down) == y] for y in (False, True))
            parts.append(self._summarised(link.parent, columns, rows, cutoffs, parents >= 0))
            parts.append(self._summarised(link.parent, summaries, rows, cutoffs, False))
        return np.concatenate(parts, dtype=np.float32).T

    def peers(self, view: VisibleRows, grouping: Grouping, measures: list[Array]) -> PeerFeatures:
        """The other rows of each one's group: the earlier ones, if the table is timed."""
        if grouping not in self._groups:
            codes = self._joint_codes(grouping, self.view(np.arange(len(self._times))))
            codes = codes if self.is_timed else np.where(self.is_past, codes, -1)
            nodes = graph_of(self.snapshot).nodes[self.table].rows
            self._groups[grouping] = Groups(codes, nodes[np.argsort(self._times[nodes], kind="stable")])
        groups = self._groups[grouping]
        asked = groups.find(self._joint_codes(grouping, view))
        if self.is_timed:
            return earlier_peers(groups, asked, view.cutoffs, self._times, measures)
        return out_of_fold_peers(groups, asked, view.folds, self._folds, measures)

    def _features(self, entity: str) -> Iterator[Feature]:
        """No path comes back to the table, or to its cells that arrive late, so none reaches the row itself."""
        late = {x.child for x in self.snapshot.schema.links if (x.parent, x.columns) == (self.table, (ROW,))}
        for feature in candidates(self.snapshot, entity, self.until):
            path = feature.path
            reached = {x.child for x in path.down} | {x.parent for x in (path.anchor.parent, path.up) if x}
            if (
                (feature.statistic, feature.window) in _SUMMARIES
                and not path.anchor.latest
                and reached.isdisjoint({self.table, *late})
                and (reached or feature.measure.column or entity != self.table)
            ):
                yield feature

    def _summarised(
        self, entity: str, features: list[Feature], rows: Array, cutoffs: Array, own: Array | bool
    ) -> Array:
        out = np.empty((len(features), len(rows)), np.float32)
        seeds = seed_visits(graph_of(self.snapshot).nodes[entity], rows, cutoffs, own)
        Aggregator(self.snapshot).fill(out, dict(enumerate(features)), seeds, DAY)
        return out

    def _groupings(self) -> Iterator[Grouping]:
        schema, parents = self.snapshot.schema, [(x,) for x in self.links]
        yield from ((x,) for x in parents)
        yield from (((x, y),) for x in self.links for y in sorted(schema[x.parent].links))
        yield from islice(combinations(parents, 2), _MOST_GROUPINGS // 2)
        yield from ((x,) for x, y in schema.inputs(self.table).items() if y.kind == "category")

    def _joint_codes(self, grouping: Grouping, view: VisibleRows) -> Array:
        first, *rest = (self._codes(part, view) for part in grouping)
        return np.where(np.minimum(first, rest[0]) < 0, -1, first << 32 | rest[0]) if rest else first

    def _codes(self, part: Part, view: VisibleRows) -> Array:
        """-1 for a missing category, or for an ancestor that is missing, later than the row, or the row itself."""
        if isinstance(part, str):
            cells = self.snapshot.frames[self.table][part]
            ranks = self.snapshot.memoize(
                ("ranks", self.table, part), lambda: as_text(cells).rank("dense").cast(int).fill_null(-1)
            )
            return ranks.to_numpy()[view.rows]
        found, latest = view.parents[part[0]], np.maximum(view.times, view.cutoffs - 1).clip(max=NEVER - 1)
        for step, link in enumerate(part):
            found = at_parents(self.snapshot.parents(link), found, -1, -1) if step else found
            visible = at_parents(self.snapshot.times(link.parent), found, NEVER, NEVER) <= latest
            found = np.where(visible & ((found != view.rows) | (link.parent != self.table)), found, -1)
        return found.astype(np.int64)

    def _described(self, rows: Array) -> Iterator[Array]:
        view = self.view(rows)
        yield from self.context(view).T
        yield from (x for grouping in self.groupings for x in self.peers(view, grouping, []).activity)


def _cutoffs(snapshot: Snapshot, table: str, until: int) -> Array:
    if snapshot.schema[table].is_timed:
        cutoffs = own_cutoffs(snapshot, table)
        # A row without a time sees no more than the first.
        return np.where(cutoffs == NEVER, cutoffs.min(initial=NEVER), cutoffs)
    times = (snapshot.times(x.name) for x in snapshot.schema if x.is_timed)
    last = [int(x[x != NEVER].max()) + 1 for x in times if (x != NEVER).any()]
    return np.full(snapshot.frames[table].height, max(last) if last and until == NEVER else until)
