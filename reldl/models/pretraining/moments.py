"""Which entities to learn from without labels, and at which cutoffs."""

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.models.pretraining.coming import event_links
from reldl.task.labels.clocks import own_cutoffs
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER

_MOST = 65_536
_CUTOFFS_PER_UNIT = 4
_MEAN_LAG = 2.0
"""In units, from an entity's activity to a cutoff."""


def own_moments(snapshot: Snapshot, entity: str, until: int, seed: int) -> tuple[Array, Array]:
    """Rows from before `until`, each as of its own time."""
    rows = np.random.default_rng(seed).permutation(snapshot.past_rows(entity, until))[:_MOST]
    return rows, own_cutoffs(snapshot, entity)[rows]


def active_moments(snapshot: Snapshot, entity: str, until: int, unit: int, seed: int) -> tuple[Array, Array]:
    """Rows, and cutoffs at least a `unit` before `until`.

    Most entities are dormant at most times, and teach nothing there. So each cutoff follows, by a random
    while, a `unit` in which its entity appeared or had a row.
    """
    random, born = np.random.default_rng(seed), snapshot.exists_from(entity)
    events = [(np.arange(len(born)), born)]
    events += [(snapshot.parents(x), snapshot.times(x.child)) for x in event_links(snapshot.schema, entity)]
    rows, times = map(np.concatenate, zip(*events, strict=True))
    known = (rows >= 0) & (times < until - unit) & (times != ALWAYS) & (times != NEVER)
    rows, times = rows[known], times[known]
    _, firsts = np.unique((until - times) // unit * len(born) + rows, return_index=True)
    drawn, step = np.tile(firsts, 2 * _CUTOFFS_PER_UNIT), max(unit // _CUTOFFS_PER_UNIT, 1)
    drawn = random.permutation(drawn)[: 2 * _MOST]
    lags = random.exponential(_MEAN_LAG * _CUTOFFS_PER_UNIT, len(drawn)).astype(np.int64)
    steps_back = (until - unit - times[drawn] - 1) // step - lags
    codes = random.permutation(np.unique((steps_back * len(born) + rows[drawn])[steps_back >= 0]))[:_MOST]
    return codes % len(born), until - unit - codes // len(born) * step
