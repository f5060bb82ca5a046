"""Evidence from siblings: columns that know about the next row of the same parent, such as "is the latest"."""

import numpy as np

from reldl.task.audit.association import FEWEST_ROWS, explained, group_numbers
from reldl.task.audit.excerpt import Excerpt, Family, some_of

_FIXED = 0.9


def looks_ahead(parents: Excerpt, family: Family) -> dict[str, str]:
    """The children's columns that leave their default just when a next child comes, or comes soon."""
    by_parent = np.argsort(family.owners, kind="stable")
    owners = family.owners[by_parent]
    times = family.times[by_parent].astype(float)
    waits = np.append(np.where(np.diff(owners) == 0, np.diff(times), np.nan), np.nan)[: len(owners)]
    sampled = some_of(np.flatnonzero(waits != 0))
    children = Excerpt(parents.snapshot, family.table, family.rows[by_parent[sampled]])
    waits = waits[sampled]
    times = times[sampled]
    if min(np.isnan(waits).sum(), (waits > 0).sum()) < FEWEST_ROWS:
        return {}
    # A cancellation is a customer's last event, too. But most of those still active end on something else.
    samples = (np.full(len(times), True), times >= np.quantile(times, 0.8))
    wait_groups = [group_numbers(waits[rows]) for rows in samples]
    reasons = {}
    for column in children.inputs:
        groups = children.groups[column]
        default = groups == np.bincount(groups[np.isnan(waits)]).argmax()
        shares = (explained(default[rows], codes) for rows, codes in zip(samples, wait_groups, strict=True))
        if all(share >= _FIXED for share in shares):
            reasons[column] = f"it tells whether a later row has the same {family.link.name!r}"
    return reasons
