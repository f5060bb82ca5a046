"""The sampler's inner loops. Code outside kernels names a visit's columns through `visits.Visits`.

They work on visits. A visit is a node as seen from one cutoff: a row of three integers, its node,
its cutoff and its reach. Equal visits have equal neighbours, so a batch holds each only once.
While sampling, a visit is packed into one integer, its code, with its cutoff as an index into the batch's.
"""

import numpy as np

from reldl.utils.jit import Array, kernel, mix

NODE, CUTOFF, REACH = range(3)

ALONE = 0
"""The reach of a visit that shows its row but none of its links."""
LINKED = 1
"""The reach of a visit that links to rows from before its cutoff."""
OWN = 2
"""The reach of a labelled row in a one-label-per-row task, and of rows that inherit its time."""

_NODE_SHIFT = 2
_CUTOFF_SHIFT = 34
_REACH_BITS = 2**_NODE_SHIFT - 1
_NODE_BITS = 2**_CUTOFF_SHIFT - 2**_NODE_SHIFT


def packed(visits: Array) -> tuple[Array, Array]:
    """The visits' codes, and their distinct cutoffs."""
    cutoffs, cutoff_ids = distinct(visits[:, CUTOFF].copy())
    return cutoff_ids << _CUTOFF_SHIFT | visits[:, NODE] << _NODE_SHIFT | visits[:, REACH], cutoffs


@kernel
def unpacked(codes: Array, cutoffs: Array) -> Array:
    visits = np.empty((len(codes), 3), np.int64)
    for i, code in enumerate(codes):
        visits[i, NODE] = (code & _NODE_BITS) >> _NODE_SHIFT
        visits[i, REACH] = code & _REACH_BITS
        visits[i, CUTOFF] = cutoffs[code >> _CUTOFF_SHIFT]
    return visits


@kernel
def _step(code: int, node: int, reach: int) -> int:
    """The code of another node at the same cutoff."""
    return code >> _CUTOFF_SHIFT << _CUTOFF_SHIFT | np.int64(node) << _NODE_SHIFT | reach  # type: ignore[return-value]


@kernel
def visible_children(
    visits: Array, own_times: Array, inherits: bool, starts: Array, children: Array, times: Array
) -> Array:
    """For each visit, the range in `children` that it may see."""
    ranges = np.zeros((len(visits), 2), np.int64)
    for i in range(len(visits)):
        node = visits[i, NODE]
        limit = visits[i, CUTOFF]
        reach = visits[i, REACH]
        if reach == OWN and inherits:
            limit = own_times[node] + 1
        if reach != ALONE:
            low = starts[node]
            high = starts[node + 1]
            # Most rows that are reached lie in the past with all their children.
            if low < high and times[children[high - 1]] < limit:
                low = high
            while low < high:
                middle = (low + high) >> 1
                if times[children[middle]] < limit:
                    low = middle + 1
                else:
                    high = middle
            ranges[i, 0] = starts[node]
            ranges[i, 1] = low
    return ranges


@kernel
def pick_parents(visits: Array, codes: Array, parents: Array, times: Array) -> tuple[Array, Array]:
    """Each visit's parent if it is visible, as segment offsets and codes."""
    offsets = np.zeros(len(visits) + 1, np.int64)
    picked = np.empty(len(visits), np.int64)
    n = 0
    for i in range(len(visits)):
        parent = -1 if visits[i, REACH] == ALONE else parents[visits[i, NODE]]
        if parent >= 0 and times[parent] < visits[i, CUTOFF]:
            picked[n] = _step(codes[i], parent, LINKED)
            n += 1
        offsets[i + 1] = n
    return offsets, picked[:n]


@kernel
def pick_children(
    visits: Array,
    codes: Array,
    ranges: Array,
    inherits: bool,
    children: Array,
    fingerprints: Array,
    k: int,
    seed: int,
) -> tuple[Array, Array]:
    """Up to `k` children of each visit: the latest, or a uniform draw if `seed` is not negative."""
    offsets = np.zeros(len(visits) + 1, np.int64)
    most = 0
    for i in range(len(visits)):
        most = max(most, ranges[i, 1] - ranges[i, 0])
        offsets[i + 1] = offsets[i] + min(ranges[i, 1] - ranges[i, 0], k)
    picked = np.empty(offsets[-1], np.int64)
    positions = np.empty(min(k, most) + 1, np.int64)
    marks = np.zeros(most // 8 + 1 if seed >= 0 else 0, np.uint64)
    for i in range(len(visits)):
        first = ranges[i, 0]
        end = ranges[i, 1]
        at = offsets[i]
        code = _step(codes[i], 0, OWN if inherits and visits[i, REACH] == OWN else LINKED)
        if end - first <= k:
            for j in range(end - first):
                picked[at + j] = code | np.int64(children[first + j]) << _NODE_SHIFT
            continue
        if seed >= 0:
            # The latest child's fingerprint stands for the row: it owes nothing to keys.
            state = mix(mix(np.uint64(seed), np.uint64(visits[i, CUTOFF])), fingerprints[children[end - 1]])
            _draw(positions, marks, first, end, state)
        else:
            for j in range(k):
                positions[j] = end - k + j
        for j in range(k):
            picked[at + j] = code | np.int64(children[positions[j]]) << _NODE_SHIFT
        _unlink_duplicates(picked[at:], positions[:k], first, end, children, fingerprints)
    return offsets, picked


@kernel
def _draw(positions: Array, marks: Array, first: int, end: int, state: np.uint64) -> None:
    """Fill all but the last of `positions` with distinct positions from the range, ascending, by Floyd's algorithm.

    `marks` has a zero byte for each position, and is left so.
    """
    taken = marks.view(np.uint8)
    count = 0
    for top in range(end - first - len(positions) + 1, end - first):
        position = np.int64(
            (mix(state, np.uint64(top)) >> np.uint64(32)) * np.uint64(top + 1) >> np.uint64(32)
        )
        taken[top if taken[position] else position] = 1
    for word in range((end - first + 7) // 8):
        if marks[word]:
            for at in range(8 * word, 8 * word + 8):
                positions[count] = first + at
                count += taken[at]
            marks[word] = 0


@kernel
def _unlink_duplicates(
    picked: Array, positions: Array, first: int, end: int, children: Array, fingerprints: Array
) -> None:
    """Hide the links of picked rows that have an unpicked duplicate.

    Duplicates share a fingerprint, so only storage order decides which was picked. Their own columns
    are equal, but their later neighbours need not be.
    """
    start = 0
    while start < len(positions):
        mark = fingerprints[children[positions[start]]]
        stop = start + 1
        while stop < len(positions) and fingerprints[children[positions[stop]]] == mark:
            stop += 1
        low = positions[start]
        high = positions[stop - 1]
        if (
            high - low >= stop - start
            or (low > first and fingerprints[children[low - 1]] == mark)
            or (high + 1 < end and fingerprints[children[high + 1]] == mark)
        ):
            picked[start:stop] &= ~_REACH_BITS
        start = stop


@kernel
def distinct(codes: Array) -> tuple[Array, Array]:
    """The distinct 64-bit integers in order of first appearance, and each one's index there."""
    kept = np.empty(len(codes), np.int64)
    positions = np.empty(len(codes), np.int64)
    bits = 4
    n = 0
    while 1 << bits < 3 * len(codes):
        bits += 1
    slots = np.zeros(1 << bits, np.uint32)
    shift = np.uint64(64 - bits)
    last = np.uint64(len(slots) - 1)
    for i, code in enumerate(codes):
        slot = np.uint64(code) * np.uint64(0x9E3779B97F4A7C15) >> shift
        while slots[slot] and kept[slots[slot] - np.uint64(1)] != code:
            slot = (slot + np.uint64(1)) & last
        if not slots[slot]:
            kept[n] = code
            n += 1
            slots[slot] = n
        positions[i] = slots[slot] - 1
    return kept[:n], positions
