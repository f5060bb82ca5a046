"""Evidence from behaviour: columns that describe how a row ended up.

Much of it is inconclusive alone, so each kind of support lowers the bar.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from reldl.task.audit.association import FEWEST_ROWS, Youth, explained, group_means, group_numbers, ranks
from reldl.task.audit.excerpt import Excerpt, Family
from reldl.task.audit.growth import holds_passing_states, share_when_young
from reldl.task.audit.names import sounds_like_state, sounds_mutable
from reldl.utils.jit import Array

_MOST_STATES = 12
# By the number of supports.
_SHARE_WHEN_YOUNG = (0.15, 0.15, 0.7, 0.7)
_KNOWS_THE_END = (0.25, 0.1, 0.05)
_KNOWS_CHILDREN = (0.95, 0.95, 0.5)


def overwritten_columns(excerpt: Excerpt, updated: bool) -> dict[str, str]:
    """The columns that look overwritten. `updated` says that another column of the table is known to be."""
    activities = [_Activity(excerpt, family) for family in _children(excerpt)]
    reasons = {}
    for column in excerpt.of_kind("number", "category", "text", "list"):
        supports = {"its table is updated in place": updated, "its name suggests so": sounds_mutable(column)}
        support = [text for text, holds in supports.items() if holds]
        sign = next(_signs(excerpt, activities, column, len(support)), None)
        if not sign and updated and _is_state(excerpt, column):
            sign = "it may have been overwritten"
        if sign:
            reasons[column] = "; ".join([sign, *support])
    return reasons


def _children(excerpt: Excerpt) -> list[Family]:
    enough = len(excerpt) >= FEWEST_ROWS and excerpt.inputs
    return [family for family in excerpt.children if family.later.any()] if enough else []


def _is_state(excerpt: Excerpt, column: str) -> bool:
    if not sounds_like_state(column) or column in excerpt.numbers:
        return sounds_like_state(column)
    values = excerpt.text(column).drop_nulls().unique()
    return len(values) <= _MOST_STATES and not values.str.contains("^[A-Z]{2}$").all()


def _signs(excerpt: Excerpt, activities: list["_Activity"], column: str, supports: int) -> Iterator[str]:
    groups = excerpt.groups[column]
    numbers = excerpt.numbers.get(column)
    if holds_passing_states(excerpt, groups, supports):
        yield "some of its values occur only on the newest rows, so older rows have left them behind"
    if numbers is not None:
        ranked = ranks(numbers)
        young = share_when_young(excerpt, numbers)
        least_correlation = 0.1 + 3 / len(excerpt) ** 0.5
        tracked = [activity for activity in activities if ranked @ activity.count_ranks > least_correlation]
        if young < _SHARE_WHEN_YOUNG[supports + bool(tracked)]:
            yield "it grows as rows age"
        counts = np.nan_to_num(numbers)
        starts_at_zero = np.quantile(counts, 0.05) <= 0.2 * counts.mean()
        for activity in tracked if sounds_mutable(column) and starts_at_zero else ():
            youth = Youth.of(activity.count_ranks, ranked, excerpt.youngest_first)
            if ranked @ activity.count_ranks >= (0.3 if supports > 1 else 0.8) and not youth.foretells:
                yield f"it grows with later rows of {activity.table!r}"
    for activity in activities:
        if activity.is_told_by(groups, supports):
            yield f"it tells whether later rows of {activity.table!r} exist"
        if activity.end_is_told_by(groups, supports):
            yield f"it predicts activity in {activity.table!r} far better at the end of the data than before"


class _Activity:
    """The children that an excerpt's rows got along one link after they came to be."""

    def __init__(self, excerpt: Excerpt, family: Family) -> None:
        self.excerpt = excerpt
        self.family = family
        self.table = family.table
        self.counts = np.bincount(family.owners[family.later], minlength=len(excerpt))
        self.count_ranks = ranks(self.counts)

    def is_told_by(self, groups: Array, supports: int) -> bool:
        """Whether the groups tell which rows got any."""
        any_child = self.counts > 0
        share = explained(any_child, groups)
        if share < 0.5:
            return False
        youth = Youth.of(any_child, group_means(any_child, groups), self.excerpt.youngest_first)
        # Rows that get many children or none are of two kinds, which a column may rightly tell apart.
        one_off = np.median(self.counts[any_child]) <= 1
        conclusive = youth.follows and self.excerpt.is_dated
        return conclusive or bool(share >= _KNOWS_CHILDREN[supports] and one_off and not youth.foretells)

    def end_is_told_by(self, groups: Array, supports: int) -> bool:
        """A trait predicts who stays active in any period. An end state does so only in the last."""

        def foresight(rows: Array, stayed: Array) -> float:
            return explained(stayed, group_numbers(groups[rows].astype(float)))

        for last, *earlier in self._periods:
            at_end = foresight(*last)
            bar = _KNOWS_THE_END[supports] + 2 / len(last[0]) ** 0.5
            if at_end >= bar and all(at_end >= 3 * foresight(*period) for period in earlier):
                return True
        return False

    @cached_property
    def _periods(self) -> list[list[tuple[Array, Array]]]:
        """For several lengths, the last period and earlier ones: the rows active just before, and if they stayed so."""
        times = self.family.times
        owners = self.family.owners
        start, end = map(int, np.quantile(times[self.family.later], [0.001, 0.999]))

        def period(stop: float, length: float) -> tuple[Array, Array]:
            low, middle, high = np.searchsorted(times, [int(stop - n * length) for n in (2, 1, 0)], "right")
            rows = np.unique(owners[low:middle])
            return rows, np.isin(rows, owners[middle:high])

        periods = []
        for share in (0.03, 0.08, 0.2):
            last, *earlier = (
                period(end - back * (end - start), share * (end - start)) for back in (0, 0.35, 0.55)
            )
            earlier = [(rows, stayed) for rows, stayed in earlier if len(rows) >= FEWEST_ROWS]
            if earlier and len(last[0]) >= FEWEST_ROWS and np.bincount(last[1], minlength=2).min() >= 8:
                periods.append([last, *earlier])
        return periods
