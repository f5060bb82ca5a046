"""Weighing the evidence, and the schema that is left."""

from dataclasses import dataclass, field, replace

from reldl.data.schema import Schema, Table
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.excerpt import Excerpt
from reldl.task.audit.late_links import late_links
from reldl.task.audit.later_times import filled_with, later_times
from reldl.task.audit.names import sounds_like_state, sounds_mutable
from reldl.task.audit.overwritten import overwritten_columns
from reldl.task.audit.siblings import looks_ahead
from reldl.task.audit.target_leakage import leaking_columns
from reldl.task.audit.totals import stored_summaries
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.outcomes import older_tables
from reldl.task.labels.spec import TaskSpec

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
        tables = {table.name: _without(table, set(self.left_out[table.name]), schema) for table in schema}
        return replace(schema, tables=tables)


def review(snapshot: Snapshot, task: TaskSpec | None = None, labels: Labels | None = None) -> Review:
    """Find what carries later knowledge. Of the labels, only those for training are read."""
    findings: Findings = {table.name: {} for table in snapshot.schema}
    if has_time(snapshot):
        _find_overwritten(findings, snapshot, task.entity if task else None)
    held_back = {}
    if task and labels:
        outcomes = task.labeler.outcome_columns(snapshot, task.entity)
        older = older_tables(snapshot.schema, task.entity)
        leaks = leaking_columns(snapshot, task, labels, _updated(findings, snapshot))
        for (name, column), reason in leaks.items():
            if column not in outcomes.get(name, ()):
                findings[name].setdefault(column, reason)
        for name, columns in outcomes.items():
            table = snapshot.schema[name]
            hidden = [
                column for column in columns if column not in table.keep and column not in findings[name]
            ]
            if task.horizon and table.is_timed and name not in older:
                held_back[name] = hidden
            else:
                dropped = [column for column in hidden if column != table.time]
                findings[name] |= dict.fromkeys(dropped, "the label is computed from it")
    for table in snapshot.schema:
        vouched = {*table.keep, *table.known_at, *table.known_at.values()}
        findings[table.name] = {
            name: reason
            for name, reason in findings[table.name].items()
            if vouched.isdisjoint([name, *name.split("+")])
        }
    return Review(findings, held_back)


def _find_overwritten(findings: Findings, snapshot: Snapshot, entity: str | None) -> None:
    """The first reason for a column stands, so the firmest evidence goes first."""

    def note(table: str, reasons: dict[str, str]) -> None:
        findings[table] = reasons | findings[table]

    own = [Excerpt.of(snapshot, table.name) for table in snapshot.schema]
    own = [excerpt for excerpt in own if len(excerpt)]
    for excerpt in own:
        stamps = later_times(snapshot, excerpt.table, entity)
        note(excerpt.table, stamps)
        for stamp in sorted(stamps.keys() - set(snapshot.schema[excerpt.table].keep)):
            note(excerpt.table, filled_with(excerpt, stamp))
        note(excerpt.table, late_links(excerpt, entity))
    excerpts = own + [copy for excerpt in own for copy in excerpt.copies()]
    for excerpt in excerpts:
        note(excerpt.table, stored_summaries(excerpt))
    for excerpt in own:
        for family in excerpt.children:
            note(family.table, looks_ahead(excerpt, family))
    for excerpt in excerpts:
        # A first finding shows that the table is updated, which lowers the bar for its other columns.
        if excerpt.table not in _updated(findings, snapshot):
            note(excerpt.table, overwritten_columns(excerpt, updated=False))
        if excerpt.table in _updated(findings, snapshot):
            note(excerpt.table, overwritten_columns(excerpt, updated=True))
    for table, reasons in _namesakes(findings, snapshot).items():
        note(table, reasons)


def _namesakes(findings: Findings, snapshot: Snapshot) -> Findings:
    """If posts' `score` is a running tally, so is that of comments; unless the first summarises the second."""
    tallies = {
        column: table
        for table, reasons in findings.items()
        for column, reason in reasons.items()
        if sounds_mutable(column) and not sounds_like_state(column) and repr(column) not in reason
    }
    return {
        table.name: {
            column: f"its name suggests that it changes, as it does in {tallies[column]!r}"
            for column in snapshot.schema.inputs(table.name)
            if column in tallies
        }
        for table in snapshot.schema
    }


def _updated(findings: Findings, snapshot: Snapshot) -> set[str]:
    return {table.name for table in snapshot.schema if findings[table.name].keys() - set(table.keep)}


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
