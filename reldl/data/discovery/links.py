"""Finding foreign keys where none is declared, from names, types, uniqueness and containment together."""

from collections import defaultdict
from itertools import chain
from math import log

from networkx.utils import UnionFind

from reldl.data.discovery.chance import Strength, strength
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import Match, hooks, key_hooks, match_table
from reldl.data.discovery.link_evidence import NEARLY_ALL, Column, Fit, fit_values, match_names
from reldl.data.schema import Link

_WHY = {
    Match.EXACT: "Named after that table",
    Match.SAME: "Named like that key",
    Match.QUALIFIED: "Its name points at that table",
    Match.HINT: "Its name hints at that table",
    Match.NONE: "Too close a fit for chance",
}

Columns = dict[str, list[Column]]
"""By table, those that may hold keys."""


def key_columns(findings: Findings) -> Columns:
    return {
        table: [Column(findings, table, name) for name in findings.key_candidates(table)]
        for table in findings.frames
    }


def find_links(findings: Findings, columns: Columns, undeclared: list[str], *, by_name_only: bool) -> None:
    """Give foreign keys to the `undeclared` tables."""
    keys = _referable(list(chain(*columns.values())))
    hooks_of = {key: key_hooks(key.table, key.series.name) for key in keys}
    evident = [] if by_name_only else [key for key in keys if key.is_evident_key()]
    likely: dict[Column, list[Fit]] = {}
    for table in undeclared:
        best_fits = {}
        settled = {*findings.entries[table].get("ignore", ()), *(link.name for link in findings.links(table))}
        for column in columns[table]:
            if column.series.name in settled:
                continue
            near = [key for key in keys if key.table == table or hooks(column.name.stem) & hooks_of[key]]
            matches = {key: match for key in near if (match := match_names(column, key))}
            fits = _by_name(column, matches, by_name_only)
            if not fits and not _is_spoken_for(column, matches):
                by_strength = _by_values(column, evident)
                fits = by_strength[Strength.SURE]
                likely[column] = [] if fits else by_strength[Strength.LIKELY]
            if fits and (best := _best(findings, column, fits)):
                best_fits[column] = best
        # Beside product_id, product_name is a copy and not a second foreign key.
        parents = {fit.key.table for fit in best_fits.values() if fit.key.is_main}
        for column, fit in best_fits.items():
            if fit.key.is_main or fit.key.table not in parents:
                _add_link(findings, column, fit, _WHY[fit.match])
    _join_islands(findings, likely)


def _referable(columns: list[Column]) -> list[Column]:
    namesakes = defaultdict(list)
    for column in columns:
        namesakes[column.name].append(column)
    unique = [column for column in columns if column.can_be_referenced()]
    return [key for key in unique if not key.lists_only_some(namesakes[key.name])]


def _add_link(findings: Findings, column: Column, fit: Fit, why: str) -> Link:
    link = _link(column, fit)
    held = (
        f"{fit.share:.0%} of its distinct values are in {fit.key}" if column.values.count else "it is empty"
    )
    findings.add_link(link, f"{why}; {held}.")
    return link


def _link(column: Column, fit: Fit) -> Link:
    return Link(column.table, (column.series.name,), fit.key.table, (fit.key.series.name,))


def _by_name(column: Column, matches: dict[Column, Match], by_name_only: bool) -> list[Fit]:
    """The keys that the column's name points at, and that its values bear out."""
    if by_name_only or _names_a_table(column, matches):
        matches = {key: match for key, match in matches.items() if match > Match.HINT}
    fits = (fit_values(column, key, match) for key, match in matches.items())
    return [fit for fit in fits if fit]


def _names_a_table(column: Column, matches: dict[Column, Match]) -> bool:
    """A column that plainly names one table refers to no other, whatever its values."""
    return bool(column.name.marker) and any(
        key.is_primary and match > Match.HINT for key, match in matches.items()
    )


def _is_spoken_for(column: Column, matches: dict[Column, Match]) -> bool:
    """Whether its name says that the column holds another table's keys, or else its own table's."""
    if column.is_primary or _names_a_table(column, matches):
        return True
    return bool(match_table(column.table, column.series.name, column.table)) and not column.values.repeats


def _by_values(column: Column, keys: list[Column]) -> dict[Strength, list[Fit]]:
    fits: dict[Strength, list[Fit]] = {Strength.SURE: [], Strength.LIKELY: []}
    for key in keys:
        if (shown := strength(column, key, len(keys))) and (fit := fit_values(column, key, Match.NONE)):
            fits[shown].append(fit)
    return fits


def _join_islands(findings: Findings, likely: dict[Column, list[Fit]]) -> None:
    """The tables of a database belong together, so a likely fit counts between two that nothing else joins."""
    islands: UnionFind[str] = UnionFind()
    for link in chain.from_iterable(map(findings.links, findings.entries)):
        islands.union(link.child, link.parent)
    # The more values a column has, the less likely it is to end with the keys by chance.
    candidates = sorted(
        (column for column in likely if likely[column]), key=lambda column: -column.values.count
    )
    for column in candidates:
        fits = [fit for fit in likely[column] if islands[fit.key.table] != islands[column.table]]
        if fits and (fit := _best(findings, column, fits)):
            link = _add_link(findings, column, fit, "It spans the keys of a table that nothing else leads to")
            islands.union(link.child, link.parent)
            findings.unsure_links.append(link)


def _best(findings: Findings, column: Column, fits: list[Fit]) -> Fit | None:
    """The fit that clearly beats the others."""
    fits = [fit for fit in fits if fit.match == max(other.match for other in fits)]
    fits = [fit for fit in fits if fit.share >= max(other.share for other in fits) - 0.05]
    fits = [fit for fit in fits if not any(_is_side_table(fit.key, other.key) for other in fits)]
    fits = [fit for fit in fits if fit.closeness == max(other.closeness for other in fits)]
    best, *others = sorted(fits, key=lambda fit: fit.key.values.count)
    for rival in others:
        # Values drawn from many keys would hardly all land among a few of them.
        odds = column.values.count * log((rival.key.values.count + 1) / (best.key.values.count + 1))
        if rival.key.table != best.key.table and odds < log(100):
            why = f"it fits both {best.key} and {rival.key}"
            findings.note(column.table, column.series.name, f"No link, since {why}.")
            findings.refused_links[_link(column, best)] = why
            return None
    return best


def _is_side_table(key: Column, rival: Column) -> bool:
    """A table that only adds columns to all of another's rows is not the one that others refer to."""
    return key is not rival and key.values.count >= NEARLY_ALL * rival.values.count and key.extends(rival)
