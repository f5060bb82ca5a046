"""The inputs that no time dates, each as one value for every row of an excerpt.

A clock says when a row came to be. It does not say when the row's cells took their present values, when children
without a clock of their own were added, or which children have since been deleted.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from reldl.task.audit.association import group_numbers
from reldl.task.audit.excerpt import Excerpt, Family, some_of
from reldl.utils.jit import Array
from reldl.utils.times import DAY

Role = Literal["column", "link", "children", "dated children"]

_THRESHOLDS = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
_MOST_VALUES = 12
_MOST_PAIRS = 512
_RAREST_VALUE = 0.005
_NEARLY_ALL = 0.9
_LONGEST_START = 0.2
"""The first part of a row's life is at most this share of the data's span."""


@dataclass(frozen=True, eq=False)
class Undated:
    """One input, as a model would see it from each row of an excerpt."""

    table: str
    name: str
    """The column or link of `table` that is left out if the input proves to be written later."""
    role: Role
    groups: Array
    """Its values in a few groups, of which 0 is for missing ones."""
    numbers: Array | None = None
    items: Array | None = None
    """Flags for the common items of a list, or words of a text."""
    start: int = 0
    """How long after a row's own time the value is complete."""

    @property
    def key(self) -> tuple[str, str]:
        return self.table, self.name

    @property
    def subject(self) -> str:
        """How a reason refers to it."""
        return "it" if self.role in ("column", "link") else "the number of its rows"

    def counts(self, family: Family) -> bool:
        """Whether it counts the family's rows, or those that they descend through. It then rightly matches them."""
        is_on_the_way = self.table in (family.table, family.link.parent)
        return self.role == "dated children" or (self.role == "children" and is_on_the_way)

    @cached_property
    def group_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.groups)))

    @cached_property
    def flags(self) -> Array:
        """`[rows, questions]`: is it missing, is it this common value, is it above this threshold?"""
        if self.numbers is None:
            sizes = np.bincount(self.groups)
            sizes[1:2] *= self.role != "link"  # Which parents are too rare to have a group is chance.
            commonest = np.argsort(-sizes, kind="stable")[:_MOST_VALUES]
            flags = self.groups[:, None] == commonest[sizes[commonest] >= _RAREST_VALUE * len(self.groups)]
        else:
            known = np.sort(self.numbers[self.groups > 0])
            positions = (np.array(_THRESHOLDS) * len(known)).astype(int)
            thresholds = np.unique(known[positions]) if len(known) else known
            is_lowest = self.numbers[:, None] == thresholds[:1]  # Often a zero that stands for "none".
            flags = np.column_stack([self.groups == 0, is_lowest, self.numbers[:, None] > thresholds])
        if self.items is not None:
            flags = np.hstack([flags, self.items])
        varies = flags.any(0) & ~flags.all(0)
        return np.ascontiguousarray(flags[:, varies], np.float32)


def undated_inputs(excerpt: Excerpt, lags: Mapping[str, Array]) -> Iterator[Undated]:
    """The rows' columns and links, and what their children tell of them.

    Args:
        excerpt: The rows.
        lags: For each column of times later than their rows, how much later each is.
    """
    yield from own_inputs(excerpt, lags)
    for family in excerpt.children:
        # A row's place in a tree of its own table is judged through the link itself.
        if len(family.rows) and family.table != excerpt.table:
            is_dated = _is_dated(excerpt, family)
            yield _first_children(excerpt, family) if is_dated else _all_children(excerpt, family)
            yield from _content(excerpt, family, is_dated)
    children = {excerpt.table, *(family.table for family in excerpt.children)}
    for family in excerpt.families:
        if family.table not in children:
            yield from _content(excerpt, family, is_dated=True)


def own_inputs(excerpt: Excerpt, lags: Mapping[str, Array]) -> Iterator[Undated]:
    table = excerpt.snapshot.schema[excerpt.table]
    for column in excerpt.inputs:
        numbers = lags[column] if column in lags else excerpt.numbers(column)
        # What names a row is not changed, and its clock is judged when the schema is inferred.
        if column != table.time and (column in lags or column not in table.primary_key):
            groups = excerpt.groups(column) if numbers is None else group_numbers(numbers)
            yield Undated(excerpt.table, column, "column", groups, numbers, excerpt.items(column))
    for link in excerpt.links:
        yield Undated(excerpt.table, link.name, "link", excerpt.link_groups(link))


def _is_dated(excerpt: Excerpt, family: Family) -> bool:
    """Whether the children's times are their own, and neither inherited from these rows nor copied from them."""
    table = excerpt.snapshot.schema[family.table]
    if not table.is_timed or table.known_after:
        return table.is_timed
    # A time of their own is doubted only if having such children tells the rows apart.
    is_universal = np.mean(excerpt.count(family) > 0) >= 0.98 and table.time
    if not excerpt.is_dated or is_universal:
        return True
    lags = family.times - excerpt.born[family.owners]
    return bool((np.abs(lags) <= DAY).mean() < _NEARLY_ALL)


def _all_children(excerpt: Excerpt, family: Family) -> Undated:
    counts = excerpt.count(family).astype(float)
    return Undated(family.table, family.link.name, "children", group_numbers(counts), counts)


def _first_children(excerpt: Excerpt, family: Family) -> Undated:
    """Those from the start of each row's life. If rows are deleted, even these depend on how it went on."""
    lags = family.times - excerpt.born[family.owners]
    first, _ = family.ends()
    span = family.times[-1] - excerpt.born.min()
    start = int(min(np.quantile(lags[first], _NEARLY_ALL), _LONGEST_START * span))
    counted = _all_children(excerpt, family.only(lags <= start))
    return replace(counted, role="dated children", start=max(start, 0))


def _content(excerpt: Excerpt, family: Family, is_dated: bool) -> Iterator[Undated]:
    """The descendants' columns. Dated rows are true at their own time, unless they describe their parent."""
    first, last = family.ends()
    has_several = some_of(np.flatnonzero(first != last), _MOST_PAIRS)
    pairs = np.concatenate([first[has_several], last[has_several]])
    oldest_and_newest = Excerpt(excerpt.snapshot, family.table, family.rows[pairs])
    is_side_table = len(has_several) <= 0.01 * len(first) and _comes_first(excerpt, family)
    family = family.only(first) if is_dated else family
    members = Excerpt(excerpt.snapshot, family.table, family.rows)
    for column in members.of_kind("number", "category", "text", "list"):
        if (
            not is_dated
            or is_side_table
            or (len(pairs) and _repeats(*np.split(oldest_and_newest.groups(column), 2)))
        ):
            yield _lifted(excerpt, family, members, column)


def _comes_first(excerpt: Excerpt, family: Family) -> bool:
    """Whether most rows of another family follow these. A row that comes last may rightly sum the others up."""

    def usual_lag(rows: Family) -> float:
        return float(np.median(rows.times - excerpt.born[rows.owners].astype(float)))

    return any(usual_lag(other) > usual_lag(family) for other in excerpt.families)


def _repeats(oldest: Array, newest: Array) -> bool:
    """Whether a parent's first and last child agree far more often than strangers do, if only in being set."""
    default = np.bincount(oldest).argmax()
    for ours, theirs in ((oldest, newest), (oldest == default, newest == default)):
        among_strangers = np.count_nonzero(ours != np.roll(theirs, 1))
        if among_strangers > 20 * np.count_nonzero(ours != theirs) + 3:
            return True
    return False


def _lifted(excerpt: Excerpt, family: Family, members: Excerpt, column: str) -> Undated:
    """For each parent, its children's largest number or rarest value."""
    random = np.random.default_rng(0)
    counts = excerpt.count(family)
    # A parent without children borrows another's value, since the children's presence is judged apart.
    donors = np.where(
        counts > 0, np.arange(len(excerpt)), random.choice(np.flatnonzero(counts), len(excerpt))
    )
    numbers = members.numbers(column)
    if numbers is None:
        rarest = np.zeros(len(excerpt), np.int64)
        np.maximum.at(rarest, family.owners, members.groups(column))
        return Undated(family.table, column, "column", rarest[donors])
    largest = np.full(len(excerpt), np.nan)
    np.fmax.at(largest, family.owners, numbers)
    return Undated(family.table, column, "column", group_numbers(largest[donors]), largest[donors])
