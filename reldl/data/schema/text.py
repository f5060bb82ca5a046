"""Schemas as text for people."""

from collections.abc import Collection, Mapping, Sequence

from reldl.data.schema.decisions import Decision
from reldl.data.schema.entries import Entry
from reldl.data.schema.tables import Link, Table
from reldl.utils.views.wording import aligned

MOST_DECISIONS = 8
"""A view opens with no more than so many."""


def describe_decisions(decisions: Sequence[Decision]) -> str:
    """Each with its evidence, and the override that gives the other reading."""
    lines = ["Worth checking"]
    for decision in decisions[:MOST_DECISIONS]:
        lines.append(f"  {decision.reading}: {decision.evidence}.")
        lines.append(f"    Otherwise: schema={decision.declaration!r}")
    if len(decisions) > MOST_DECISIONS:
        lines.append(f"  {len(decisions) - MOST_DECISIONS:,} more are in db.schema.decisions.")
    return "\n".join(lines)


def describe(table: Table, evidence: Mapping[tuple[str, str], str]) -> str:
    """Where a table's time comes from, then each column with its roles and the evidence for them."""
    rows = []
    for column, roles in _roles(table).items():
        rows.append([column, ", ".join(roles), evidence.get((table.name, column), "")])
    lines = [f"  {line}" for line in aligned(rows)]
    return "\n".join([f"{table.name} ({_timing(table)})", *lines])


def _timing(table: Table) -> str:
    if table.time_from:
        timing = "time from " + ", ".join(link.parent for link in table.time_from)
    elif table.time:
        timing = f"time {'+'.join([table.time, *table.time_parts])}"
    else:
        timing = "static"
    parts = [f"late {timing}" if table.late_time else timing]
    if table.period:
        parts.append(f"period {table.period}")
    parts += [f"known after {link.parent}.{column}" for link, column in table.known_after.items()]
    if table.delay:
        parts.append(f"delay {table.delay}")
    return ", ".join(parts)


def _roles(table: Table) -> dict[str, list[str]]:
    """What each column, or group of columns, serves as."""
    roles = {column: ["key"] for column in table.primary_key}
    for link in table.links:
        roles.setdefault(link.name, []).append(_arrow(link))
    for column, column_type in table.types.items():
        roles.setdefault(column, []).append(str(column_type))
    for column in table.ignore:
        if column not in table.primary_key:
            roles[column] = ["ignored"]
    for columns in table.shared:
        roles.setdefault("+".join(columns), []).append("shared")
    if table.nearest:
        for column in table.nearest.columns or ("(all inputs)",):
            roles.setdefault(column, []).append(f"nearest {table.nearest.k}")
    return roles


def summarize(name: str, entry: Entry, columns: Collection[str]) -> str:
    """What is declared about a table, on one line."""
    parts = ["1 column" if len(columns) == 1 else f"{len(columns)} columns"]
    if key := entry.get("primary_key"):
        parts.append(f"key {'+'.join(key)}")
    if time := entry.get("time"):
        parts.append(f"time {time}")
    parts += [f"{link.name} {_arrow(link)}" for link in entry.get("foreign_keys", {}).values()]
    return f"{name}: {', '.join(parts)}"


def _arrow(link: Link) -> str:
    return f"-> {link.parent}.{'+'.join(link.references)}".removesuffix(".")
