"""How well one column fits as a foreign key to one key, by name and by value."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import Match, key_name, match_column, match_table
from reldl.data.discovery.key_values import Values, is_unique
from reldl.data.discovery.words import names_entities, table_words
from reldl.data.snapshot.arrays import sampled

NEARLY_ALL = 0.95
_SOME = 0.2
"""Enough where the name is plain: deleted parents and partial exports leave many orphans."""
_WORDS = r"^\p{Lu}?[\p{Ll}\p{Lo}]+([ .,'-]+\pL+)*\.?$|^\p{Lu}+$|\s"


class Column:
    """A column that may hold keys, at either end of a foreign key. Its values are read only if they matter."""

    def __init__(self, findings: Findings, table: str, column: str) -> None:
        frame = findings.frames[table]
        key = findings.entries[table].get("primary_key")
        self.table = table
        self.series = frame[column]
        self.name = key_name(column)
        self.is_text = self.series.dtype == pl.String
        self.is_bytes = self.series.dtype == pl.Binary
        self.is_primary = key == (column,)
        self.is_keyless = key is None
        self.width = frame.width
        self.leads = key is None and column == frame.columns[0]
        self.stands_in = self.leads and not self.name.marker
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

    @property
    def is_main(self) -> bool:
        """Whether it is, or stands in for, its table's primary key."""
        return self.is_primary or self.stands_in

    def is_evident_key(self) -> bool:
        """Whether a unique column is a key under any name. Words, such as cities, are unique only by chance."""
        if self.is_main:
            return True
        if self.values.numeric:
            return self.is_keyless
        sample = self.series[sampled(len(self.series))]
        return self.is_text and sample.str.contains(_WORDS).sum() < 0.1 * len(sample)

    def extends(self, key: "Column") -> bool:
        """Whether this unique column holds the ids of `key`, whose table has the better claim to them."""
        if self.table == key.table or self._claim() >= key._claim():
            return False
        # Any two serial keys overlap, so of those only a shared name says that they are the same ids.
        is_namesake = self.name.stem and self.name.marker and self.name == key.name
        if not is_namesake and self.values.chance_in(key.values) > 1e-6:
            return False
        return self.values.share_in(key.values) >= NEARLY_ALL

    def lists_only_some(self, namesakes: list["Column"]) -> bool:
        """Beside the households in a table of sales, a survey of a third of them is no table of households."""
        is_own = match_table(self.table, self.series.name, self.table) or names_entities(self.table)
        if is_own or not (self.name.stem and self.name.marker):
            return False
        others = (column.values for column in namesakes if column.values.count > 2 * self.values.count)
        return any(self.values.share_in(values) >= 0.5 for values in others)

    def _claim(self) -> tuple[int, Match, bool, int]:
        is_own = match_table(self.table, self.series.name, self.table)
        return self.values.count, is_own, names_entities(self.table), self.width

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
    if column.is_primary:  # Two tables' own keys overlap by nature, so they need the other's name.
        is_own = match_table(column.table, column.series.name, column.table) == Match.EXACT
        if not key.is_primary or is_own:
            return Match.NONE
        if by_table == Match.EXACT:
            return by_table
        return by_column if by_column >= Match.SAME and column.extends(key) else Match.NONE
    if key.is_primary:
        return match
    if by_table == Match.EXACT and (column.is_text or key.leads or not key.name.stem):
        return by_table
    if by_column == Match.EXACT or (by_column == Match.SAME and key.name.is_keylike):
        return by_column
    if match and key.stands_in and column.values.repeats and (column.is_text or column.values.count >= 10):
        return match
    return Match.NONE


def fit_values(column: Column, key: Column, match: Match) -> Fit | None:
    """The weaker the name, the more the values must show."""
    if column.series.count() and column.is_bytes != key.is_bytes:
        return None  # They may spell the same ids, but no join would match them.
    ours = column.values
    theirs = key.values
    is_own_table = key.table == column.table
    is_plain = match > Match.HINT and column.name.is_keylike and key.is_primary and not is_own_table
    share = ours.share_in(theirs) if ours.count else float(is_plain)
    if share < (_SOME if is_plain else NEARLY_ALL):
        return None
    if is_own_table and _is_copy(column.series, key.series):
        return None
    if match and not (column.name.marker or is_own_table) and _is_small_count(ours, theirs):
        return None
    if not key.is_primary and match < Match.EXACT and not ours.repeats and ours.count >= theirs.count:
        return None  # Either could be the parent.
    if _numbers_own_rows(column, key):
        return None
    same_space = column.table.rpartition(".")[0] == key.table.rpartition(".")[0]
    length = len(table_words(key.table)) if match == Match.QUALIFIED else 0
    return Fit(key, match, share, (length, key.name == column.name, key.is_primary, same_space))


def _numbers_own_rows(column: Column, key: Column) -> bool:
    """Row numbers fit within those of any longer table, and each table may call its own by the same name."""
    ours = column.values
    is_counter = ours.is_dense and ours.count == len(column.series) and ours.codes[0] <= 1
    names_parent = match_table(column.table, column.series.name, key.table)
    return bool(is_counter and not names_parent and ours.count < NEARLY_ALL * key.values.count)


def _is_copy(column: pl.Series, key: pl.Series) -> bool:
    return column.dtype == key.dtype and (column == key).sum() * 2 > column.count()


def _is_small_count(ours: Values, keys: Values) -> bool:
    """Any small count fits within the first few values of a serial key."""
    is_thin = ours.count < 0.25 * keys.count and ours.chance_of_reach(keys) > 0.5
    return ours.numeric and is_thin and ours.chance_in(keys) > 0.05
