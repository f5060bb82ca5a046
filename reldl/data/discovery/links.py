"""Finding foreign keys where none is declared, from names, types, uniqueness and containment together."""

from itertools import chain
from math import log

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import Match, hooks, key_hooks
from reldl.data.discovery.link_evidence import Column, Fit, beats_chance, fit_values, match_names
from reldl.data.schema import Decision, Link

_WHY = {
    Match.EXACT: "Named after that table",
    Match.SAME: "Named like that key",
    Match.QUALIFIED: "Its name points at that table",
    Match.HINT: "Its name hints at that table",
    Match.NONE: "Too close a fit for chance",
}


def find_links(findings: Findings, undeclared: list[str], *, by_name_only: bool) -> None:
    """Give foreign keys to the `undeclared` tables."""
    columns = {}
    for table in findings.frames:
        columns[table] = [Column(findings, table, name) for name in findings.key_candidates(table)]
    keys = [column for column in chain(*columns.values()) if column.can_be_referenced()]
    hooks_of = {key: key_hooks(key.table, key.series.name) for key in keys}
    primary = [key for key in keys if key.is_primary]
    for table in undeclared:
        best_fits = {}
        settled = {*findings.entries[table].get("ignore", ()), *(link.name for link in findings.links(table))}
        for column in columns[table]:
            if column.series.name in settled:
                continue
            near = [key for key in keys if key.table == table or hooks(column.name.stem) & hooks_of[key]]
            fits = _fits(column, near, primary, by_name_only)
            if fits and (best := _best(findings, column, fits)):
                best_fits[column] = best
        # Beside product_id, product_name is a copy and not a second foreign key.
        parents = {fit.key.table for fit in best_fits.values() if fit.key.is_primary}
        for column, fit in best_fits.items():
            if fit.key.is_primary or fit.key.table not in parents:
                _add_link(findings, column, fit)


def _add_link(findings: Findings, column: Column, fit: Fit) -> None:
    link = Link(column.table, (column.series.name,), fit.key.table, (fit.key.series.name,))
    held = (
        f"{fit.share:.0%} of its distinct values are in {fit.key}" if column.values.count else "it is empty"
    )
    findings.add_link(link, f"{_WHY[fit.match]}; {held}.")


def _fits(column: Column, near: list[Column], primary: list[Column], by_name_only: bool) -> list[Fit]:
    """The keys that the column may refer to: by name and value, or failing that by value alone."""
    matches = {key: match for key in near if (match := match_names(column, key))}
    plain = {key: match for key, match in matches.items() if match > Match.HINT}
    # A column that plainly names one table refers to no other, whatever its values.
    if column.name.marker and any(key.is_primary for key in plain):
        by_name_only = True
    candidates = plain if by_name_only else matches
    fits = [fit_values(column, key, match) for key, match in candidates.items()]
    if not (any(fits) or by_name_only or column.is_primary):
        unlikely_by_chance = [key for key in primary if beats_chance(column, key, len(primary))]
        fits = [fit_values(column, key, Match.NONE) for key in unlikely_by_chance]
    return [fit for fit in fits if fit]


def _best(findings: Findings, column: Column, fits: list[Fit]) -> Fit | None:
    """The fit that clearly beats the others."""
    fits = [fit for fit in fits if fit.match == max(other.match for other in fits)]
    fits = [fit for fit in fits if fit.share >= max(other.share for other in fits) - 0.05]
    fits = [fit for fit in fits if fit.closeness == max(other.closeness for other in fits)]
    best, *others = sorted(fits, key=lambda fit: fit.key.values.count)
    for rival in others:
        # Values drawn from many keys would hardly all land among a few of them.
        odds = column.values.count * log((rival.key.values.count + 1) / (best.key.values.count + 1))
        if rival.key.table != best.key.table and odds < log(100):
            _report_doubt(findings, column, best, rival)
            return None
    return best


def _report_doubt(findings: Findings, column: Column, best: Fit, rival: Fit) -> None:
    table = column.table
    name = column.series.name
    example = {table: {"foreign_keys": {name: best.key.table}}}
    findings.doubts.append(
        f"Column {name!r} of table {table!r} could refer to {best.key} or to {rival.key}. "
        f"Declare that table's links, as in schema={example}. Until then it is no link."
    )
    findings.note(table, name, f"No link, since it fits both {best.key} and {rival.key}.")
    evidence = f"it fits both {best.key} and {rival.key}"
    findings.decisions.append(Decision((table,), f"{column} is no link", evidence, example, withholds=True))
