"""Finding links where none is declared, from names, types, uniqueness and containment together."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from math import log

import polars as pl

from reldl.discovery.findings import Findings
from reldl.discovery.key_names import SERIAL, Match, hooks, key_name, match_column, match_table
from reldl.discovery.key_values import Values, is_unique
from reldl.discovery.words import CODES, table_words
from reldl.errors import Error
from reldl.schema import Link

_NEARLY_ALL = 0.95
_SOME = 0.2
"""Enough where the name is plain: deleted parents and partial exports leave many orphans."""
_WHY = {
    Match.EXACT: "Named after that table",
    Match.SAME: "Named like that key",
    Match.QUALIFIED: "Its name points at that table",
    Match.HINT: "Its name hints at that table",
    Match.NONE: "Too close a fit for chance",
}


class Column:
    def __init__(self, findings: Findings, table: str, column: str) -> None:
        frame, key = findings.frames[table], findings.entries[table].get("primary_key")
        self.table, self.series, self.is_primary = table, frame[column], key == (column,)
        self.stands_in = key is None and column == frame.columns[0]
        """The first column of a table with no key may be one under any name."""
        self.name = key_name(column)
        self.hooks = hooks(self.name.stem)

    @cached_property
    def values(self) -> Values:
        return Values(self.series)

    def __str__(self) -> str:
        return f"{self.table}.{self.series.name}"


@dataclass(frozen=True)
class Fit:
    key: Column
    match: Match
    share: float
    closeness: tuple[bool | int, ...]
    """Settles between names that match equally."""


def find_links(findings: Findings, undeclared: list[str], *, by_name_only: bool) -> None:
    """Give links to the `undeclared` tables."""
    columns = {
        name: [Column(findings, name, x) for x in findings.key_candidates(name)] for name in findings.frames
    }
    keys = [
        (x, x.hooks | hooks(table_words(x.table))) for xs in columns.values() for x in xs if _is_target(x)
    ]
    primary = [key for key, _ in keys if key.is_primary]
    for name in undeclared:
        found = {}
        for column in columns[name]:
            if column.series.name not in findings.entries[name].get("ignore", ()):
                near = [key for key, tags in keys if key.table == name or not tags.isdisjoint(column.hooks)]
                if fit := _best(findings, column, _fits(column, near, primary, by_name_only)):
                    found[column.series.name] = fit
        # Beside product_id, product_name is a copy and not a second link.
        linked = {fit.key.table for fit in found.values() if fit.key.is_primary}
        for label, fit in found.items():
            if fit.key.is_primary or fit.key.table not in linked:
                held = f"{fit.share:.0%} of its distinct values are in {fit.key}"
                why = f"{_WHY[fit.match]}; {held if findings.frames[name][label].count() else 'it is empty'}."
                findings.add_link(Link(name, (label,), fit.key.table, (fit.key.series.name,)), why)


def _is_target(column: Column) -> bool:
    series = column.series
    plausible = column.name.is_keylike or series.dtype == pl.String or not column.name.is_amount
    return column.is_primary or (
        plausible and not series.has_nulls() and len(series) > 1 and is_unique(series)
    )


def _fits(column: Column, near: list[Column], primary: list[Column], by_name_only: bool) -> list[Fit]:
    matches = {key: match for key in near if key is not column and (match := _match(column, key))}
    plain = {key: match for key, match in matches.items() if match > Match.HINT}
    # A column that plainly names one table is no link to another, whatever its values.
    names_table = any(key.is_primary for key in plain) and column.name.marker
    fits = [
        _fit(column, key, match) for key, match in (plain if names_table or by_name_only else matches).items()
    ]
    if not any(fits) and not (names_table or by_name_only or column.is_primary):
        fits = [_fit(column, key, Match.NONE) for key in primary if _beats_chance(column, key, len(primary))]
    return [fit for fit in fits if fit]


def _match(column: Column, key: Column) -> Match:
    name, is_text = column.name, column.series.dtype == pl.String
    by_column = match_column(column.series.name, key.table, key.series.name)
    by_table = match_table(column.table, column.series.name, key.table)
    if name.is_amount and not is_text:
        return Match.NONE
    if column.table == key.table:
        match = max(by_table, by_column)
        return match if key.is_primary and match < Match.SAME else Match.NONE
    if column.is_primary:  # Two tables' own keys overlap by nature, so only the other's name will do.
        is_own = match_table(column.table, column.series.name, column.table) == Match.EXACT
        return by_table if key.is_primary and by_table == Match.EXACT and not is_own else Match.NONE
    if key.is_primary:
        return max(by_table, by_column)
    if by_table == Match.EXACT and (is_text or (key.name.marker and not key.name.stem)):
        return by_table
    is_same_key = by_column == Match.SAME and (key.name.is_keylike or key.stands_in)
    return by_column if by_column == Match.EXACT or is_same_key else Match.NONE


def _fit(column: Column, key: Column, match: Match) -> Fit | None:
    ours, theirs = column.values, key.values
    is_plain = match > Match.HINT and column.name.is_keylike and key.is_primary and key.table != column.table
    share = ours.share_in(theirs) if ours.count else float(is_plain)
    if share < (_SOME if is_plain else _NEARLY_ALL):
        return None
    # Any small count fits within a serial key, so an unmarked name needs more than its first few.
    if match and ours.numeric and not column.name.marker and key.table != column.table:
        is_thin = ours.count < 0.25 * theirs.count and ours.chance_of_reach(theirs) > 0.5
        if is_thin and ours.chance_in(theirs) > 0.05:
            return None
    if not key.is_primary and match < Match.EXACT and not ours.repeats and ours.count >= theirs.count:
        return None  # Either could be the parent.
    if (
        key.table == column.table
        and (column.series.cast(pl.String) == key.series.cast(pl.String)).sum() * 2 > column.series.count()
    ):
        return None
    same_space = column.table.rpartition(".")[0] == key.table.rpartition(".")[0]
    length = len(table_words(key.table)) if match == Match.QUALIFIED else 0
    return Fit(key, match, share, (length, key.name == column.name, key.is_primary, same_space))


def _beats_chance(column: Column, key: Column, rivals: int) -> bool:
    """Whether values alone show a link. With many keys to choose from, some fit by luck."""
    name = column.name
    if name.is_amount or not name.stem:
        return False
    ours, theirs = column.values, key.values
    if ours.count < 2 or ours.numeric != theirs.numeric or ours.count > theirs.count or not theirs.count:
        return False
    if ours.numeric and ours.largest > theirs.largest:
        return False
    is_serial = ours.numeric and name.marker in SERIAL and ours.repeats and ours.count >= 50
    if is_serial and ours.largest >= 0.99 * theirs.largest and ours.chance_of_reach(theirs) * rivals < 0.01:
        return True
    if theirs.is_dense or not theirs.holds(ours.codes[-1:])[0]:
        return False
    is_snug = ours.count * 2 >= theirs.count and CODES.isdisjoint(name.stem)
    return ours.chance_in(theirs) * rivals < (0.2 if is_snug else 1e-4)


def _best(findings: Findings, column: Column, fits: list[Fit]) -> Fit | None:
    if not fits:
        return None
    fits = [fit for fit in fits if fit.match == max(other.match for other in fits)]
    fits = [fit for fit in fits if fit.share >= max(other.share for other in fits) - 0.05]
    fits = [fit for fit in fits if fit.closeness == max(other.closeness for other in fits)]
    best, *others = sorted(fits, key=lambda fit: fit.key.values.count)
    # The fewer the keys, the less likely that values drawn from elsewhere all land among them.
    rivals = [
        fit
        for fit in others
        if fit.key.table != best.key.table
        and column.values.count * log((fit.key.values.count + 1) / (best.key.values.count + 1)) < log(100)
    ]
    if not rivals:
        return best
    name = column.series.name
    doubt = (
        f"Column {name!r} of table {column.table!r} could refer to {best.key} or to {rivals[0].key}. Declare "
        f"the table's links, as in schema={{{column.table!r}: {{'foreign_keys': {{{name!r}: {best.key.table!r}}}}}}}."
    )
    if best.match > Match.HINT:
        raise Error(doubt)
    warnings.warn(f"{doubt} Until then it is no link.", stacklevel=2)
    findings.note(column.table, name, f"No link, since it fits both {best.key} and {rivals[0].key}.")
    return None
