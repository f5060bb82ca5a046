"""What entities and items have had to do with each other, as of any cutoff."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.ranking.features import ITEM_WIDTH, PAIR_WIDTH, item_features, pair_features
from reldl.models.ranking.metapaths import Interactions, Metapath, births, routes_between
from reldl.utils.jit import Array, mix

SLATE = slice(3, None)
"""After its visit, a seed of a ranking model holds its slate: the item nodes to score, with -1 for none."""

_UNSEEN = 0.5
"""The events that every item is credited with, so that a new one has a share."""


@dataclass(frozen=True)
class Scope:
    """What a fit settled about how entities meet items."""

    entity: str
    target: str
    routes: tuple[Metapath, ...]
    """The first is the one whose events are most like the labels. It says what is popular, or a repeat."""
    unit: int
    repeats: bool
    itself: bool
    """Whether an entity may be listed for itself, where the target is its own table."""

    @property
    def item_width(self) -> int:
        return 1 + ITEM_WIDTH * len(self.routes)

    @property
    def pair_width(self) -> int:
        return PAIR_WIDTH * len(self.routes)

    @property
    def is_personal(self) -> bool:
        return self.routes[0].to_entity is not None

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"routes": list(map(str, self.routes))}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], schema: Schema) -> Self:
        routes = {str(x): x for x in routes_between(schema, stored["entity"], stored["target"])}
        stored = stored | {"routes": tuple(routes[x] for x in stored["routes"])}
        return cls(**stored)


class InteractionHistory:
    """A scope on one revealed snapshot. Items are nodes of the target."""

    def __init__(self, snapshot: Snapshot, scope: Scope) -> None:
        self.scope, self.nodes = scope, graph_of(snapshot).nodes[scope.target]
        self.events = [
            Interactions(snapshot, x, scope.entity, scope.target, scope.unit) for x in scope.routes
        ]
        self._born = births(snapshot, scope.target)
        (self._births,) = snapshot.memoize_arrays(
            ("sorted births", scope.target), lambda: [(np.sort(self._born),)]
        )

    def catalogue(self, cutoff: int) -> Array:
        """The items that exist: the most popular in the last horizon first, then the most popular ever."""
        items = np.flatnonzero(self._born < cutoff)
        cutoffs = np.full(len(items), cutoff)
        ever = self.events[0].by_item.ends(items, cutoffs) - self.events[0].by_item.starts[items]
        return items[np.lexsort([self.contents(items, cutoffs), -ever, -self.recent(items, cutoffs)])]

    def contents(self, items: Array, cutoffs: Array) -> Array:
        """A hash of each item and of its events so far, which breaks ties without keys or storage order."""
        hashes: Array = self.nodes.fingerprints[items]
        for x in self.events:
            hashes = mix(hashes, x.prints[x.by_item.ends(items, cutoffs)] - x.prints[x.by_item.starts[items]])
        return hashes

    def recent(self, items: Array, cutoffs: Array, horizons: int = 1) -> Array:
        """How many events each item had in the last horizons."""
        ends = self.events[0].by_item.ends
        counts: Array = ends(items, cutoffs) - ends(items, cutoffs - horizons * self.scope.unit)
        return counts

    def shares(self, items: Array, cutoffs: Array) -> Array:
        """Each item's share of recent events. Those of a catalogue add up to 1."""
        times = self.events[0].sorted_times
        total = times.searchsorted(cutoffs) - times.searchsorted(cutoffs - 2 * self.scope.unit)
        unseen = _UNSEEN * self._births.searchsorted(cutoffs)
        shares: Array = (self.recent(items, cutoffs, 2) + _UNSEEN) / (total + unseen)
        return shares

    def barred(self, seeds: Array) -> tuple[Array, Array]:
        """The seeds and the items that must not be listed for them."""
        whose = items = np.zeros(0, np.int64)
        if not self.scope.repeats:
            whose, items, _ = self.events[0].before(seeds[:, NODE], seeds[:, CUTOFF])
        if self.scope.entity == self.scope.target and not self.scope.itself:
            visible = np.flatnonzero(seeds[:, NODE] < len(self.nodes))
            whose, items = np.append(whose, visible), np.append(items, seeds[visible, NODE])
        return whose, items

    def of_items(self, items: Array, cutoffs: Array) -> Array:
        """`[items, item_width]`. The first is the logarithm of the share."""
        found = [item_features(x, items, cutoffs, self.scope.unit) for x in self.events]
        return np.column_stack([np.log(self.shares(items, cutoffs)).astype(np.float32), *found])

    def of_pairs(self, seeds: Array) -> tuple[Array, Array]:
        """`[pairs, pair_width]` for the slates' items, row by row, and whether each pair has met before."""
        found = np.hstack([pair_features(x, seeds, seeds[:, SLATE], self.scope.unit) for x in self.events])
        return found, found[:, ::PAIR_WIDTH].sum(1) > 0


def pairs_in(seeds: Array) -> tuple[Array, Array]:
    """The slates' items, row by row, each with its cutoff."""
    whose, slots = np.nonzero(seeds[:, SLATE] >= 0)
    return seeds[:, SLATE][whose, slots], seeds[whose, CUTOFF]
