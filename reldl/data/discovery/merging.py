"""Many decisions as few, since a user checks only a few."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from reldl.data.schema import Decision
from reldl.data.schema.entries import read_entries
from reldl.data.schema.patterns import Columns, expanded
from reldl.utils.views.wording import listed

_TABLE = "\0"


def merged(decisions: Iterable[Decision], columns: Columns) -> list[Decision]:
    """Those that say the same of several tables become one. Those that withhold something come first."""
    groups: dict[tuple[str, bool], list[Decision]] = defaultdict(list)
    for decision in decisions:
        groups[_without_table(decision), decision.withholds].append(decision)
    few = [
        group[0] if len(group) == 1 else _as_one(reading, group, columns)
        for (reading, _), group in groups.items()
    ]
    return sorted(few, key=lambda decision: not decision.withholds)


def _without_table(decision: Decision) -> str:
    if len(decision.tables) != 1:
        return decision.reading
    return re.sub(rf"(?<![\w.]){re.escape(decision.tables[0])}(?!\w)", _TABLE, decision.reading, count=1)


def _as_one(reading: str, group: list[Decision], columns: Columns) -> Decision:
    first = group[0]
    tables = tuple(dict.fromkeys(table for decision in group for table in decision.tables))
    evidence = first.evidence
    if any(decision.evidence != evidence for decision in group):
        evidence = f"in {first.tables[0]}, for one, {evidence}"
    declaration = {table: entry for decision in group for table, entry in decision.declaration.items()}
    reading = reading.replace(_TABLE, f"({listed(tables)})")
    return Decision(tables, reading, evidence, _as_pattern(declaration, columns), first.withholds)


def _as_pattern(declaration: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """One entry for all tables, if it means just the same."""
    pattern = {"*": next(iter(declaration.values()))}
    is_same = "foreign_keys" not in pattern["*"] and (
        expanded(read_entries(pattern), columns) == read_entries(declaration)
    )
    return pattern if is_same else declaration
