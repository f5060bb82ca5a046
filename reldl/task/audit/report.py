"""The audit as users read it."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from reldl.data.reader import Reader
from reldl.data.schema import Link, Table
from reldl.data.snapshot.keys import ABSENT, NULL
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.names import sounds_mutable
from reldl.task.audit.review import Review, review
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label
from reldl.task.labels.spec import TaskSpec
from reldl.utils.times import NEVER

COLUMNS = pl.Schema(
    {"table": pl.String, "column": pl.String, "used": pl.Boolean, "assumed": pl.Boolean, "reason": pl.String}
)


class _Verdict(NamedTuple):
    used: bool
    assumed: bool
    """Whether its use rests on an assumption."""
    reason: str


def audit_frame(db: Reader, task: TaskSpec | None) -> pl.DataFrame:
    """The audit of a database, with the evidence of a task's labels if there is a task."""
    snapshot = task.snapshot(db) if task else db.snapshot()
    labels = label(task, snapshot) if task else None
    return report(snapshot, review(snapshot, task, labels), task, labels, snapshot.schema.tables)


def report(
    snapshot: Snapshot,
    audit: Review,
    task: TaskSpec | None,
    labels: Labels | None,
    reached: Collection[str],
) -> pl.DataFrame:
    """One row for each column. Tables that are not `reached` lie too many links from the entity."""
    rows = []
    for table in snapshot.schema:
        for column in dict.fromkeys([*snapshot.frames[table.name].columns, *table.ignore]):
            used, assumed, reason = _verdict(snapshot, table, column, audit)
            if used and table.name not in reached:
                used = assumed = False
                reason = "its table is beyond the model's reach from the entity"
            elif task and labels and table.name == task.entity and column in table.primary_key:
                reason += _unborn(snapshot, task, labels)
            rows.append((table.name, column, used, assumed, reason))
    return pl.DataFrame(rows, COLUMNS, orient="row")


def _verdict(snapshot: Snapshot, table: Table, column: str, audit: Review) -> _Verdict:
    """Whether the column is used, whether that rests on an assumption, and why."""
    link = next((link for link in table.links if column in link.columns), None)
    name = link.name if link else column
    left_out = audit.left_out[table.name]
    if name in left_out:
        return _Verdict(
            used=False,
            assumed=False,
            reason=f"Left out: {left_out[name]}. To use it, declare `keep` or `known_at`.",
        )
    if name in audit.outcomes.get(table.name, ()):
        return _Verdict(
            used=True,
            assumed=False,
            reason="part of the label: hidden on the scored row, and on others until their horizon ends",
        )
    if column == table.time and column not in table.known_at:
        return _Verdict(
            used=True,
            assumed=True,
            reason=f"the clock, assumed to say when each row became known{_undated(snapshot, table)}",
        )
    if column in table.ignore:
        return _Verdict(used=False, assumed=False, reason="listed in `ignore`")
    if column in table.known_at or column in table.known_at.values():
        return _Verdict(
            used=True, assumed=False, reason=f"hidden until {table.known_at.get(column, column)!r}"
        )
    if link:
        return _Verdict(used=True, assumed=column not in table.keep, reason=_describe(snapshot, link))
    if column in snapshot.schema.key_columns(table.name):
        return _Verdict(
            used=True, assumed=False, reason="a key: it names rows, and its values are never inputs"
        )
    if column not in table.types or not table.types[column].is_readable:
        return _Verdict(
            used=False,
            assumed=False,
            reason=snapshot.schema.evidence.get((table.name, column), "its type is 'unused'"),
        )
    if column in table.keep:
        return _Verdict(used=True, assumed=False, reason="listed in `keep`")
    doubt = ""
    if left_out:
        doubt = ", though its table is updated in place"
    elif sounds_mutable(column):
        doubt = ", despite its name"
    return _Verdict(used=True, assumed=True, reason=f"assumed never to change{doubt}")


def _describe(snapshot: Snapshot, link: Link) -> str:
    parents = snapshot.parents(link)
    table = snapshot.schema[link.child]
    counts = f"{(parents == NULL).sum():,} NULL, {(parents == ABSENT).sum():,} orphaned"
    text = f"a link to {link.parent!r}, assumed never to change; {counts}"
    return f"{text}; gives each row its time{_undated(snapshot, table)}" if link in table.time_from else text


def _undated(snapshot: Snapshot, table: Table) -> str:
    count = (snapshot.times(table.name) == NEVER).sum()
    return f"; {count:,} rows have no time and are never visible" if count else ""


def _unborn(snapshot: Snapshot, task: TaskSpec, labels: Labels) -> str:
    count = (snapshot.times(task.entity)[labels.rows] >= task.inputs_end(labels.cutoffs)).sum()
    if task.per_row or not count:
        return ""
    return f"; {count:,} labels are for entities not yet visible, scored with their columns missing"
