"""The sampler's inner loops.

They work on visits. A visit is a node as seen from one cutoff: a row of three integers, its node,
its cutoff and its reach. Equal visits have equal neighbours, so a batch holds each only once.
"""

import numpy as np

from reldl.graph.kernel import Array, kernel, mix

NODE, CUTOFF, REACH = range(3)

ALONE = 0
"""The reach of a visit that shows its row but none of its links."""
LINKED = 1
"""The reach of a visit that links to rows from before its cutoff."""
OWN = 2
"""The reach of a labelled row in a one-label-per-row task, and of rows that inherit its time."""


@kernel
def children_before(node: int, limit: int, starts: Array, children: Array, times: Array) -> tuple[int, int]:
    """The range in `children` of a node's children from strictly before `limit`."""
    low, high = starts[node], starts[node + 1]
    while low < high:
        middle = (low + high) >> 1
        if times[children[middle]] < limit:
            low = middle + 1
        else:
            high = middle
    return starts[node], low


@kernel
def visible_children(
    visits: Array, own_times: Array, inherits: bool, starts: Array, children: Array, times: Array
) -> Array:
    """For each visit, the range in `children` that it may see."""
    ranges = np.zeros((len(visits), 2), np.int64)
    for i in range(len(visits)):
        node, limit, reach = visits[i, NODE], visits[i, CUTOFF], visits[i, REACH]
        if reach == OWN and inherits:
            limit = own_times[node] + 1
        if reach != ALONE:
            ranges[i, 0], ranges[i, 1] = children_before(node, limit, starts, children, times)
    return ranges


@kernel
def pick_parents(visits: Array, parents: Array, times: Array) -> tuple[Array, Array]:
    """Each visit's parent if it is visible, as segment offsets and new visits."""
    offsets, found = np.zeros(len(visits) + 1, np.int64), np.empty((len(visits), 3), np.int64)
    n = 0
    for i in range(len(visits)):
        parent = -1 if visits[i, REACH] == ALONE else parents[visits[i, NODE]]
        if parent >= 0 and times[parent] < visits[i, CUTOFF]:
            found[n, NODE], found[n, CUTOFF], found[n, REACH] = parent, visits[i, CUTOFF], LINKED
            n += 1
        offsets[i + 1] = n
    return offsets, found[:n]


@kernel
def pick_children(
    visits: Array, ranges: Array, inherits: bool, children: Array, fingerprints: Array, k: int, seed: int
) -> tuple[Array, Array]:
    """Up to `k` children of each visit: the latest, or a uniform draw if `seed` is not negative."""
    offsets = np.zeros(len(visits) + 1, np.int64)
    offsets[1:] = np.cumsum(np.minimum(ranges[:, 1] - ranges[:, 0], k))
    found = np.empty((offsets[-1], 3), np.int64)
    places = np.empty(k, np.int64)
    for i in range(len(visits)):
        first, end, n = ranges[i, 0], ranges[i, 1], offsets[i + 1] - offsets[i]
        if seed >= 0 and end - first > k:
            # The latest child's fingerprint stands for the row: it owes nothing to keys.
            state = mix(mix(np.uint64(seed), np.uint64(visits[i, CUTOFF])), fingerprints[children[end - 1]])
            _draw(places, first, end, state)
        else:
            for j in range(n):
                places[j] = end - n + j
        reach = OWN if inherits and visits[i, REACH] == OWN else LINKED
        for j in range(n):
            at = offsets[i] + j
            found[at, NODE], found[at, CUTOFF], found[at, REACH] = (
                children[places[j]],
                visits[i, CUTOFF],
                reach,
            )
        if n < end - first:
            _unlink_twins(found[offsets[i] :], places, first, end, children, fingerprints)
    return offsets, found


@kernel
def _draw(places: Array, first: int, end: int, state: np.uint64) -> None:
    """Fill `places` with distinct positions from the range, ascending, by Floyd's algorithm."""
    for j in range(len(places)):
        top = end - len(places) + j
        state = mix(state, np.uint64(j))
        place = first + np.int64(state % np.uint64(top - first + 1))
        at = np.searchsorted(places[:j], place)
        if at < j and places[at] == place:
            places[j] = top
        else:
            for later in range(j, at, -1):
                places[later] = places[later - 1]
            places[at] = place


@kernel
def _unlink_twins(found: Array, places: Array, first: int, end: int, children: Array, prints: Array) -> None:
    """Hide the links of picked rows that have an unpicked twin.

    Twins share a fingerprint, so only storage order decides which was picked. Their own columns
    are equal, but their later neighbours need not be.
    """
    start = 0
    while start < len(places):
        mark, stop = prints[children[places[start]]], start + 1
        while stop < len(places) and prints[children[places[stop]]] == mark:
            stop += 1
        low, high = places[start], places[stop - 1]
        if (
            high - low >= stop - start
            or (low > first and prints[children[low - 1]] == mark)
            or (high + 1 < end and prints[children[high + 1]] == mark)
        ):
            found[start:stop, REACH] = ALONE
        start = stop


@kernel
def distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows of an integer matrix in order of first appearance, and each row's place there."""
    size = 16
    while size < 2 * len(rows):
        size *= 2
    slots = np.full(size, -1, np.int32)
    kept, places = np.empty_like(rows), np.empty(len(rows), np.int64)
    n, width = 0, rows.shape[1]
    for i in range(len(rows)):
        state = np.uint64(0)
        for j in range(width):
            state = (state + np.uint64(rows[i, j])) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(state >> np.uint64(32)) & (size - 1)
        while slots[slot] >= 0:
            same = True
            for j in range(width):
                same &= kept[slots[slot], j] == rows[i, j]
            if same:
                break
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot] = n
            for j in range(width):
                kept[n, j] = rows[i, j]
            n += 1
        places[i] = slots[slot]
    return kept[:n], places
