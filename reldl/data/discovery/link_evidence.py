"""How well one column fits as a foreign key to one key, by name and by value."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import SERIAL, Match, key_name, match_column, match_table
from reldl.data.discovery.key_values import Values, is_unique
from reldl.data.discovery.words import CODES, ENTITIES, EVENTS, table_words

_NEARLY_ALL = 0.95
_SOME = 0.2
"""Enough where the name is plain: deleted parents and partial exports leave many orphans."""
_NOUNS = CODES | ENTITIES | EVENTS


class Column:
    """A column that may hold keys, at either end of a foreign key. Its values are read only if they matter."""

    def __init__(self, findings: Findings, table: str, column: str) -> None:
        frame = findings.frames[table]
        key = findings.entries[table].get("primary_key")
        self.table = table
        self.series = frame[column]
        self.name = key_name(column)
        self.is_text = self.series.dtype == pl.String
        self.is_primary = key == (column,)
        self.stands_in = key is None and not self.name.marker and column == frame.columns[0]
        """The first column of a table with no key may be one under any name."""

    @cached_property
    def values(self) -> Values:
        return Values(self.series)

    def can_be_referenced(self) -> bool:
        if self.is_primary:
            return True
        if self.name.is_amount and not self.is_text:
            return False
        return len(self.series) > 1 and not self.series.has_nulls() and is_unique(self.series)

    def __str__(self) -> str:
        return f"{self.table}.{self.series.name}"


@dataclass(frozen=True)
class Fit:
    """The evidence that a column refers to `key`."""

    key: Column
    match: Match
    share: float
    """Of the column's distinct values, those that are among the keys."""
    closeness: tuple[int, ...]
    """Settles between names that match equally."""


def match_names(column: Column, key: Column) -> Match:
    """How plainly the column's name points at the key."""
    if column is key or (column.name.is_amount and not column.is_text):
        return Match.NONE
    by_column = match_column(column.series.name, key.table, key.series.name)
    by_table = match_table(column.table, column.series.name, key.table)
    match = max(by_table, by_column)
    if column.table == key.table:  # In orders, order_number is another name for the row itself.
        return match if key.is_primary and match < Match.SAME else Match.NONE
    if column.is_primary:  # Two tables' own keys overlap by nature, so only the other's name will do.
        is_own = match_table(column.table, column.series.name, column.table) == Match.EXACT
        return by_table if key.is_primary and by_table == Match.EXACT and not is_own else Match.NONE
    if key.is_primary:
        return match
    if by_table == Match.EXACT and (column.is_text or key.stands_in or not key.name.stem):
        return by_table
    if by_column == Match.EXACT or (by_column == Match.SAME and key.name.is_keylike):
        return by_column
    if match and key.stands_in and column.values.repeats and (column.is_text or column.values.count >= 10):
        return match
    return Match.NONE


def fit_values(column: Column, key: Column, match: Match) -> Fit | None:
    """The weaker the name, the more the values must show."""
    ours = column.values
    theirs = key.values
    is_own_table = key.table == column.table
    is_plain = match > Match.HINT and column.name.is_keylike and key.is_primary and not is_own_table
    share = ours.share_in(theirs) if ours.count else float(is_plain)
    if share < (_SOME if is_plain else _NEARLY_ALL):
        return None
    if is_own_table and _is_copy(column.series, key.series):
        return None
    if match and not (column.name.marker or is_own_table) and _is_small_count(ours, theirs):
        return None
    if not key.is_primary and match < Match.EXACT and not ours.repeats and ours.count >= theirs.count:
        return None  # Either could be the parent.
    same_space = column.table.rpartition(".")[0] == key.table.rpartition(".")[0]
    length = len(table_words(key.table)) if match == Match.QUALIFIED else 0
    return Fit(key, match, share, (length, key.name == column.name, key.is_primary, same_space))


def beats_chance(column: Column, key: Column, rivals: int) -> bool:
    """Whether values alone could show a foreign key. The more `rivals` there are for the key, the more fit by luck."""
    name = column.name
    if name.is_amount or not name.stem or column is key:
        return False
    ours = column.values
    theirs = key.values
    if not 2 <= ours.count <= theirs.count or ours.numeric != theirs.numeric or ours.largest > theirs.largest:
        return False
    # Serial keys show only by where they end. That says nothing of round sizes, which coincide,
    # nor for a user_id, which names a table that is not there.
    is_serial = ours.numeric and name.marker in SERIAL and ours.repeats and name.stem[-1] not in _NOUNS
    ends_alike = ours.count >= 50 and ours.largest >= 0.99 * theirs.largest and theirs.count % 50
    if is_serial and ends_alike and ours.chance_of_reach(theirs) * rivals < 0.01:
        return True
    if theirs.is_dense or not theirs.holds(ours.codes[-4:]).all():  # A cheap first look.
        return False
    is_snug = ours.count * 2 >= theirs.count and CODES.isdisjoint(name.stem)
    return ours.chance_in(theirs) * rivals < (0.2 if is_snug else 1e-4)


def _is_copy(column: pl.Series, key: pl.Series) -> bool:
    return column.dtype == key.dtype and (column == key).sum() * 2 > column.count()


def _is_small_count(ours: Values, keys: Values) -> bool:
    """Any small count fits within the first few values of a serial key."""
    is_thin = ours.count < 0.25 * keys.count and ours.chance_of_reach(keys) > 0.5
    return ours.numeric and is_thin and ours.chance_in(keys) > 0.05
