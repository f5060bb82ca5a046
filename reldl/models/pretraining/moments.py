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
    random = np.random.default_rng(seed)
    height = snapshot.frames[entity].height
    last_cutoff = until - unit
    step = max(unit // _CUTOFFS_PER_UNIT, 1)
    rows, times = _activity(snapshot, entity, last_cutoff)

    # One event stands for each pair of an entity and a unit, and is drawn several times.
    _, firsts = np.unique((until - times) // unit * height + rows, return_index=True)
    drawn = random.permutation(np.tile(firsts, 2 * _CUTOFFS_PER_UNIT))[: 2 * _MOST]
    lags = random.exponential(_MEAN_LAG * _CUTOFFS_PER_UNIT, len(drawn)).astype(np.int64)
    steps_back = (last_cutoff - times[drawn] - 1) // step - lags

    # As one integer each, so that repeats of a row and a cutoff are easy to drop.
    codes = np.unique((steps_back * height + rows[drawn])[steps_back >= 0])
    steps_back, rows = np.divmod(random.permutation(codes)[:_MOST], height)
    return rows, last_cutoff - steps_back * step


def _activity(snapshot: Snapshot, entity: str, until: int) -> tuple[Array, Array]:
    """The row and the time of each appearance of an entity, and of each of its events, before `until`."""
    born = snapshot.exists_from(entity)
    links = event_links(snapshot.schema, entity)
    rows = np.concatenate([np.arange(len(born)), *(snapshot.parents(link) for link in links)])
    times = np.concatenate([born, *(snapshot.times(link.child) for link in links)])
    is_known = (rows >= 0) & (times < until) & (times != ALWAYS) & (times != NEVER)
    return rows[is_known], times[is_known]
