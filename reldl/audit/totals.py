"""Evidence from children: stored counts, totals, means and latest values that include later rows.

A column that merely drives later activity matches half of the later rows almost as well as all of
them. A stored summary matches all of them far better.
"""

from collections.abc import Iterator

import numpy as np

from reldl.audit.association import FEWEST_ROWS, indicators, ranks
from reldl.audit.excerpt import Excerpt, Family
from reldl.graph.kernel import Array
from reldl.snapshot.cells import as_text

_MOST_COLUMNS = 32
_MOST_VALUES = 8


def stored_summaries(excerpt: Excerpt) -> dict[str, str]:
    """The columns that match a summary of their row's descendants at the end of the data."""
    found: dict[str, str] = {}
    kinds = {column_type.kind for column_type in excerpt.inputs.values()}
    for family in excerpt.families if kinds & {"number", "category"} else []:
        members = Excerpt(excerpt.snapshot, family.table, family.rows)
        summaries = _Summaries(excerpt, family)
        matches = [
            *summaries.of_categories(members),
            *(summaries.of_numbers(members) if excerpt.numbers else []),
        ]
        for column, summary in matches:
            found.setdefault(column, f"it matches {summary} in {family.table!r} at the end of the data")
    return found


class _Summaries:
    def __init__(self, excerpt: Excerpt, family: Family) -> None:
        self.excerpt, self.owners, self.later = excerpt, family.owners, family.later
        self.half = ~family.later | (np.random.default_rng(0).random(len(family.rows)) < 0.5)
        self.counts = np.bincount(self.owners, minlength=len(excerpt))
        self.several = (self.counts > 1) & (self._sum(self.later) > 0)
        places = np.arange(len(self.owners))
        self.first, self.last = np.full(len(excerpt), len(places) - 1), np.zeros(len(excerpt), int)
        np.minimum.at(self.first, self.owners, places)
        np.maximum.at(self.last, self.owners, places)

    def of_categories(self, members: Excerpt) -> Iterator[tuple[str, str]]:
        ours, theirs = (
            [c for c, x in side.inputs.items() if x.kind == "category"] for side in (self.excerpt, members)
        )
        for other in theirs[:_MOST_COLUMNS] if ours else []:
            first, last = (
                as_text(members.cells(other).gather(x[self.several])) for x in (self.first, self.last)
            )
            changed = first.ne_missing(last)
            for column in ours if changed.sum() >= FEWEST_ROWS else []:
                same = (
                    as_text(self.excerpt.cells(column).filter(self.several)).eq_missing(last).filter(changed)
                )
                if same.sum() >= 0.9 * len(same):
                    yield column, f"the latest {other!r}"

    def of_numbers(self, members: Excerpt) -> Iterator[tuple[str, str]]:
        amounts = {name: np.nan_to_num(x) for name, x in list(members.numbers.items())[:_MOST_COLUMNS]}
        addends = {"the number of rows": np.ones(len(members))}
        addends |= {f"the total of {name!r}": x for name, x in amounts.items()}
        for name in [c for c, x in members.inputs.items() if x.kind == "category"][:_MOST_COLUMNS]:
            flags = indicators(
                as_text(members.cells(name)).rank("dense").fill_null(0).to_numpy(), _MOST_VALUES
            )
            addends |= {
                f"the number of rows with the value #{i + 1} of {name!r}": x for i, x in enumerate(flags.T)
            }
        sums = {what: (self._sum(x), self._sum(x * self.half)) for what, x in addends.items()}
        for column, what in self._matches(sums, np.ones(len(self.excerpt), bool)):
            if not self._is_price(column, addends[what]):
                yield column, what
        some = self.half.copy()
        some[self.first[self.counts > 0]] = True
        typical: dict[str, tuple[Array, Array]] = {}
        for name, x in amounts.items():
            means = self._sum(x) / self.counts.clip(1), self._sum(x * some) / self._sum(some).clip(1)
            typical |= {f"the mean of {name!r}": means, f"the latest {name!r}": (x[self.last], x[self.first])}
        yield from self._matches(typical, self.several)

    def _matches(self, summaries: dict[str, tuple[Array, Array]], rows: Array) -> Iterator[tuple[str, str]]:
        """Each summary comes twice: of all descendants, and of fewer of the later ones."""
        if not summaries or rows.sum() < 2:
            return
        stored = np.nan_to_num(np.column_stack(list(self.excerpt.numbers.values())))[rows]
        whole, part = (np.column_stack(side)[rows] for side in zip(*summaries.values(), strict=True))
        ranked = ranks(stored).T
        fit_whole, fit_part = (np.clip(ranked @ ranks(x), 0, 1) ** 2 for x in (whole, part))
        for i, column in enumerate(self.excerpt.numbers):
            best = fit_whole[i].argmax()
            telling = ~np.isclose(whole[:, best], part[:, best])
            equal = np.isclose(stored[telling, i], whole[telling, best], rtol=1e-3)
            close = (
                fit_whole[i, best] >= 0.64 and 1 - fit_whole[i, best] < 0.3 * (1 - fit_part[i, best]) - 1e-6
            )
            if (close and len(stored) >= FEWEST_ROWS) or (
                len(equal) > 1 and equal.mean() >= 0.8 and fit_whole[i, best] > 0.5
            ):
                yield column, list(summaries)[best]

    def _is_price(self, column: str, addends: Array) -> bool:
        """Whether the children repeat the column, as payments repeat an invoice's amount.

        The sign of it: one child matches as well as their total, and rows with none have values too.
        """
        stored, parents = np.nan_to_num(self.excerpt.numbers[column]), self.counts > 0
        if not np.ptp(addends) or (len(stored[~parents]) and np.mean(stored[~parents] == 0) > 0.5):
            return False
        own, first, total = (ranks(x[parents]) for x in (stored, addends[self.first], self._sum(addends)))
        return bool(own @ first >= own @ total - 0.02)

    def _sum(self, addends: Array) -> Array:
        return np.bincount(self.owners, addends, len(self.excerpt))
