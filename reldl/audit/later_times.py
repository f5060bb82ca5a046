"""Evidence from times: columns stamped after their row, what was filled in with them, and late links."""

import numpy as np

from reldl.audit.association import FEWEST_ROWS, explained, group_numbers, indicators, ranks
from reldl.audit.excerpt import Excerpt, earliest_instants, later_than
from reldl.graph.kernel import Array
from reldl.schema import Link
from reldl.snapshot.keys import NULL
from reldl.snapshot.snapshot import Snapshot
from reldl.times import ALWAYS, NEVER

_TYPOS = 0.001
_MERGED_ROWS = 0.05
_NEARLY_FIXED = 0.8


def later_times(snapshot: Snapshot, table: str) -> dict[str, str]:
    """The time columns whose values come after their own rows."""
    columns = [name for name, x in snapshot.schema.inputs(table).items() if x.is_temporal]
    if not columns:
        return {}
    born = snapshot.exists_from(table)
    if (born == ALWAYS).all():
        # Nothing dates these rows, so any time since the events began may lie ahead of a cutoff.
        timed = [other.name for other in snapshot.schema if other.is_timed]
        born = np.full(len(born), min((snapshot.times(x).min(initial=NEVER) for x in timed), default=NEVER))
    found = {}
    for column in columns:
        times = earliest_instants(snapshot, table, column)
        later, known = later_than(times, born).sum(), ((times != NEVER) & (born != NEVER)).sum()
        if later > _TYPOS * known:
            found[column] = f"{later:,} of its {known:,} times are later than their row's own"
    return found


def filled_with(excerpt: Excerpt, stamp: str) -> dict[str, str]:
    """The columns and links that tell whether, or how much later, the time column `stamp` was set."""
    times = earliest_instants(excerpt.snapshot, excerpt.table, stamp)[excerpt.rows]
    blank, late = times == NEVER, later_than(times, excerpt.born)
    lags = np.where(late, times.astype(float) - excerpt.born, np.nan)
    lag_groups, found = group_numbers(lags), {}
    for column, groups in excerpt.groups.items():
        same_gaps = blank.any() and not blank.all() and np.array_equal(groups == 0, blank)
        if same_gaps or explained(late, groups) >= _NEARLY_FIXED:
            found[column] = f"it is filled in together with the later time {stamp!r}"
        elif late.sum() >= FEWEST_ROWS:
            numbers = excerpt.numbers.get(column)
            target = indicators(groups[late]) if numbers is None else ranks(np.nan_to_num(numbers[late]))
            if explained(target, lag_groups[late]) >= _NEARLY_FIXED:
                found[column] = f"it follows from how much later {stamp!r} is"
    return found


def late_links(excerpt: Excerpt, entity: str | None) -> dict[str, str]:
    """The links that were set after their row, as shown by the later rows that they point at."""
    snapshot, found = excerpt.snapshot, {}
    for link in snapshot.schema[excerpt.table].links:
        parent, parents = snapshot.schema[link.parent], snapshot.parents(link)[excerpt.rows]
        # Rows that predate their entity are its history, such as a guest's orders.
        if not parent.is_timed or link.parent == entity != link.child or (parents < 0).all():
            continue
        times = (
            earliest_instants(snapshot, parent.name, parent.time)
            if parent.time
            else snapshot.times(parent.name)
        )
        times, born = times[parents[parents >= 0]], excerpt.born[parents >= 0]
        later = later_than(times, born)
        if later.mean() > _MERGED_ROWS and not _is_booking(
            excerpt, link, (times.astype(float) - born)[later]
        ):
            found[link.name] = (
                f"{later.mean():.0%} of its links point at rows of {link.parent!r} created later"
            )
    return found


def _is_booking(excerpt: Excerpt, link: Link, leads: Array) -> bool:
    """Whether rows name their parent from the start, ahead of its time, as a booking names its flight."""
    snapshot = excerpt.snapshot
    optional = (snapshot.parents(link)[excerpt.rows] == NULL).any()
    circular = any(back.parent == link.child for back in snapshot.schema[link.parent].links)
    soon = np.median(leads) < 0.05 * np.ptp(excerpt.born)
    return not optional and not circular and (bool(soon) or not excerpt.families)
