"""What an application might store on a row about its descendants: counts, totals, means and latest values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from reldl.data.snapshot.cells import as_numbers, as_text
from reldl.task.audit.association import indicators, ranks
from reldl.task.audit.excerpt import Excerpt, Family
from reldl.utils.jit import Array

_MOST_COLUMNS = 32
_MOST_VALUES = 8


@dataclass(frozen=True)
class Summary:
    """One number for each of an excerpt's `rows`, from all of its descendants or from fewer of the later ones."""

    what: str
    rows: Array
    compute: Callable[[Array | slice], Array]
    """From the members of the family that are kept."""
    subsets: tuple[Array, Array]

    @cached_property
    def whole(self) -> Array:
        return self.compute(slice(None))

    @cached_property
    def ranks(self) -> Array:
        return ranks(self.whole)

    @cached_property
    def rivals(self) -> list[Array]:
        """Without a random half of the later descendants, and without the latest half."""
        return [self.compute(kept) for kept in self.subsets]


def summaries(excerpt: Excerpt, family: Family) -> Iterator[Summary]:
    owners = family.owners
    first, _ = family.ends()
    lags = family.times.astype(float) - excerpt.born[owners]
    thinned = ~family.later | (np.random.default_rng(0).random(len(owners)) < 0.5)
    early = ~family.later | (lags < np.median(lags[family.later]))
    # Amounts always keep the first child, which may just repeat its parent as a payment does an invoice.
    is_first = np.bincount(first, minlength=len(owners)) > 0
    for_counts = (thinned, early)
    for_amounts = (thinned | is_first, early | is_first)
    everyone = np.arange(len(excerpt))
    parents = owners[first]

    def total(values: Array, kept: Array | slice) -> Array:
        return np.bincount(owners[kept], values[kept], len(excerpt))

    def mean(values: Array, kept: Array | slice) -> Array:
        means: Array = total(values, kept)[parents] / total(ones, kept)[parents]
        return means

    def latest(values: Array, kept: Array | slice) -> Array:
        return values[family.ends(kept)[1]]

    def largest(values: Array, kept: Array | slice) -> Array:
        maxima = np.full(len(excerpt), -np.inf)
        np.maximum.at(maxima, owners[kept], values[kept])
        return maxima[parents]

    def smallest(values: Array, kept: Array | slice) -> Array:
        return -largest(-values, kept)

    ones = np.ones(len(owners))
    members = Excerpt(excerpt.snapshot, family.table, family.rows)
    yield Summary("the number of rows", everyone, partial(total, ones), for_counts)
    yield Summary("the time of the latest row", parents, partial(latest, family.times), for_amounts)
    yield Summary("the time until the latest row", parents, partial(latest, lags), for_amounts)
    for name in members.of_kind("number")[:_MOST_COLUMNS]:
        values = np.nan_to_num(as_numbers(members.cells(name)))
        yield Summary(f"the total of {name!r}", everyone, partial(total, values), for_amounts)
        for word, function in (
            ("mean", mean),
            ("latest", latest),
            ("largest", largest),
            ("smallest", smallest),
        ):
            yield Summary(f"the {word} {name!r}", parents, partial(function, values), for_amounts)
    for name in members.of_kind("category")[:_MOST_COLUMNS]:
        codes = as_text(members.cells(name)).rank("dense").fill_null(0).to_numpy()
        for flags in indicators(codes, _MOST_VALUES).T:
            yield Summary(f"the number of rows of one {name!r}", everyone, partial(total, flags), for_counts)
