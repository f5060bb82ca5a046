"""Comparing a row's whole history with a part of it.

A trait that drives later activity matches half of the later rows almost as well as all of them. A stored summary
matches all of them far better.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from reldl.data.snapshot.cells import as_text
from reldl.task.audit.association import (
    FEWEST_ROWS,
    Youth,
    explained,
    group_means,
    group_numbers,
    indicators,
    ranks,
)
from reldl.task.audit.excerpt import Excerpt, Family
from reldl.task.audit.luck import holds_the_luck
from reldl.task.audit.summaries import Summary, order_of, summaries
from reldl.task.audit.undated import Undated
from reldl.utils.jit import Array

# Rank correlations with a summary.
_LOOSE = 0.3
_NEAR = 0.7
_CLOSE = 0.8
_MISFIT_RATIO = 0.3
"""A stored summary misses the whole history by less than this share of what it misses half of it by."""
_FAINTEST_BANDS = 0.05
_MOST_BANDS = 12
_FEWEST_CHANGES = 12


def stored_summaries(excerpt: Excerpt, inputs: list[Undated]) -> Iterator[tuple[Undated, str]]:
    """The inputs that match a summary of later rows at the end of the data, each with a name for that summary."""
    for family in excerpt.families if inputs else ():
        for undated, what in (*_latest_values(excerpt, family, inputs), *_matches(excerpt, family, inputs)):
            yield undated, f"{what} in {family.table!r} at the end of the data"


def _matches(excerpt: Excerpt, family: Family, inputs: list[Undated]) -> Iterator[tuple[Undated, str]]:
    comparable = [undated for undated in inputs if not undated.counts(family)]
    # A summary is of all rows, or of those that have descendants.
    candidates: dict[int, _Candidates] = {}
    for summary in summaries(excerpt, family) if comparable else ():
        if len(summary.rows) not in candidates:
            candidates[len(summary.rows)] = _Candidates(comparable, summary.rows)
        for undated, what in candidates[len(summary.rows)].matches(summary):
            # What the children repeat is bound to match their own summary of it.
            is_repeated = undated.table == family.table != excerpt.table and repr(undated.name) in what
            if not is_repeated:
                yield undated, what


def stored_lags(inputs: list[Undated], stamps: Mapping[str, Array]) -> Iterator[tuple[Undated, str]]:
    """The inputs that say how much later a time column was set, each with that column."""
    for stamp, lags in stamps.items():
        is_set = lags > 0
        lag_groups = group_numbers(lags[is_set])
        for undated in inputs if is_set.sum() >= FEWEST_ROWS else ():
            groups = undated.groups[is_set]
            target = indicators(groups) if undated.numbers is None else ranks(undated.numbers[is_set])
            if undated.role != "column" or explained(target, lag_groups) < _CLOSE:
                continue
            pending = undated.groups[~is_set]
            # A carrier is chosen before the parcel arrives, so it varies among those still on their way.
            is_chosen = len(pending) >= 5 and np.bincount(pending).max() < 0.9 * len(pending)
            # A priority fixes a due date to the second; how long something took fixes only a range.
            is_term = len(np.unique(groups)) <= _MOST_BANDS and explained(ranks(lags[is_set]), groups) > 0.999
            if not is_chosen and not is_term:
                yield undated, stamp


class _Candidates:
    """The inputs of some rows, laid out so that one product compares all of them with a summary."""

    def __init__(self, inputs: list[Undated], rows: Array) -> None:
        self._numeric = [
            (undated, undated.numbers[rows]) for undated in inputs if undated.numbers is not None
        ]
        self._ranks = np.array([ranks(numbers) for _, numbers in self._numeric]).reshape(-1, len(rows))
        self._banded = [undated for undated in inputs if 1 < undated.group_count <= _MOST_BANDS]
        bands = [np.unique(undated.groups[rows], return_inverse=True)[1] for undated in self._banded]
        self._bands = np.array(bands, np.int64).reshape(-1, len(rows))
        # Each input's bands get numbers of their own.
        cells = (self._bands + _MOST_BANDS * np.arange(len(bands))[:, None]).T.ravel()
        starts = np.arange(len(rows) + 1) * len(bands)
        self._members = csc_array((np.ones(len(cells)), cells, starts), (_MOST_BANDS * len(bands), len(rows)))
        self._sizes = self._members.sum(1).clip(1)

    def matches(self, summary: Summary) -> Iterator[tuple[Undated, str]]:
        fits = self._ranks @ summary.ranks
        is_average = summary.is_among_many is not None
        for index in np.flatnonzero(np.abs(fits) >= (_LOOSE if is_average else _NEAR)):
            undated, numbers = self._numeric[index]
            stored = self._ranks[index] * np.sign(fits[index])
            is_near = abs(fits[index]) >= _NEAR
            is_match = is_near and (_equals(numbers, summary) or _is_close(numbers, stored, summary))
            is_stored = is_match and not _foretells(stored, summary)
            if is_stored or (is_average and holds_the_luck(numbers, summary.halves)):
                yield undated, summary.what

        # These are means of unit ranks, so their squares add up to the share of the summary that is explained.
        means = self._members @ summary.ranks / self._sizes
        shares = (means**2 * self._sizes).reshape(-1, _MOST_BANDS).sum(1)
        for index in np.flatnonzero(shares >= _FAINTEST_BANDS):
            levels = means.reshape(-1, _MOST_BANDS)[index][self._bands[index]]
            if _is_band(levels, summary) and not _foretells(levels, summary):
                yield self._banded[index], f"bands of {summary.what}"


def _equals(numbers: Array, summary: Summary) -> bool:
    """Equality is evidence even in a handful of rows, if later descendants are needed to reach it."""
    telling = ~np.isclose(summary.whole, summary.rivals[1])
    return bool(telling.sum() > 1 and np.isclose(numbers, summary.whole, rtol=1e-3)[telling].mean() >= 0.8)


def _is_close(numbers: Array, ranked: Array, summary: Summary) -> bool:
    fit = ranked @ summary.ranks
    if len(ranked) < FEWEST_ROWS or abs(fit) < _CLOSE:
        return False
    # Being zero on the same rows is not enough: those may be rows of another kind.
    is_set = summary.whole != 0
    if abs(ranks(numbers[is_set]) @ ranks(summary.whole[is_set])) < 0.5:
        return False
    rival_misfit = min(1 - (ranked @ ranks(rival)) ** 2 for rival in summary.rivals)
    return bool(1 - fit**2 < _MISFIT_RATIO * rival_misfit - 1e-6)


def _is_band(levels: Array, summary: Summary) -> bool:
    """Whether thresholds on the summary give the column, as they give a loyalty tier."""
    in_order = np.sort(levels)

    def misplaced(order: Array) -> int:
        return int((levels[order] != in_order).sum())

    errors = misplaced(summary.order)
    if 20 * errors > len(levels):
        return False
    minority = len(levels) - np.unique(levels, return_counts=True)[1].max()
    bar = max(20 * errors, minority / 12, 6)
    return all(misplaced(order_of(rival)) >= bar for rival in summary.rivals)


def _foretells(stored: Array, summary: Summary) -> bool:
    """Whether the column is ahead of the summary, as a price is of the payments so far."""
    # What each row would hold if the column rose strictly with the summary.
    due = np.empty(len(stored))
    due[np.argsort(summary.whole)] = np.sort(stored)
    due = group_means(due, np.unique(summary.whole, return_inverse=True)[1])
    nothing_yet = (summary.whole == 0) & (due < -0.5 * stored.std())
    if nothing_yet.sum() >= 3 and stored[nothing_yet].mean() > 0.5 * due[nothing_yet].mean():
        return True
    return Youth.of(due, stored).foretells


def _latest_values(excerpt: Excerpt, family: Family, inputs: list[Undated]) -> Iterator[tuple[Undated, str]]:
    """The categories and links that repeat those of the latest descendant, where the first one's differ."""
    first, last = family.ends()
    ends_later = family.later[last]
    first = first[ends_later]
    last = last[ends_later]
    snapshot = excerpt.snapshot
    own = {undated.name: undated for undated in inputs if undated.table == excerpt.table}
    stored_codes = _codes(Excerpt(snapshot, excerpt.table, excerpt.rows[family.owners[last]]))
    if not stored_codes:
        return
    first_codes = _codes(Excerpt(snapshot, family.table, family.rows[first]))
    last_codes = _codes(Excerpt(snapshot, family.table, family.rows[last]))
    for (other, domain), latest in last_codes.items():
        changed = first_codes[other, domain].ne_missing(latest).to_numpy()
        for (column, our_domain), stored in stored_codes.items() if changed.sum() >= _FEWEST_CHANGES else ():
            is_comparable = our_domain == domain and column in own
            if is_comparable and stored.eq_missing(latest).to_numpy()[changed].mean() >= 0.9:
                yield own[column], f"the latest {other!r}"


def _codes(excerpt: Excerpt) -> dict[tuple[str, str | None], pl.Series]:
    """Each category and link, by its name and the table that it points at."""
    codes: dict[tuple[str, str | None], pl.Series] = {}
    for column in excerpt.of_kind("category"):
        codes[column, None] = as_text(excerpt.cells(column))
    for link in excerpt.links:
        codes[link.name, link.parent] = pl.Series(excerpt.snapshot.parents(link)[excerpt.rows])
    return codes
