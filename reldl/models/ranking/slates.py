"""Which items are scored for a seed. They come only from those that exist at its cutoff."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.ranking.history import InteractionHistory
from reldl.utils.jit import Array

OWN, POPULAR, RETRIEVED = 96, 32, 32
_OTHER_HITS, _NEGATIVES = 24, 40
_BLOCK = 512
_MOST_CELLS = 2**22


@dataclass(frozen=True)
class CandidateBlock:
    """Some seeds of one cutoff. Here an item goes by its place in the catalogue, which also breaks ties."""

    history: InteractionHistory
    seeds: Array
    catalogue: Array
    place_of: Array
    """By node; -1 if it does not exist."""

    def nodes(self, places: Array) -> Array:
        return np.where(places >= 0, self.catalogue[places], -1)

    def marks(self, whose: Array, places: Array, values: Array | int = 1) -> csr_array:
        """Sparse `[seeds, catalogue]` sums of the values."""
        kept, values = places >= 0, np.broadcast_to(values, places.shape)
        whose = np.broadcast_to(whose, places.shape)
        return csr_array((values[kept], (whose[kept], places[kept])), (len(self.seeds), len(self.catalogue)))

    def barred(self) -> csr_array:
        whose, items = self.history.barred(self.seeds)
        return self.marks(whose, self.place_of[items])

    def taken(self, chosen: Array) -> csr_array:
        """What is barred, and what each seed has `chosen` already."""
        return self.barred() + self.marks(np.arange(len(chosen))[:, None], chosen)

    def frequent(self, count: int) -> Array:
        """Each seed's most frequent items along the first route."""
        whose, items, _ = self.history.events[0].before(self.seeds[:, NODE], self.seeds[:, CUTOFF])
        return _top(_without(self.marks(whose, self.place_of[items]), self.barred()), count)

    def own(self, count: int) -> Array:
        """The items that each seed has met most, and most lately, along any route."""
        strengths = []
        for events in self.history.events:
            whose, items, times = events.before(self.seeds[:, NODE], self.seeds[:, CUTOFF])
            ages = (float(self.seeds[0, CUTOFF]) - times) / self.history.scope.unit
            # Whole numbers add up to the same in any order.
            strengths.append(self.marks(whose, self.place_of[items], 1 + (4096 / (2 + ages)).astype(int)))
        return _top(_without(sum(strengths[1:], strengths[0]), self.barred()), count)

    def with_popular(self, chosen: Array, count: int) -> Array:
        """`chosen`, and then the most popular of the other items."""
        taken = self.taken(chosen)
        taken = taken[:, : count + np.diff(taken.indptr).max()]
        order = -torch.arange(taken.shape[1], dtype=torch.float64)
        return np.hstack([chosen, best(lambda rows: order.repeat(rows.stop - rows.start, 1), taken, count)])


def blocks(history: InteractionHistory, seeds: Array) -> Iterator[tuple[Array, CandidateBlock]]:
    """The seeds' positions, a block at a time and cutoff by cutoff; none where no item exists yet."""
    order = np.argsort(seeds[:, CUTOFF], kind="stable")
    cutoffs, starts = np.unique(seeds[order, CUTOFF], return_index=True)
    for cutoff, group in zip(cutoffs, np.split(order, starts[1:]), strict=False):
        catalogue, place_of = history.catalogue(cutoff), np.full(len(history.nodes), -1)
        place_of[catalogue] = np.arange(len(catalogue))
        for part in np.split(group, range(_BLOCK, len(group), _BLOCK)) if len(catalogue) else ():
            yield part, CandidateBlock(history, seeds[part], catalogue, place_of)


def best(scores: Callable[[slice], Tensor], taken: csr_array, count: int) -> Array:
    """Each row's best columns that are not taken. Only a few rows' scores are in memory at once."""
    (height, width), found = taken.shape, np.full((taken.shape[0], count), -1)
    step = max(_MOST_CELLS // width, 1)
    for rows in (slice(i, min(i + step, height)) for i in range(0, height, step)):
        some = scores(rows)
        some[taken[rows].nonzero()] = -torch.inf
        values, places = some.topk(min(count, width))
        found[rows, : min(count, width)] = places.where(values > -torch.inf, -1).cpu().numpy()
    return found


def labelled_slates(
    history: InteractionHistory, seeds: Array, hits: csr_array, seed: int
) -> tuple[Array, Array]:
    """Slates to learn from, and their labels in the form that `Relevance` takes. `hits` is `[seeds, nodes]`.

    A slate holds the seed's own items and the popular ones, and then a sample of its other hits and one
    of its other misses. These weigh as much as all that they stand for, so scores are probabilities.
    """
    random, width = np.random.default_rng(seed), OWN + POPULAR + _OTHER_HITS + _NEGATIVES
    slates, labels = np.full((len(seeds), width), -1), np.zeros((len(seeds), width), np.float32)
    for part, block in blocks(history, seeds):
        (whose, items), everyone = hits[part].nonzero(), np.arange(len(part))[:, None]
        wanted = block.marks(whose, block.place_of[items], 1 + random.random(len(items)))
        listed = block.with_popular(block.own(OWN), POPULAR)
        taken = block.taken(listed)
        others = _without(wanted, taken)
        chances = (
            history.shares(block.catalogue, np.full(len(block.catalogue), block.seeds[0, CUTOFF])) ** 0.75
        )
        chances /= chances.sum()
        drawn = random.choice(len(chances), (len(part), _NEGATIVES), p=chances)
        misses = _top(_without(block.marks(everyone, drawn), taken + wanted), _NEGATIVES)
        places = np.hstack([listed, _top(others, _OTHER_HITS), misses])
        weights = [
            np.where(among(everyone, block.nodes(listed), whose, items), 1, -1),
            (np.diff(others.indptr)[:, None] / _OTHER_HITS).clip(1).repeat(_OTHER_HITS, 1),
            -1 / (1 - (1 - chances[misses]) ** _NEGATIVES),
        ]
        slates[part], labels[part] = block.nodes(places), np.hstack(weights) * (places >= 0)
    return slates, labels


def among(whose: Array, items: Array, known_whose: Array, known_items: Array) -> Array:
    """Whether each pair of a seed and an item is one of the known pairs. The item -1 never is."""
    return np.isin(pair_codes(whose, items), pair_codes(known_whose, known_items))


def pair_codes(whose: Array, items: Array) -> Array:
    codes: Array = whose.astype(np.int64) * 2**32 + items
    return codes


def _without(marks: csr_array, others: csr_array) -> csr_array:
    return marks - marks.multiply(others > 0)


def _top(marks: csr_array, count: int) -> Array:
    """The columns of each row's largest marks, with -1 where it has too few."""
    marks.sort_indices()
    rows = np.repeat(np.arange(marks.shape[0]), np.diff(marks.indptr))
    ranks, found = np.arange(len(rows)) - marks.indptr[rows], np.full((marks.shape[0], count), -1)
    kept = ranks < count
    found[rows[kept], ranks[kept]] = marks.indices[np.lexsort([-marks.data, rows])][kept]
    return found
