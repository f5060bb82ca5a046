"""How long a row's label keeps changing, where the SQL reads later rows than its horizon covers."""

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labelers.look_ahead import row_arrivals
from reldl.task.labels.answers import Answer, differing, read_answer
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.query import Query
from reldl.task.labels.spec import TaskSpec
from reldl.utils.times import DAY, NEVER

_PLACES_TO_TRY = (0.4, 0.55, 0.7)
"""Quantiles of the labelled rows' times."""
_FEWEST_CHANGES = 20
_MOST_CHANGES = 0.95
_YOUNG_CHANGE_MORE = 3


def settling_time(task: TaskSpec, query: Query, snapshot: Snapshot, answer: Answer) -> int:
    """The age by which nearly all changes to a label are over, or 0 if the horizon covers them.

    The SQL runs again on the rows from before a few past moments, and its labels are compared with today's.
    """
    cutoffs = own_cutoffs(snapshot, task.entity)
    labelled = cutoffs[answer["row"].to_numpy()]
    labelled = labelled[labelled != NEVER]
    if len(labelled) < _FEWEST_CHANGES:
        return 0
    all_ages, changed_ages = [], []
    with query.on(snapshot, lambda table: row_arrivals(snapshot, table)) as run:
        for moment in np.quantile(labelled, _PLACES_TO_TRY, method="lower").tolist():
            then = read_answer(run(0, 0, before=moment), snapshot, task.entity, None)
            changed = cutoffs[differing(answer, then, "inner")]
            changed_ages.append(moment - changed[changed < moment])
            all_ages.append(moment - labelled[labelled < moment])
    ages = np.concatenate(all_ages)
    changes = np.concatenate(changed_ages)
    # A date may stand for any moment of its day.
    covered = task.horizon.longest + DAY
    if (changes > covered).sum() < _FEWEST_CHANGES:
        return 0
    settled = int(np.quantile(changes, _MOST_CHANGES))
    # A label that is measured against the whole table, such as against its median, changes at any age alike.
    halfway = np.median(changes)
    is_settling = (changes <= halfway).mean() >= _YOUNG_CHANGE_MORE * (ages <= halfway).mean()
    return settled if is_settling and settled > covered else 0
