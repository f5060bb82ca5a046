"""Something that takes time to happen, such as a case's closing, has happened to fewer of the youngest rows."""

import numpy as np
from numpy.typing import NDArray

from reldl.task.labels.clocks import Times

_FEWEST_WINDOWS = 5
"""The youngest rows are compared with at least four times as many older ones."""
_NEARLY_ALL = 0.97
_NOISE = 0.15
"""The less certain it is that a row passes, the further the share must fall before that counts."""


def unsettled_from(times: Times, passes: NDArray[np.bool_]) -> int | None:
    """The time from which too few rows pass, or None if the youngest pass about as often as others have."""
    distinct, groups, counts = np.unique(times, return_inverse=True, return_counts=True)
    # Rows of one time have no order, so each gets their mean.
    shares = np.repeat(np.bincount(groups, passes) / counts, counts)
    young = _scarce_tail(shares)
    if not young:
        return None
    reach = min(4 * young, len(shares) // 2)
    usual = shares[-2 * reach : -reach].mean()
    level = usual * (_NEARLY_ALL - _NOISE * (1 - usual))
    shortfalls = (level - shares[: -reach - 1 : -1]).cumsum()
    first = len(shares) - 1 - int(np.argmax(shortfalls))
    return int(np.repeat(distinct, counts)[first])


def _scarce_tail(shares: NDArray[np.float64]) -> int:
    """The most rows at the end of which under half as many pass as in any recent stretch of that length."""
    totals = np.concatenate([[0], shares.cumsum()])
    count = len(shares)
    scarce = 0
    for size in 2 ** np.arange((count // _FEWEST_WINDOWS).bit_length()):
        earlier = totals[min(count // 2, count - _FEWEST_WINDOWS * size) : count - size + 1]
        if 2 * (totals[-1] - totals[-1 - size]) < (earlier[size:] - earlier[:-size]).min():
            scarce = int(size)
    return scarce
