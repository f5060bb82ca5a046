"""Evidence from links: those that were set after their row, as shown by the later rows that they point at."""

import numpy as np

from reldl.data.snapshot.keys import NULL
from reldl.task.audit.excerpt import Excerpt, later_than
from reldl.task.labels.clocks import starts

_MERGED_ROWS = 0.05
_SOON = 0.05


def late_links(excerpt: Excerpt, entity: str | None) -> dict[str, str]:
    """A link appears only once its parent does. But if it was rewritten, which parent it is tells the future."""
    snapshot = excerpt.snapshot
    reasons = {}
    for link in excerpt.links:
        parents = snapshot.parents(link)[excerpt.rows]
        if not snapshot.schema[link.parent].is_timed or (parents < 0).all():
            continue
        times = starts(snapshot, link.parent)[parents[parents >= 0]]
        born = excerpt.born[parents >= 0]
        later = later_than(times, born)
        if later.mean() <= _MERGED_ROWS:
            continue
        # A row that names one of its own children, such as its last order, cannot have done so from the start.
        circular = any(back.parent == link.child for back in snapshot.schema[link.parent].links)
        # Rows that predate their entity are its history, as a guest's orders are.
        history = link.parent == entity
        # A booking names its flight from the start.
        soon = np.median((times.astype(float) - born)[later]) < _SOON * np.ptp(excerpt.born)
        booking = not (parents == NULL).any() and (soon or not excerpt.families)
        if circular or not (history or booking):
            reasons[link.name] = (
                f"{later.mean():.0%} of its links point at rows of {link.parent!r} created later"
            )
    return reasons
