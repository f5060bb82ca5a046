"""Evidence from descendants: columns that match a summary of them at the end of the data.

A trait that merely drives later activity matches half of the later rows almost as well as all of
them. A stored summary matches all of them far better.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_text
from reldl.task.audit.association import FEWEST_ROWS, Youth, group_means, ranks
from reldl.task.audit.excerpt import Excerpt, Family
from reldl.task.audit.summaries import Summary, summaries
from reldl.utils.jit import Array

_CLOSE = 0.8
_MISFIT_RATIO = 0.3
_MOST_BANDS = 12


def stored_summaries(excerpt: Excerpt) -> dict[str, str]:
    found: dict[str, str] = {}
    for family in excerpt.families if excerpt.of_kind("number", "category") or excerpt.links else ():
        for column, what in (*_latest_values(excerpt, family), *_matches(excerpt, family)):
            found.setdefault(column, f"it matches {what} in {family.table!r} at the end of the data")
    return found


def _matches(excerpt: Excerpt, family: Family) -> Iterator[tuple[str, str]]:
    columns = excerpt.of_kind("number", "category")
    banded = [x for x in columns if 1 < np.count_nonzero(np.bincount(excerpt.groups[x])) <= _MOST_BANDS]
    ranked: dict[tuple[str, int], Array] = {}
    for summary in summaries(excerpt, family) if banded or excerpt.numbers else ():
        rows = summary.rows
        for column, numbers in excerpt.numbers.items():
            if (column, len(rows)) not in ranked:
                ranked[column, len(rows)] = ranks(numbers[rows])
            stored = ranked[column, len(rows)]
            matches = _equals(numbers[rows], stored, summary) or _is_close(numbers[rows], stored, summary)
            if matches and not _foretells(excerpt, stored * np.sign(stored @ summary.ranks), summary):
                yield column, summary.what
        for column in banded:
            levels = group_means(summary.ranks, excerpt.groups[column][rows])
            if _is_band(levels, summary) and not _foretells(excerpt, levels, summary):
                yield column, f"bands of {summary.what}"


def _equals(numbers: Array, ranked: Array, summary: Summary) -> bool:
    """Equality is evidence even in a handful of rows, if later descendants are needed to reach it."""
    if ranked @ summary.ranks < 0.7:
        return False
    telling = ~np.isclose(summary.whole, summary.rivals[1])
    return bool(telling.sum() > 1 and np.isclose(numbers, summary.whole, rtol=1e-3)[telling].mean() >= 0.8)


def _is_close(numbers: Array, ranked: Array, summary: Summary) -> bool:
    fit = ranked @ summary.ranks
    if len(ranked) < FEWEST_ROWS or abs(fit) < _CLOSE:
        return False
    # Being zero on the same rows is not enough: those may be rows of another kind.
    if abs(ranks(numbers[summary.whole != 0]) @ ranks(summary.whole[summary.whole != 0])) < 0.5:
        return False
    return all(1 - fit**2 < _MISFIT_RATIO * (1 - (ranked @ ranks(x)) ** 2) - 1e-6 for x in summary.rivals)


def _is_band(levels: Array, summary: Summary) -> bool:
    """Whether thresholds on the summary give the column, as they give a loyalty tier."""
    # Levels are means of unit ranks, so this is the share of the summary that the column explains.
    if levels @ levels < 0.05:
        return False
    shuffled = np.random.default_rng(0).permutation(len(levels))
    in_order = np.sort(levels)

    def misplaced(values: Array) -> int:
        return int((levels[shuffled[np.argsort(values[shuffled], kind="stable")]] != in_order).sum())

    minority = len(levels) - np.unique(levels, return_counts=True)[1].max()
    bar = max(20 * misplaced(summary.whole), minority / 12, 6)
    return bar <= len(levels) and all(misplaced(rival) >= bar for rival in summary.rivals)


def _foretells(excerpt: Excerpt, stored: Array, summary: Summary) -> bool:
    """Whether the column is ahead of the summary, as a price is of the payments so far."""
    # What each row would hold if the column rose strictly with the summary.
    due = np.empty(len(stored))
    due[np.argsort(summary.whole)] = np.sort(stored)
    due = group_means(due, np.unique(summary.whole, return_inverse=True)[1])
    nothing_yet = (summary.whole == 0) & (due < -0.5 * stored.std())
    if nothing_yet.sum() >= 3 and stored[nothing_yet].mean() > 0.5 * due[nothing_yet].mean():
        return True
    places = np.full(len(excerpt), -1)
    places[summary.rows] = np.arange(len(summary.rows))
    youngest_first = places[excerpt.youngest_first]
    return Youth.of(due, stored, youngest_first[youngest_first >= 0]).foretells


def _latest_values(excerpt: Excerpt, family: Family) -> Iterator[tuple[str, str]]:
    """The categories and links that repeat those of the latest descendant, where the first one's differ."""
    first, last = family.ends()
    ends_later = family.later[last]
    first = first[ends_later]
    last = last[ends_later]
    snapshot = excerpt.snapshot
    owners = excerpt.rows[family.owners[last]]
    stored_codes = _codes(Excerpt(snapshot, excerpt.table, owners, excerpt.via, excerpt.inputs))
    if not stored_codes:
        return
    first_codes = _codes(Excerpt(snapshot, family.table, family.rows[first]))
    last_codes = _codes(Excerpt(snapshot, family.table, family.rows[last]))
    for (other, domain), latest in last_codes.items():
        changed = first_codes[other, domain].ne_missing(latest).to_numpy()
        if changed.sum() < 12:
            continue
        for (column, our_domain), stored in stored_codes.items():
            if our_domain == domain and stored.eq_missing(latest).to_numpy()[changed].mean() >= 0.9:
                yield column, f"the latest {other!r}"


def _codes(excerpt: Excerpt) -> dict[tuple[str, str | None], pl.Series]:
    """Each category and link, by its name and the table that it points at."""
    codes: dict[tuple[str, str | None], pl.Series] = {}
    for column in excerpt.of_kind("category"):
        codes[column, None] = as_text(excerpt.cells(column))
    for link in excerpt.links:
        codes[link.name, link.parent] = pl.Series(excerpt.snapshot.parents(link)[excerpt.rows])
    return codes
