"""Evidence from behaviour: columns that describe how a row ended up.

Such evidence is seldom conclusive. Each kind of support lowers the bar: a table that is updated in
place, and a name that speaks of a state or a tally.
"""

import re

import numpy as np

from reldl.audit.association import FEWEST_ROWS, explained, ranks
from reldl.audit.excerpt import Excerpt
from reldl.graph.kernel import Array
from reldl.times import ALWAYS

_STATES = {
    *("status", "state", "stage", "tier", "segment", "current", "last", "latest", "balance", "outcome"),
    *("active", "inactive", "deleted", "archived", "closed", "cancelled", "canceled", "churned", "banned"),
    *("paid", "resolved", "completed", "returned", "refunded", "converted", "verified", "lifetime", "ltv"),
}
_TALLIES = {
    *("count", "cnt", "num", "n", "total", "sum", "avg", "average", "score", "rating", "reputation", "karma"),
    *("view", "vote", "upvote", "downvote", "like", "follower", "click", "visit", "login", "point", "level"),
    *("spend", "spent", "stock", "rank"),
}
_MOST_STATES = 12
# By the number of supports: none, one or two.
_TRACKS_ACTIVITY = (np.inf, 0.3, 0.1)
_KNOWS_THE_END = (0.5, 0.15, 0.05)
_KNOWS_CHILDREN = (0.95, 0.5, 0.25)


def sounds_mutable(column: str) -> bool:
    return bool(_words(column) & (_STATES | _TALLIES))


def _words(column: str) -> set[str]:
    words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", column)}
    return words | {word.removesuffix("s") for word in words}


def hindsight(excerpt: Excerpt, updated: bool) -> dict[str, str]:
    """The columns that look overwritten. `updated` says that another column of the table is known to be."""
    found, activity = {}, _Activity(excerpt)
    for column, column_type in excerpt.inputs.items():
        if column_type.kind not in ("number", "category"):
            continue
        supports = {"its table is updated in place": updated, "its name suggests so": sounds_mutable(column)}
        support = [text for text, holds in supports.items() if holds]
        sign = activity.sign(column, len(support))
        if not sign and updated and _words(column) & _STATES:
            is_state = column_type.kind == "number" or excerpt.cells(column).n_unique() <= _MOST_STATES
            sign = "it may have been overwritten" if is_state else None
        if sign:
            found[column] = "; ".join([sign, *support])
    return found


class _Activity:
    """What happened to an excerpt's rows after they came to be."""

    def __init__(self, excerpt: Excerpt) -> None:
        self.excerpt = excerpt
        enough = len(excerpt) >= FEWEST_ROWS and excerpt.inputs
        self.families = [family for family in excerpt.families if family.direct] if enough else []
        self.counts = [np.bincount(x.owners[x.later], minlength=len(excerpt)) for x in self.families]
        self.count_ranks = [ranks(counts) for counts in self.counts]
        self.closing_periods = []
        for family in self.families:
            start, end = (int(x) for x in np.quantile(family.times[family.later], [0.001, 0.999]))
            for share in (0.03, 0.08, 0.2):
                length = int(share * (end - start))
                periods = [
                    self._active(family.owners, family.times, x, length) for x in (end, (start + end) // 2)
                ]
                self.closing_periods.append((family.table, periods))

    def _active(self, owners: Array, times: Array, end: int, length: int) -> tuple[Array, Array]:
        """The rows that existed before a period, and whether each had a child in it."""
        existing = (self.excerpt.born < end - length) & (self.excerpt.born != ALWAYS)
        active = np.bincount(owners[(times > end - length) & (times <= end)], minlength=len(existing)) > 0
        return existing, active[existing]

    def sign(self, column: str, supports: int) -> str | None:
        if not self.families:
            return None
        groups, numbers = self.excerpt.groups[column], self.excerpt.numbers.get(column)
        chance = 4 / len(groups) ** 0.5
        ranked = None if numbers is None or not supports else ranks(np.nan_to_num(numbers))
        for family, counts, count_ranks in zip(self.families, self.counts, self.count_ranks, strict=True):
            if ranked is not None and ranked @ count_ranks >= max(_TRACKS_ACTIVITY[supports], chance):
                return f"it grows with later rows of {family.table!r}"
            if explained(counts > 0, groups) >= _KNOWS_CHILDREN[supports if sounds_mutable(column) else 0]:
                return f"it tells whether later rows of {family.table!r} exist"
        for table, periods in self.closing_periods:
            if min(len(active) for _, active in periods) >= FEWEST_ROWS:
                at_end, midway = (explained(active, groups[existing]) for existing, active in periods)
                if at_end >= max(_KNOWS_THE_END[supports], 2 * midway, 3 / len(periods[0][1]) ** 0.5):
                    return f"it predicts activity in {table!r} at the end of the data far better than midway"
        return None
