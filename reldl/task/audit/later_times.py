"""Evidence from times: columns stamped after their row, and what was filled in with them."""

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.association import (
    FEWEST_ROWS,
    Youth,
    explained,
    group_means,
    group_numbers,
    indicators,
    ranks,
)
from reldl.task.audit.excerpt import Excerpt, later_than
from reldl.task.audit.names import sounds_planned
from reldl.task.labels.clocks import earliest_instants
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER

_TYPOS = 0.001
_SHARED_BY = 50
_NEARLY_FIXED = 0.8


def later_times(snapshot: Snapshot, table: str, entity: str | None) -> dict[str, str]:
    """The time columns whose values come after their own rows."""
    reasons = {}
    for column, column_type in snapshot.schema.inputs(table).items():
        if column_type.is_temporal:
            times = earliest_instants(snapshot, table, column)
            born = _born(snapshot, table)
            later = later_than(times, born).sum()
            known = ((times != NEVER) & (born != NEVER)).sum()
            if later > _TYPOS * known and (
                table == entity or not _is_schedule(snapshot, table, column, times)
            ):
                reasons[column] = f"{later:,} of its {known:,} times are later than their row's own"
    return reasons


def _is_schedule(snapshot: Snapshot, table: str, column: str, times: Array) -> bool:
    """Whether these are the ends of periods that many share, such as promotions or terms, set in advance.

    Some ends still lie ahead, so they were written early, and none has been pushed far out. An end
    that belongs to one entity never counts: a subscription's moves with each renewal.
    """
    declared = snapshot.schema[table]
    starts = snapshot.times(table)
    members = sum(
        snapshot.frames[link.child].height for link in snapshot.schema.links if link.parent == table
    )
    shared = declared.time and not declared.links and members >= _SHARED_BY * len(times)
    if not (shared and sounds_planned(column)) or NEVER in times or NEVER in starts:
        return False
    clocks = (snapshot.times(other.name) for other in snapshot.schema if other.is_timed)
    end = max(clock.max(where=clock != NEVER, initial=ALWAYS) for clock in clocks)
    return bool(later_than(times, end).any() and (times - starts).max() < (end - starts.min()) / 2)


def _born(snapshot: Snapshot, table: str) -> Array:
    """Where nothing dates the rows, any time since the events began may lie ahead of a cutoff."""
    born = snapshot.exists_from(table)
    if (born == ALWAYS).all():
        firsts = (
            snapshot.times(other.name).min(initial=NEVER) for other in snapshot.schema if other.is_timed
        )
        return np.full(len(born), min(firsts))
    return born


def filled_with(excerpt: Excerpt, stamp: str) -> dict[str, str]:
    """The columns and links that tell whether, or how much later, the time column `stamp` was set."""
    times = earliest_instants(excerpt.snapshot, excerpt.table, stamp)[excerpt.rows]
    born = _born(excerpt.snapshot, excerpt.table)[excerpt.rows]
    late = later_than(times, born)
    blank = times == NEVER
    lags = times[late].astype(float) - born[late]
    reasons = {}
    for column, groups in excerpt.groups.items():
        if _tells_whether(groups, late, blank):
            if not Youth.of(late, group_means(late, groups), excerpt.youngest_first).foretells:
                reasons[column] = f"it is filled in together with the later time {stamp!r}"
        elif late.sum() >= FEWEST_ROWS and _tells_when(excerpt, column, late, lags):
            reasons[column] = f"it follows from how much later {stamp!r} is"
    return reasons


def _tells_whether(groups: Array, late: Array, blank: Array) -> bool:
    if late.all() or not late.any():
        return False
    if np.array_equal(groups == 0, blank) and blank.any():
        return True
    # Until the stamp is set the column holds one default, which chance would have left many times.
    changed = groups != np.bincount(groups[~late]).argmax()
    by_chance = changed.mean() * (~late).sum()
    waits = by_chance >= 8 and changed[late].sum() >= 8 and changed[~late].sum() <= 0.005 * by_chance
    return bool(waits) or explained(late, groups) >= _NEARLY_FIXED


def _tells_when(excerpt: Excerpt, column: str, late: Array, lags: Array) -> bool:
    groups = excerpt.groups[column]
    numbers = excerpt.numbers.get(column)
    target = indicators(groups[late]) if numbers is None else ranks(numbers[late])
    if explained(target, group_numbers(lags)) < _NEARLY_FIXED:
        return False
    pending = groups[~late]
    # A carrier is chosen before the parcel arrives, so it varies among those still on their way.
    if len(pending) >= 5 and np.bincount(pending).max() < 0.9 * len(pending):
        return False
    # A priority fixes a due date to the second; how long something took fixes only a range.
    is_plan = late.all() and len(np.unique(groups)) <= 12 and explained(ranks(lags), groups) > 0.999
    return not is_plan
