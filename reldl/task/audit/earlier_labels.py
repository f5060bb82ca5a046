"""Whether a column's earlier labels may be inputs, although no horizon says when a label becomes known.

Only a value that comes with its row qualifies, as a rating or a reading does. Settled labels on the newest rows
do not prove that, since an extract may follow its last rows to their end. So a label must also be unlike
an outcome: a flag, a state, or something that builds up.
"""

import numpy as np

from reldl.data.snapshot.cells import as_numbers
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.later_times import later_times
from reldl.task.labels.censoring import unsettled_from
from reldl.task.labels.clocks import Times, own_cutoffs
from reldl.task.labels.labelling import span_of
from reldl.task.labels.spec import TaskSpec
from reldl.utils.jit import Array

_NEWEST_ROWS = 50_000
_FEWEST_ROWS = 200
_MOST_MISSING = 0.01
_FEWEST_VALUES = 4
_MOST_AT_ONE_VALUE = 0.7
_MOST_SKEW = 0.5
_MOST_AT_ZERO = 0.1
_SHARED_ROWS = 0.05
"""The share of the rows that must have a parent in common with another, for earlier labels to matter."""
_FLAG = "a flag or a class may be set long after its row"


def could_use_earlier_labels(snapshot: Snapshot, task: TaskSpec) -> bool:
    """Whether the task predicts a column, with no horizon, on rows that lead to earlier rows of their table."""
    table = snapshot.schema[task.entity]
    if task.column is None or task.horizon or not table.is_timed:
        return False
    if task.column not in snapshot.schema.inputs(task.entity) or task.column in table.known_at:
        return False
    if table.shared or table.nearest:
        return True
    for link in table.links:
        parents = snapshot.parents(link)
        repeats = np.maximum(np.bincount(parents[parents >= 0]) - 1, 0).sum()
        if repeats >= _SHARED_ROWS * len(parents):
            return True
    return False


def doubt_about_labels(snapshot: Snapshot, task: TaskSpec) -> str | None:
    """Why a label may come later than its row, or None if it comes with it."""
    assert task.column is not None
    times = own_cutoffs(snapshot, task.entity)
    rows = _newest(times, span_of(task, snapshot).end + 1)
    if len(rows) < _FEWEST_ROWS:
        return "there are too few rows to show when a label becomes known"
    cells = snapshot.frames[task.entity][task.column].gather(rows)
    if not cells.dtype.is_numeric():
        return _FLAG
    if later := next(later_times(snapshot, task.entity), None):
        return f"rows go on after their own time, as {later.column!r} shows"
    values = as_numbers(cells)
    return _unsettled(times[rows], values) or _like_an_outcome(values[~np.isnan(values)])


def _newest(times: Times, end: int) -> Array:
    """The last rows up to `end`, with all that tie with them."""
    rows = np.flatnonzero(times <= end)
    if len(rows) <= _NEWEST_ROWS:
        return rows
    start = np.partition(times[rows], -_NEWEST_ROWS)[-_NEWEST_ROWS]
    return np.flatnonzero((times >= start) & (times <= end))


def _unsettled(times: Times, values: Array) -> str | None:
    is_known = ~np.isnan(values)
    if is_known.mean() < 1 - _MOST_MISSING or unsettled_from(times, is_known) is not None:
        return "rows exist before their labels do"
    # A placeholder, whether off the scale or on it, crowds out the other values. So does a value still on its way.
    newest = values[times == times.max()]
    middle = np.nanmedian(values)
    for is_usual in (values != np.median(newest), values >= middle, values <= middle):
        if unsettled_from(times, is_usual) is not None:
            return "the labels of the newest rows are unlike the others, as if they were still to change"
    return None


def _like_an_outcome(values: Array) -> str | None:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < _FEWEST_VALUES or counts.max() > _MOST_AT_ONE_VALUE * len(values):
        return _FLAG
    scaled = values / np.abs(values).max()
    skew = (((scaled - scaled.mean()) / scaled.std()) ** 3).mean()
    if skew > _MOST_SKEW or (distinct[0] == 0 and counts[0] > _MOST_AT_ZERO * len(values)):
        return "they are spread like a total or a duration, which builds up after its row"
    return None
