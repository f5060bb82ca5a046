"""Finding links where none is declared, from names, types, uniqueness and containment together."""

from math import log

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import Match, hooks
from reldl.data.discovery.link_evidence import Column, Fit, beats_chance, fit_values, match_names
from reldl.data.discovery.words import noun, table_words
from reldl.data.schema import Link
from reldl.utils.errors import Error

_WHY = {
    Match.EXACT: "Named after that table",
    Match.SAME: "Named like that key",
    Match.QUALIFIED: "Its name points at that table",
    Match.HINT: "Its name hints at that table",
    Match.NONE: "Too close a fit for chance",
}


def find_links(findings: Findings, undeclared: list[str], *, by_name_only: bool) -> None:
    """Give links to the `undeclared` tables."""
    columns = {x: [Column(findings, x, name) for name in findings.key_candidates(x)] for x in findings.frames}
    keys = [column for table in columns.values() for column in table if column.can_be_referenced()]
    tags = [hooks(key.name.stem) | hooks(table_words(key.table)) | {noun(key.table)[:1]} for key in keys]
    primary = [key for key in keys if key.is_primary]
    for table in undeclared:
        found = {}
        for column in columns[table]:
            if column.series.name in findings.entries[table].get("ignore", ()):
                continue
            ours = hooks(column.name.stem)
            near = [
                key for key, theirs in zip(keys, tags, strict=True) if key.table == table or ours & theirs
            ]
            if fits := _fits(column, near, primary, by_name_only):
                found[column] = _best(findings, column, fits)
        # Beside product_id, product_name is a copy and not a second link.
        linked = {fit.key.table for fit in found.values() if fit and fit.key.is_primary}
        for column, fit in found.items():
            if fit and (fit.key.is_primary or fit.key.table not in linked):
                held = f"{fit.share:.0%} of its distinct values are in {fit.key}"
                link = Link(table, (column.series.name,), fit.key.table, (fit.key.series.name,))
                findings.add_link(
                    link, f"{_WHY[fit.match]}; {held if column.values.count else 'it is empty'}."
                )


def _fits(column: Column, near: list[Column], primary: list[Column], by_name_only: bool) -> list[Fit]:
    matches = {key: match for key in near if (match := match_names(column, key))}
    plain = {key: match for key, match in matches.items() if match > Match.HINT}
    # A column that plainly names one table is no link to another, whatever its values.
    by_name_only |= bool(column.name.marker) and any(key.is_primary for key in plain)
    fits = [fit_values(column, key, match) for key, match in (plain if by_name_only else matches).items()]
    if not (any(fits) or by_name_only or column.is_primary):
        fits = [fit_values(column, x, Match.NONE) for x in primary if beats_chance(column, x, len(primary))]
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
    table, name = column.table, column.series.name
    example = {table: {"foreign_keys": {name: best.key.table}}}
    doubt = (
        f"Column {name!r} of table {table!r} could refer to {best.key} or to {rival.key}. "
        f"Declare that table's links, as in schema={example}."
    )
    if best.match > Match.HINT:
        raise Error(doubt)
    findings.doubts.append(f"{doubt} Until then it is no link.")
    findings.note(table, name, f"No link, since it fits both {best.key} and {rival.key}.")
