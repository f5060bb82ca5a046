"""What entities and items have had to do with each other, as of any cutoff."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.ranking.features import ITEM_WIDTH, PAIR_WIDTH, item_features, pair_features
from reldl.models.ranking.metapaths import Interactions, Metapath, births, metapaths_between
from reldl.utils.jit import Array, mix

VISIT = slice(0, 3)
"""The columns of a seed that say which entity is scored, and when."""
CANDIDATES = slice(3, None)
"""The further columns of a ranking's seed: the item nodes to score, with -1 for none."""

_PRIOR_EVENTS = 0.5
"""The events that every item is credited with, so that a new one has a share."""


@dataclass(frozen=True)
class RankingSpec:
    """What a fit settled about how entities meet items."""

    entity: str
    target: str
    """The table of the items."""
    metapaths: tuple[Metapath, ...]
    """The first is the one whose events are most like the labels. It says what is popular, or a repeat."""
    unit: int
    """The length of a horizon."""
    repeats: bool
    """Whether an item that an entity has met before may be listed for it."""
    lists_itself: bool
    """Whether an entity may be listed for itself, where the target is its own table."""

    @property
    def item_width(self) -> int:
        return 1 + ITEM_WIDTH * len(self.metapaths)

    @property
    def pair_width(self) -> int:
        return PAIR_WIDTH * len(self.metapaths)

    @property
    def is_personal(self) -> bool:
        """Whether any rows tie entities to items. If not, only an item's popularity is known."""
        return self.metapaths[0].to_entity is not None

    @property
    def tables(self) -> set[str]:
        return {table for metapath in self.metapaths for table in metapath.tables}

    def to_dict(self) -> dict[str, Any]:
        return {
            "entity": self.entity,
            "target": self.target,
            "routes": [str(metapath) for metapath in self.metapaths],
            "unit": self.unit,
            "repeats": self.repeats,
            "itself": self.lists_itself,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], schema: Schema) -> Self:
        possible = metapaths_between(schema, stored["entity"], stored["target"])
        by_name = {str(metapath): metapath for metapath in possible}
        return cls(
            entity=stored["entity"],
            target=stored["target"],
            metapaths=tuple(by_name[name] for name in stored["routes"]),
            unit=stored["unit"],
            repeats=stored["repeats"],
            lists_itself=stored["itself"],
        )


class InteractionHistory:
    """The events along a ranking's metapaths in one point-in-time snapshot. Items are nodes of the target.

    Every method takes cutoffs and reads only the events before them.
    """

    def __init__(self, snapshot: Snapshot, spec: RankingSpec) -> None:
        self.spec = spec
        self.nodes = graph_of(snapshot).nodes[spec.target]
        self.events = [
            Interactions(snapshot, metapath, spec.entity, spec.target, spec.unit)
            for metapath in spec.metapaths
        ]
        self._births = births(snapshot, spec.target)
        (self._sorted_births,) = snapshot.memoize_arrays(
            ("sorted births", spec.target), lambda: [(np.sort(self._births),)]
        )

    def catalogue(self, cutoff: int) -> Array:
        """The items that exist: the most popular in the last horizon first, then the most popular ever."""
        items = np.flatnonzero(self._births < cutoff)
        cutoffs = np.full(len(items), cutoff)
        by_item = self.events[0].by_item
        ever = by_item.ends(items, cutoffs) - by_item.starts[items]
        return items[np.lexsort([self._tie_breakers(items, cutoffs), -ever, -self.recent(items, cutoffs)])]

    def recent(self, items: Array, cutoffs: Array, horizons: int = 1) -> Array:
        """How many events each item had in the last horizons."""
        by_item = self.events[0].by_item
        starts = cutoffs - horizons * self.spec.unit
        counts: Array = by_item.ends(items, cutoffs) - by_item.ends(items, starts)
        return counts

    def shares(self, items: Array, cutoffs: Array) -> Array:
        """Each item's share of recent events. Those of a catalogue add up to 1."""
        times = self.events[0].sorted_times
        total = times.searchsorted(cutoffs) - times.searchsorted(cutoffs - 2 * self.spec.unit)
        total_prior = _PRIOR_EVENTS * self._sorted_births.searchsorted(cutoffs)
        shares: Array = (self.recent(items, cutoffs, horizons=2) + _PRIOR_EVENTS) / (total + total_prior)
        return shares

    def barred(self, seeds: Array) -> tuple[Array, Array]:
        """The pairs that must not be listed: the index of a seed, and an item."""
        owners = np.zeros(0, np.int64)
        items = np.zeros(0, np.int64)
        if not self.spec.repeats:
            owners, items, _ = self.events[0].before(seeds[:, NODE], seeds[:, CUTOFF])
        if self.spec.entity == self.spec.target and not self.spec.lists_itself:
            visible = np.flatnonzero(seeds[:, NODE] < len(self.nodes))
            owners = np.append(owners, visible)
            items = np.append(items, seeds[visible, NODE])
        return owners, items

    def of_items(self, items: Array, cutoffs: Array) -> Array:
        """`[items, item_width]` features. The first is the logarithm of the share."""
        log_shares = np.log(self.shares(items, cutoffs)).astype(np.float32)
        by_metapath = [item_features(events, items, cutoffs, self.spec.unit) for events in self.events]
        return np.column_stack([log_shares, *by_metapath])

    def of_pairs(self, seeds: Array) -> tuple[Array, Array]:
        """`[pairs, pair_width]` features of the candidates, seed by seed, and whether each pair has met."""
        candidates = seeds[:, CANDIDATES]
        features = np.hstack(
            [pair_features(events, seeds, candidates, self.spec.unit) for events in self.events]
        )
        have_met = features[:, ::PAIR_WIDTH].sum(1) > 0
        return features, have_met

    def of_pairs_and_items(self, seeds: Array) -> tuple[Array, Array]:
        """`of_pairs`, with the features of each pair's item: all that an estimator without a graph reads."""
        features, have_met = self.of_pairs(seeds)
        return np.hstack([features, self.of_items(*candidates_in(seeds))]), have_met

    def _tie_breakers(self, items: Array, cutoffs: Array) -> Array:
        """A hash of each item and of its events so far, which owes nothing to keys or storage order."""
        hashes: Array = self.nodes.fingerprints[items]
        for events in self.events:
            starts = events.by_item.starts[items]
            ends = events.by_item.ends(items, cutoffs)
            hashes = mix(hashes, events.prints[ends] - events.prints[starts])
        return hashes


def candidates_in(seeds: Array) -> tuple[Array, Array]:
    """The candidate items, seed by seed, each with its cutoff."""
    candidates = seeds[:, CANDIDATES]
    owners, slots = np.nonzero(candidates >= 0)
    return candidates[owners, slots], seeds[owners, CUTOFF]
