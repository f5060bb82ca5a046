"""Cutting a timed table into blocks of time, each of which is filled by what was learnt before it."""

from typing import NamedTuple

import numpy as np

from reldl.models.unsupervised.learning import FEWEST_ROWS
from reldl.utils.jit import Array
from reldl.utils.times import NEVER

_GROWTH = 1.5
"""Learning starts again when the table has grown so many times."""
_KNOWN_GROWTH = 3
"""It does so sooner for a column whose known cells have, as when the column was added late."""


class Block(NamedTuple):
    """The rows from `start` to `stop`, and the instant before which cells are learnt from."""

    start: int
    stop: int
    until: int


def blocks(row_times: Array, known_times: Array, until: int) -> list[Block]:
    """The blocks for a column whose cells became known at `known_times`, with a last one for rows from `until` on.

    Both arrays are sorted. Each boundary depends only on the rows before it, so later rows move none.
    """
    row_times = row_times[row_times < until]
    known_times = known_times[known_times < until]
    steps = np.arange(np.log(max(len(row_times) / FEWEST_ROWS, 1)) / np.log(_GROWTH))
    # All columns share these, and so the work of describing the rows.
    shared = row_times[(FEWEST_ROWS * _GROWTH**steps).astype(np.int64)]
    starts = known_times[:1].tolist()
    while starts:
        known = int(np.searchsorted(known_times, starts[-1], "right"))
        enough = known * _KNOWN_GROWTH if known >= FEWEST_ROWS else min(known * _KNOWN_GROWTH, FEWEST_ROWS)
        following = [*shared[shared > starts[-1]][:1], *known_times[enough - 1 : enough]]
        if not following:
            break
        starts.append(int(min(following)))
    # The rows of a block's first instant are not later than any of its others, so they teach too.
    found = [Block(start, stop, start + 1) for start, stop in zip(starts, [*starts[1:], until], strict=False)]
    return found if until == NEVER else [*found, Block(until, NEVER, until)]
