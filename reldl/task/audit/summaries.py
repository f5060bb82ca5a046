"""What an application might store on a row about its descendants: counts, totals, means and latest values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reldl.data.snapshot.cells import as_numbers, as_text
from reldl.task.audit.association import indicators, ranks
from reldl.task.audit.excerpt import Excerpt, Family, some_of
from reldl.utils.jit import Array

_MOST_COLUMNS = 32
_MOST_VALUES = 8
_MANY = 6
_MOST_MEMBERS = 40_000
_FEWEST_OWNERS = 256
_MOST_OWNERS = 2048

Kept = Array | slice


@dataclass(frozen=True)
class Summary:
    """One number for each of an excerpt's `rows`, from all of its descendants or from fewer of the later ones."""

    what: str
    rows: Array
    compute: Callable[[Kept], Array]
    """From the members of the family that are kept."""
    subsets: tuple[Array, Array]
    is_among_many: Array | None = None
    """For an average, the members that have enough siblings for any half of them to estimate it."""

    @cached_property
    def whole(self) -> Array:
        return self.compute(slice(None))

    @cached_property
    def ranks(self) -> Array:
        return ranks(self.whole)

    @cached_property
    def order(self) -> Array:
        return order_of(self.whole)

    @cached_property
    def rivals(self) -> list[Array]:
        """Without a random half of the later descendants, and without the latest half."""
        return [self.compute(kept) for kept in self.subsets]

    @cached_property
    def halves(self) -> Array:
        """`[2, rows]`: from each of two random halves of the descendants, or NaN where they are too few."""
        assert self.is_among_many is not None
        is_first = np.random.default_rng(0).random(len(self.is_among_many)) < 0.5
        with np.errstate(invalid="ignore"):
            return np.stack([self.compute(half & self.is_among_many) for half in (is_first, ~is_first)])


def order_of(values: Array) -> Array:
    """Ascending, with equal values in random order."""
    shuffled = np.random.default_rng(0).permutation(len(values))
    return shuffled[np.argsort(values[shuffled], kind="stable")]


def summaries(excerpt: Excerpt, family: Family) -> Iterator[Summary]:
    """Of some of the excerpt's rows, since a match shows in few."""
    affordable = _MOST_MEMBERS * len(excerpt) // len(family.rows)
    size = int(np.clip(affordable, _FEWEST_OWNERS, _MOST_OWNERS))
    # The youngest come first. They show whether an input is ahead of its summary.
    youngest, older = np.split(np.arange(len(excerpt)), [size // 4])
    rows = np.concatenate([youngest, some_of(older, size - size // 4)])
    is_chosen = np.bincount(rows, minlength=len(excerpt)) > 0
    family = family.only(is_chosen[family.owners])
    if not family.later.any():
        return
    histories = _Histories(excerpt, family, rows)
    members = Excerpt(excerpt.snapshot, family.table, family.rows)

    yield histories.count("the number of rows", np.ones(len(members)))
    yield histories.rate()
    yield histories.amount("the time of the latest row", histories.latest, family.times)
    yield histories.amount("the time until the latest row", histories.latest, histories.lags)
    for name in members.of_kind("number")[:_MOST_COLUMNS]:
        yield from histories.of_numbers(name, np.nan_to_num(as_numbers(members.cells(name))))
    for name in members.of_kind("category")[:_MOST_COLUMNS]:
        codes = as_text(members.cells(name)).rank("dense").fill_null(0).to_numpy()
        for flags in indicators(codes, _MOST_VALUES).T.astype(float):
            yield histories.count(f"the number of rows of one {name!r}", flags)
            yield histories.average(f"the share of rows of one {name!r}", flags)
    for link in excerpt.snapshot.schema.links:
        if link.parent == family.table:
            # Two more entries, for the parents NULL and ABSENT.
            has_child = np.zeros(excerpt.snapshot.frames[family.table].height + 2, bool)
            has_child[excerpt.snapshot.parents(link)] = True
            yield histories.average(f"the share of rows with {link.child!r}", has_child[family.rows] * 1.0)
    for link in members.links:
        if link != family.link:
            yield histories.distinct(link.name, excerpt.snapshot.parents(link)[family.rows].clip(-1) + 1)


class _Histories:
    """The members of a family, by owner, and the ways to sum them up. Each takes the members that are `kept`."""

    def __init__(self, excerpt: Excerpt, family: Family, rows: Array) -> None:
        self.family = family
        self.rows = rows
        self.size = len(excerpt)
        self.ages = (family.times[-1] - excerpt.born[rows].astype(float)).clip(1)
        self.lags = family.times.astype(float) - excerpt.born[family.owners]
        first, _ = family.ends()
        self.parents = family.owners[first]
        """The rows that have any member."""
        self.is_among_many = excerpt.count(family)[family.owners] >= _MANY

        thinned = ~family.later | (np.random.default_rng(0).random(len(family.rows)) < 0.5)
        early = ~family.later | (self.lags < np.median(self.lags[family.later]))
        self.for_counts = (thinned, early)
        # Amounts always keep the first child, which may just repeat its parent as a payment does an invoice.
        is_first = np.bincount(first, minlength=len(family.rows)) > 0
        self.for_amounts = (thinned | is_first, early | is_first)

    def count(self, what: str, flags: Array) -> Summary:
        return Summary(what, self.rows, partial(self.total, flags), self.for_counts)

    def amount(self, what: str, reduce: Callable[[Array, Kept], Array], values: Array) -> Summary:
        return Summary(what, self.parents, partial(reduce, values), self.for_amounts)

    def average(self, what: str, values: Array) -> Summary:
        return replace(self.amount(what, self.mean, values), is_among_many=self.is_among_many)

    def of_numbers(self, name: str, values: Array) -> Iterator[Summary]:
        yield Summary(f"the total of {name!r}", self.rows, partial(self.total, values), self.for_amounts)
        yield self.average(f"the mean {name!r}", values)
        yield self.amount(f"the spread of {name!r}", self.spread, values)
        yield self.amount(f"the latest {name!r}", self.latest, values)
        yield self.amount(f"the largest {name!r}", self.largest, values)
        yield self.amount(f"the smallest {name!r}", self.smallest, values)

    def rate(self) -> Summary:
        def compute(kept: Kept) -> Array:
            rates: Array = self._counts(kept)[self.rows] / self.ages
            return rates

        return Summary("the rate of rows", self.rows, compute, self.for_counts)

    def distinct(self, name: str, codes: Array) -> Summary:
        def compute(kept: Kept) -> Array:
            base = codes.max() + 1
            pairs = np.sort(self.family.owners[kept] * base + codes[kept])
            return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // base, minlength=self.size)[self.rows]

        return Summary(f"the number of distinct {name!r}", self.rows, compute, self.for_counts)

    def total(self, values: Array, kept: Kept) -> Array:
        return self._sums(values, kept)[self.rows]

    def mean(self, values: Array, kept: Kept) -> Array:
        means: Array = self._sums(values, kept)[self.parents] / self._counts(kept)[self.parents]
        return means

    def spread(self, values: Array, kept: Kept) -> Array:
        counts = self._counts(kept)[self.parents]
        variances = (self.mean(values**2, kept) - self.mean(values, kept) ** 2).clip(0)
        return np.where(counts > 1, np.sqrt(variances * counts / (counts - 1).clip(1)), 0)

    def latest(self, values: Array, kept: Kept) -> Array:
        return values[self.family.ends(kept)[1]]

    def largest(self, values: Array, kept: Kept) -> Array:
        maxima = np.full(self.size, -np.inf)
        np.maximum.at(maxima, self.family.owners[kept], values[kept])
        return maxima[self.parents]

    def smallest(self, values: Array, kept: Kept) -> Array:
        return -self.largest(-values, kept)

    def _sums(self, values: Array, kept: Kept) -> Array:
        return np.bincount(self.family.owners[kept], values[kept], self.size)

    def _counts(self, kept: Kept) -> Array:
        return np.bincount(self.family.owners[kept], minlength=self.size)
