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

# How many candidates come from each source: the seed's own past, the most popular, and a network's retrieval.
OWN = 96
POPULAR = 32
RETRIEVED = 32
# Training adds a sample of the items in the label, and one of those outside it.
_OTHER_HITS = 24
_NEGATIVES = 40

_SEEDS_IN_BLOCK = 512
_MOST_CELLS = 2**22


@dataclass(frozen=True)
class CandidateBlock:
    """Some seeds of one cutoff, for which to choose candidates.

    Here an item goes by its position in the catalogue, which also breaks ties. -1 stands for no item.
    """

    history: InteractionHistory
    seeds: Array
    catalogue: Array
    """The nodes of the items that exist, the most popular first."""
    position_of: Array
    """By node, with -1 for an item that does not exist."""

    def nodes(self, positions: Array) -> Array:
        return np.where(positions >= 0, self.catalogue[positions], -1)

    def marks(self, owners: Array, positions: Array, values: Array | int = 1) -> csr_array:
        """Sparse `[seeds, catalogue]` sums of the values."""
        kept = positions >= 0
        owners = np.broadcast_to(owners, positions.shape)
        values = np.broadcast_to(values, positions.shape)
        shape = len(self.seeds), len(self.catalogue)
        return csr_array((values[kept], (owners[kept], positions[kept])), shape)

    def barred(self) -> csr_array:
        owners, items = self.history.barred(self.seeds)
        return self.marks(owners, self.position_of[items])

    def taken(self, chosen: Array) -> csr_array:
        """What is barred, and what each seed has `chosen` already."""
        return self.barred() + self.marks(np.arange(len(chosen))[:, None], chosen)

    def frequent(self, count: int) -> Array:
        """Each seed's most frequent items along the first metapath."""
        owners, items, _ = self.history.events[0].before(self.seeds[:, NODE], self.seeds[:, CUTOFF])
        counts = self.marks(owners, self.position_of[items])
        return _largest(_without(counts, self.barred()), count)

    def own(self, count: int) -> Array:
        """The items that each seed has met most, and most lately, along any metapath."""
        strengths = []
        for events in self.history.events:
            owners, items, times = events.before(self.seeds[:, NODE], self.seeds[:, CUTOFF])
            ages = (float(self.seeds[0, CUTOFF]) - times) / self.history.spec.unit
            # Whole numbers add up to the same in any order.
            weights = 1 + (4096 / (2 + ages)).astype(int)
            strengths.append(self.marks(owners, self.position_of[items], weights))
        total = sum(strengths[1:], strengths[0])
        return _largest(_without(total, self.barred()), count)

    def with_popular(self, chosen: Array, count: int) -> Array:
        """`chosen`, and then the most popular of the other items."""
        taken = self.taken(chosen)
        most_taken = np.diff(taken.indptr).max()
        taken = taken[:, : count + most_taken]
        popularity = -torch.arange(taken.shape[1], dtype=torch.float64)
        popular = best_untaken(lambda rows: popularity.repeat(rows.stop - rows.start, 1), taken, count)
        return np.hstack([chosen, popular])


def blocks(history: InteractionHistory, seeds: Array) -> Iterator[tuple[Array, CandidateBlock]]:
    """Blocks of seeds with their indices, cutoff by cutoff. There are none where no item exists yet."""
    order = np.argsort(seeds[:, CUTOFF], kind="stable")
    cutoffs, starts = np.unique(seeds[order, CUTOFF], return_index=True)
    for cutoff, group in zip(cutoffs, np.split(order, starts[1:]), strict=False):
        catalogue = history.catalogue(cutoff)
        if not len(catalogue):
            continue
        position_of = np.full(len(history.nodes), -1)
        position_of[catalogue] = np.arange(len(catalogue))
        for start in range(0, len(group), _SEEDS_IN_BLOCK):
            indices = group[start : start + _SEEDS_IN_BLOCK]
            yield indices, CandidateBlock(history, seeds[indices], catalogue, position_of)


def best_untaken(scores_of: Callable[[slice], Tensor], taken: csr_array, count: int) -> Array:
    """Each row's best columns that are not taken. Only a few rows' scores are in memory at once."""
    height, width = taken.shape
    best = np.full((height, count), -1)
    available = min(count, width)
    step = max(_MOST_CELLS // width, 1)
    for start in range(0, height, step):
        rows = slice(start, min(start + step, height))
        scores = scores_of(rows)
        scores[taken[rows].nonzero()] = -torch.inf
        values, columns = scores.topk(available)
        best[rows, :available] = columns.where(values > -torch.inf, -1).cpu().numpy()
    return best


def labelled_candidates(
    history: InteractionHistory, seeds: Array, hits: csr_array, seed: int
) -> tuple[Array, Array]:
    """Candidates to learn from, and their labels in the form that `Relevance` takes.

    `hits` is `[seeds, nodes]`, and marks the items in each label. A seed's candidates are its own items and the
    popular ones, then a sample of its other hits, and then one of its other misses. The samples weigh as much
    as all that they stand for, so that scores are probabilities.
    """
    random = np.random.default_rng(seed)
    shape = len(seeds), OWN + POPULAR + _OTHER_HITS + _NEGATIVES
    candidates = np.full(shape, -1)
    labels = np.zeros(shape, np.float32)
    for indices, block in blocks(history, seeds):
        everyone = np.arange(len(indices))[:, None]
        hit_owners, hit_items = hits[indices].nonzero()
        random_keys = 1 + random.random(len(hit_items))
        wanted = block.marks(hit_owners, block.position_of[hit_items], random_keys)

        usual = block.with_popular(block.own(OWN), POPULAR)
        usual_labels = np.where(among(everyone, block.nodes(usual), hit_owners, hit_items), 1, -1)
        taken = block.taken(usual)

        other_hits = _without(wanted, taken)
        hit_weights = (np.diff(other_hits.indptr)[:, None] / _OTHER_HITS).clip(1)
        hit_labels = hit_weights.repeat(_OTHER_HITS, 1)

        probabilities = _negative_sampling_probabilities(block)
        drawn = random.choice(len(probabilities), (len(indices), _NEGATIVES), p=probabilities)
        misses = _largest(_without(block.marks(everyone, drawn), taken + wanted), _NEGATIVES)
        miss_labels = -1 / (1 - (1 - probabilities[misses]) ** _NEGATIVES)

        positions = np.hstack([usual, _largest(other_hits, _OTHER_HITS), misses])
        candidates[indices] = block.nodes(positions)
        labels[indices] = np.hstack([usual_labels, hit_labels, miss_labels]) * (positions >= 0)
    return candidates, labels


def among(owners: Array, items: Array, known_owners: Array, known_items: Array) -> Array:
    """Whether each pair of a seed and an item is one of the known pairs. The item -1 never is."""
    return np.isin(pair_codes(owners, items), pair_codes(known_owners, known_items))


def pair_codes(owners: Array, items: Array) -> Array:
    """One number for each pair of a seed and an item."""
    codes: Array = owners.astype(np.int64) * 2**32 + items
    return codes


def _negative_sampling_probabilities(block: CandidateBlock) -> Array:
    """By popularity to the power 3/4, as in word2vec."""
    cutoffs = np.full(len(block.catalogue), block.seeds[0, CUTOFF])
    weights = block.history.shares(block.catalogue, cutoffs) ** 0.75
    probabilities: Array = weights / weights.sum()
    return probabilities


def _without(marks: csr_array, others: csr_array) -> csr_array:
    return marks - marks.multiply(others > 0)


def _largest(marks: csr_array, count: int) -> Array:
    """The columns of each row's largest marks, with -1 where it has too few."""
    marks.sort_indices()
    rows = np.repeat(np.arange(marks.shape[0]), np.diff(marks.indptr))
    columns = marks.indices[np.lexsort([-marks.data, rows])]
    ranks = np.arange(len(rows)) - marks.indptr[rows]
    kept = ranks < count
    largest = np.full((marks.shape[0], count), -1)
    largest[rows[kept], ranks[kept]] = columns[kept]
    return largest
