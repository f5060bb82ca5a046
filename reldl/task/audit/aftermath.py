"""What is known to have happened to an excerpt's rows after they came to be."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from reldl.task.audit.association import indicators
from reldl.task.audit.excerpt import Excerpt, Family
from reldl.task.audit.undated import Undated
from reldl.utils.jit import Array

_MOST_KINDS = 8
_FIXED = 0.7
"""An event may well make a next one likelier. Only one that all but settles it is suspect."""


class Stream(NamedTuple):
    """Rows that arrived later."""

    what: str
    family: Family


class Outcome(NamedTuple):
    """Something that has happened to some of the rows by the end of the data."""

    what: str
    happened: Array
    source: tuple[str, str]
    """The table and the column or link that record it."""
    happens_once: bool
    least_share: float = 0
    """An input that explains less of it has nothing to do with it."""


def streams(excerpt: Excerpt, named: Collection[str]) -> Iterator[Stream]:
    """Each family's later rows, and those of each kind if the task tells kinds apart by a `named` column."""
    for family in excerpt.families:
        family = family.only(family.later)
        yield Stream(f"rows of {family.table!r}", family)
        members = Excerpt(excerpt.snapshot, family.table, family.rows)
        for column in members.of_kind("category", "number"):
            if column in named and members.cells(column).n_unique() <= _MOST_KINDS:
                for is_kind in indicators(members.groups(column), _MOST_KINDS).T:
                    if is_kind.any():
                        yield Stream(f"rows of {family.table!r} with one {column!r}", family.only(is_kind))


def outcomes(
    excerpt: Excerpt, later_rows: list[Stream], stamps: Mapping[str, Array], label_parts: list[Undated]
) -> Iterator[Outcome]:
    """Later descendants and siblings, the times in `stamps` being set, and what the label is computed from."""
    for what, family in later_rows:
        counts = excerpt.count(family)
        usual = np.median(counts[counts > 0])
        source = family.table, family.link.name
        yield Outcome(
            f"later {what}", counts > 0, source, happens_once=bool(np.mean(counts[counts > 0] == 1) >= 0.9)
        )
        yield Outcome(f"later {what}", counts > usual, source, happens_once=False)
    for column, lags in stamps.items():
        yield Outcome(f"the later time {column!r}", lags > 0, (excerpt.table, column), happens_once=True)
    for part in label_parts:
        for flag in part.flags.T.astype(bool):
            for happened in (flag, ~flag):
                yield Outcome(f"the label's {part.name!r}", happened, part.key, happens_once=False)
    yield from _later_siblings(excerpt)


def _later_siblings(excerpt: Excerpt) -> Iterator[Outcome]:
    """Whether each row's parent got another row, and whether it did so soon."""
    if not excerpt.snapshot.schema[excerpt.table].time:
        return
    for link in excerpt.links:
        waits = _waits(excerpt, excerpt.snapshot.parents(link))
        if np.isfinite(waits).any():
            what = f"later rows of the same {link.name!r}"
            source = excerpt.table, link.name
            yield Outcome(what, np.isfinite(waits), source, happens_once=False, least_share=_FIXED)
            yield Outcome(
                what,
                waits <= np.median(waits[np.isfinite(waits)]),
                source,
                happens_once=False,
                least_share=_FIXED,
            )


def _waits(excerpt: Excerpt, parents: Array) -> Array:
    """The time from each row until its parent's next one, or infinity."""
    times = excerpt.snapshot.times(excerpt.table)
    is_wanted = np.zeros(max(parents.max(), 0) + 3, bool)  # The last two stand for NULL and ABSENT.
    is_wanted[parents[excerpt.rows]] = True
    is_wanted[-2:] = False
    siblings = np.flatnonzero(
        is_wanted[parents] & (times >= excerpt.born.min()) & (times <= excerpt.born.max())
    )
    if len(siblings) > 32 * len(excerpt):
        return np.full(len(excerpt), np.inf)
    order = np.lexsort([times[siblings], parents[siblings]])
    gaps = np.diff(times[siblings[order]]).astype(float)
    waits = np.full(len(siblings) + 1, np.inf)
    waits[order[:-1]] = np.where(np.diff(parents[siblings[order]]) == 0, gaps, np.inf)
    positions = np.where(parents[excerpt.rows] >= 0, np.searchsorted(siblings, excerpt.rows), -1)
    return waits[positions]
