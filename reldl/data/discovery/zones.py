"""Clocks that say their zone beside clocks that do not, when nobody said in which zone the latter are."""

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.schema import Decision, Table
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.moments import is_real, read_moments
from reldl.utils.times import Duration

_FURTHEST_BEHIND = Duration(seconds=12 * 3600)
_FURTHEST_AHEAD = Duration(seconds=14 * 3600)
"""How far from UTC a local time can be."""


def allow_for_zones(findings: Findings) -> None:
    """Delay both sorts of table by so much that no row of one shows too early to the other, in any zone.

    A local time that is behind UTC makes its own row seem early. One that is ahead makes its row seem late, so
    that the zoned rows which follow it seem to come before.
    """
    tables = [table for table in findings.schema() if table.time and table.types[table.time].kind == "time"]
    sorts = {table.name: _sorts(table, findings) for table in tables}
    zoned = [name for name, (has_zoned, _) in sorts.items() if has_zoned]
    naive = [name for name, (_, has_naive) in sorts.items() if has_naive]
    # A declared delay, even of nothing, is the user's word on when those rows are there.
    delayed = [name for name in dict.fromkeys(naive + zoned) if "delay" not in findings.entries[name]]
    if not (zoned and naive and delayed):
        return
    for name in delayed:
        findings.entries[name]["delay"] = _FURTHEST_AHEAD if name in zoned else _FURTHEST_BEHIND
    reading = f"Rows of {', '.join(delayed)} show up to {_FURTHEST_AHEAD} late"
    evidence = (
        f"times in {zoned[0]} say their zone and times in {naive[0]} do not, so their order is unknown until "
        "connect is given timezone="
    )
    declaration = {name: {"delay": None} for name in delayed}
    findings.decisions.append(Decision(tuple(delayed), reading, evidence, declaration, withholds=True))


def _sorts(table: Table, findings: Findings) -> tuple[bool, bool]:
    """Whether any of the table's times say their zone, and whether any do not."""
    assert table.time
    cells = findings.frames[table.name][table.time]
    moments = read_moments(cells[sampled(len(cells))], table.types[table.time].format)
    is_zoned = moments.filter(is_real(pl.col("wall")))["utc"].is_not_null()
    return is_zoned.any(), not is_zoned.all()
