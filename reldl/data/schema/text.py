"""Schemas as text for people."""

from collections.abc import Collection, Mapping

from reldl.data.schema.entries import Entry
from reldl.data.schema.tables import Link, Table


def describe(table: Table, evidence: Mapping[tuple[str, str], str]) -> str:
    """A table's clock, then each column with its part and the evidence for that."""
    if table.time_from:
        clock = "time from " + ", ".join(link.parent for link in table.time_from)
    else:
        clock = f"time {table.time}" if table.time else "static"
    parts: dict[str, list[str]] = {column: ["key"] for column in table.primary_key}
    for link in table.links:
        parts.setdefault(link.name, []).append(_arrow(link))
    for column, column_type in table.types.items():
        parts.setdefault(column, []).append(str(column_type))
    parts |= {column: ["ignored"] for column in table.ignore if column not in table.primary_key}
    for columns in table.shared:
        parts.setdefault("+".join(columns), []).append("shared")
    if table.nearest:
        for column in table.nearest.columns or ("(all inputs)",):
            parts.setdefault(column, []).append(f"nearest {table.nearest.k}")
    rows = [(name, ", ".join(x), evidence.get((table.name, name), "")) for name, x in parts.items()]
    widths = [max((len(row[i]) for row in rows), default=0) for i in (0, 1)]
    lines = [f"  {name:{widths[0]}}  {part:{widths[1]}}  {why}".rstrip() for name, part, why in rows]
    return "\n".join([f"{table.name} ({clock}{f', delay {table.delay}' if table.delay else ''})", *lines])


def summarize(name: str, entry: Entry, columns: Collection[str]) -> str:
    """What is declared about a table, on one line."""
    parts = [f"{len(columns)} column{'s' * (len(columns) != 1)}"]
    if key := entry.get("primary_key"):
        parts.append(f"key {'+'.join(key)}")
    if time := entry.get("time"):
        parts.append(f"time {time}")
    parts += [f"{link.name} {_arrow(link)}" for link in entry.get("foreign_keys", {}).values()]
    return f"{name}: {', '.join(parts)}"


def _arrow(link: Link) -> str:
    return f"-> {link.parent}.{'+'.join(link.references)}".removesuffix(".")
