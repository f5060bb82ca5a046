"""Weighing the evidence, and the schema that is left."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from reldl.audit.excerpt import Excerpt
from reldl.audit.giveaways import giveaways
from reldl.audit.hindsight import hindsight, sounds_mutable
from reldl.audit.later_times import filled_with, late_links, later_times
from reldl.audit.totals import stored_summaries
from reldl.labels.examples import Labels
from reldl.labels.outcomes import outcome_columns
from reldl.schema import Schema, Table
from reldl.snapshot.snapshot import Snapshot

if TYPE_CHECKING:
    from reldl.labels import Task

Findings = dict[str, dict[str, str]]
"""A reason for each column or link name, by table."""


@dataclass
class Review:
    """What the audit decided."""

    left_out: Findings
    outcomes: dict[str, list[str]] = field(default_factory=dict)
    """Columns and links, by table, that make up a row's own label and so appear only after its horizon."""

    def apply(self, schema: Schema) -> Schema:
        """The schema without what was left out."""
        return replace(
            schema, tables={x.name: _without(x, set(self.left_out[x.name]), schema) for x in schema}
        )


def review(snapshot: Snapshot, task: "Task | None" = None, labels: Labels | None = None) -> Review:
    """Find what carries later knowledge. Of the labels, only those for training are read."""
    entity = task.entity if task else None
    found = {table.name: _overwritten(snapshot, table, entity) for table in snapshot.schema}
    updated = [table for table in found if found[table]]
    namesakes = {column: name for name in updated for column in found[name] if sounds_mutable(column)}
    for column, table in namesakes.items():
        for other in snapshot.schema:
            if other.is_timed and column in snapshot.schema.inputs(other.name):
                found[other.name].setdefault(
                    column, f"its name suggests that it changes, as it does in {table!r}"
                )
    result = Review(found)
    if task and labels:
        outcomes = outcome_columns(task, snapshot)
        for (table, column), reason in giveaways(snapshot, task.entity, labels, updated).items():
            if column not in outcomes.get(table, ()):
                found[table].setdefault(column, reason)
        for table, columns in outcomes.items():
            hidden = [column for column in columns if column not in snapshot.schema[table].keep]
            if task.horizon and snapshot.schema[table].is_timed:
                result.outcomes[table] = [column for column in hidden if column not in found[table]]
            else:
                found[table] |= dict.fromkeys(hidden, "the label is computed from it")
    for declared in snapshot.schema:
        vouched = {*declared.keep, *declared.known_at, *declared.known_at.values()}
        found[declared.name] = {
            x: why for x, why in found[declared.name].items() if not {x, *x.split("+")} & vouched
        }
    return result


def _overwritten(snapshot: Snapshot, table: Table, entity: str | None) -> dict[str, str]:
    if not any(other.is_timed for other in snapshot.schema):
        return {}
    excerpt = Excerpt(snapshot, table.name)
    stamps = {x: why for x, why in later_times(snapshot, table.name).items() if x not in table.keep}
    found = dict(stamps)
    if not len(excerpt):
        return found
    for stamp in stamps:
        found = filled_with(excerpt, stamp) | found
    found = stored_summaries(excerpt) | late_links(excerpt, entity) | found
    return hindsight(excerpt, updated=bool(found.keys() - set(table.keep))) | found


def _without(table: Table, names: set[str], schema: Schema) -> Table:
    # Rows that lose their time must lose all their links, or they would be seen at every cutoff.
    undated = any(link.name in names for link in table.time_from)
    dropped = [link for link in table.links if undated or link.name in names]
    kept = replace(table, links=tuple(link for link in table.links if link not in dropped))
    columns = names.difference(link.name for link in dropped).union(*(link.columns for link in dropped))
    # A dropped link's columns may still serve another link or the key.
    columns -= replace(schema, tables=schema.tables | {table.name: kept}).key_columns(table.name)
    ignore = (*table.ignore, *sorted(columns - {table.time, *table.ignore}))
    return replace(kept, time_from=() if undated else table.time_from, ignore=ignore)
