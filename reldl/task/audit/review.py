"""Weighing the evidence, and the schema that is left."""

from dataclasses import dataclass, field, replace

from reldl.data.schema import Schema, Table
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.earlier_labels import could_use_earlier_labels, doubt_about_labels
from reldl.task.audit.excerpt import Excerpt
from reldl.task.audit.judge import Key, Verdicts, judge, namesakes, settles_within
from reldl.task.audit.label_kin import label_kin, outcome_rows
from reldl.task.audit.target_leakage import giveaways, stakes
from reldl.task.audit.terms import without_terms
from reldl.task.audit.trial import Question
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.outcomes import older_tables
from reldl.task.labels.spec import TaskSpec

Findings = dict[str, dict[str, str]]
"""A reason for each column or link name, by table."""

LABEL_PART = "the label is computed from it"


@dataclass
class Review:
    """What the audit decided."""

    left_out: Findings
    outcomes: dict[str, list[str]] = field(default_factory=dict)
    """Columns and links, by table, that make up a row's own label and so appear only after its horizon."""
    presumed_outcomes: dict[Key, str] = field(default_factory=dict)
    """The reasons for those of them that the label does not read."""
    late: set[Key] = field(default_factory=set)
    """Of what is left out, that which the rows show to be written after its own row."""
    shares: dict[Key, float] = field(default_factory=dict)
    """How much of the training labels' variance an input explains alone, where that was measured."""
    label_doubt: str | None = None
    """Why earlier rows do not show their labels, where they could have and no horizon was given."""

    def apply(self, schema: Schema) -> Schema:
        """The schema without what was left out."""
        tables = {table.name: _without(table, set(self.left_out[table.name]), schema) for table in schema}
        return replace(schema, tables=tables)


def review(snapshot: Snapshot, task: TaskSpec | None = None, labels: Labels | None = None) -> Review:
    """Find what carries later knowledge. Of the labels, only those for training are read."""
    schema = snapshot.schema
    label_columns = task.labeler.outcome_columns(snapshot, task.entity) if task and labels else {}
    verdicts = _judge_tables(snapshot, task, label_columns)
    reasons = dict(verdicts.late)
    audit = Review({table.name: {} for table in schema})
    if task and labels:
        _weigh_labels(snapshot, task, labels, label_columns, verdicts, reasons, audit)

    for (table, name), reason in reasons.items():
        if not _is_vouched_for(schema[table], name):
            audit.left_out[table][name] = reason
    audit.late = {(table, name) for table, name in verdicts.late if name in audit.left_out[table]}
    return audit


def _judge_tables(snapshot: Snapshot, task: TaskSpec | None, label_columns: dict[str, list[str]]) -> Verdicts:
    verdicts = Verdicts()
    if not has_time(snapshot):
        return verdicts
    question = Question()
    if task:
        columns = (column for frame in snapshot.frames.values() for column in frame.columns)
        named = set(filter(task.query.names, columns)) if task.query else set()
        tables = task.query.tables(snapshot.frames) if task.query else []
        question = Question(task.entity, named, tables, label_columns)
    for table in snapshot.schema:
        if excerpt := Excerpt.of(snapshot, table.name):
            judge(excerpt, question, verdicts)
    verdicts.late = namesakes(verdicts, snapshot.schema) | verdicts.late
    return verdicts


def _weigh_labels(
    snapshot: Snapshot,
    task: TaskSpec,
    labels: Labels,
    label_columns: dict[str, list[str]],
    verdicts: Verdicts,
    reasons: dict[Key, str],
    audit: Review,
) -> None:
    """Add what gives the labels away to the `reasons`, and what a horizon can hide to the audit's outcomes."""
    at_stake = stakes(snapshot, task.entity, labels)
    audit.shares = {key: stake.share for key, stake in at_stake.items()}
    outcomes = without_terms(label_columns, snapshot, task, at_stake, verdicts)
    for key in _settled_by_the_horizon(outcomes, snapshot, task, verdicts):
        del reasons[key]

    kin = label_kin(snapshot, task, labels, outcomes)
    too_good = giveaways(snapshot, task, labels, at_stake, verdicts, outcomes.get(task.entity, ()))
    for (table, name), reason in (*too_good, *kin):
        if name not in outcomes.get(table, ()):
            reasons.setdefault((table, name), reason)

    has_open_rows = task.entity in verdicts.cut_short
    for (table, name), reason in outcome_rows(snapshot, task, labels, outcomes, audit.shares, has_open_rows):
        if name not in outcomes.get(table, ()) and not _is_vouched_for(snapshot.schema[table], name):
            outcomes.setdefault(table, []).append(name)
            audit.presumed_outcomes[table, name] = reason

    can_hold_back = bool(task.horizon)
    if could_use_earlier_labels(snapshot, task):
        audit.label_doubt = _doubt_about_labels(snapshot, task, reasons, audit)
        can_hold_back = audit.label_doubt is None
    audit.outcomes = _hide_label_columns(outcomes, snapshot.schema, task.entity, can_hold_back, reasons)


def _doubt_about_labels(
    snapshot: Snapshot, task: TaskSpec, reasons: dict[Key, str], audit: Review
) -> str | None:
    """A label comes late if the audit found it to be written late, or to count rows that follow its own."""
    found = [reasons.get((task.entity, task.column or "")), *audit.presumed_outcomes.values()]
    return next(filter(None, found), None) or doubt_about_labels(snapshot, task)


def _settled_by_the_horizon(
    label_columns: dict[str, list[str]], snapshot: Snapshot, task: TaskSpec, verdicts: Verdicts
) -> list[Key]:
    """An outcome is written late by its nature. If it is final by the horizon, that of earlier rows is an input."""
    columns = label_columns.get(task.entity, []) if task.horizon else []
    inputs = snapshot.schema.inputs(task.entity)
    late = [name for name in columns if name in inputs and (task.entity, name) in verdicts.late_by_age]
    return [
        (task.entity, name)
        for name in late
        if settles_within(snapshot, task.entity, name, task.horizon.longest)
    ]


def _hide_label_columns(
    label_columns: dict[str, list[str]],
    schema: Schema,
    entity: str,
    can_hold_back: bool,
    reasons: dict[Key, str],
) -> dict[str, list[str]]:
    """Those that a horizon can hold back. The others are added to the `reasons` for leaving out."""
    older = older_tables(schema, entity)
    held_back = {}
    for name, columns in label_columns.items():
        table = schema[name]
        hidden = [column for column in columns if column not in table.keep and (name, column) not in reasons]
        if can_hold_back and table.is_timed and name not in older:
            held_back[name] = hidden
        else:
            reasons |= {(name, column): LABEL_PART for column in hidden if column != table.time}
    return held_back


def _is_vouched_for(table: Table, name: str) -> bool:
    vouched = {*table.keep, *table.known_at, *table.known_at.values()}
    return not vouched.isdisjoint([name, *name.split("+")])


def _without(table: Table, names: set[str], schema: Schema) -> Table:
    # Rows that lose their time must lose all their links, or they would be seen at every cutoff.
    undated = any(link.name in names for link in table.dating_links)
    dropped = [link for link in table.links if undated or link.name in names]
    kept = replace(table, links=tuple(link for link in table.links if link not in dropped))
    columns = names.difference(link.name for link in dropped).union(*(link.columns for link in dropped))
    # A dropped link's columns may still serve another link or the key.
    columns -= replace(schema, tables=schema.tables | {table.name: kept}).key_columns(table.name)
    if undated:
        kept = replace(kept, time_from=(), known_after={})
    ignore = (*table.ignore, *sorted(columns - {table.time, *table.ignore}))
    return replace(kept, ignore=ignore)
