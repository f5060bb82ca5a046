"""Evidence from age: the newest rows show a column before anything has been added to it or changed in it."""

import numpy as np

from reldl.task.audit.association import explained, ranks
from reldl.task.audit.excerpt import Excerpt
from reldl.utils.jit import Array

_FEWEST_ROWS = 100
_COHORTS = 40


def share_when_young(excerpt: Excerpt, numbers: Array) -> float:
    """A counter's mean in the youngest cohort over its mean in all; 1 unless that cohort is clearly the lowest."""
    counts = np.nan_to_num(numbers[excerpt.youngest_first])
    if not excerpt.is_dated or len(counts) < _FEWEST_ROWS or len(np.unique(counts)) < 3:
        return 1.0
    counts = counts.clip(0, np.quantile(counts, 0.995))
    size = max(len(counts) // _COHORTS, 10)
    cohorts = counts[: len(counts) // size * size].reshape(-1, size).mean(1)
    shortfall = -ranks(counts)[: 4 * size].cumsum() * np.sqrt(len(counts) / np.arange(1, 4 * size + 1))
    # A column that is no longer recorded is missing on new rows, which is not the same as being small.
    recorded = np.isnan(numbers[excerpt.youngest_first[:size]]).mean() < 0.5 or np.isnan(numbers).mean() > 0.5
    if not recorded or shortfall.max() < 3.5 or (cohorts[4:] <= cohorts[0]).mean() > 0.05:
        return 1.0
    return float(cohorts[0] / cohorts.mean())


def holds_passing_states(excerpt: Excerpt, groups: Array, supports: int) -> bool:
    """Whether the newest rows hold values, such as "pending", that a steady past hardly ever does."""
    groups = groups[excerpt.youngest_first]
    if not excerpt.is_dated or len(groups) < _FEWEST_ROWS or len(np.unique(groups)) > 12:
        return False
    old = groups[len(groups) // 5 :]
    passing = np.bincount(old, minlength=groups.max() + 1) <= 0.002 * len(old)
    newest = passing[groups[:8]] & (groups[:8] > 0)
    # Versions and seasons succeed one another all the time.
    steady = all(explained(old == x, np.arange(len(old)) * 16 // len(old)) < 0.1 for x in np.unique(old))
    return bool(newest.sum() >= (4 if supports else 7)) and steady
