"""What a fit kept from its model for safety, and that a user who knows the data may want back."""

from collections import defaultdict
from collections.abc import Collection

from reldl.data.schema import Decision
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.judge import Key
from reldl.task.audit.review import LABEL_PART, Review
from reldl.task.labels.spec import TaskSpec

_MOST_OF_AUDIT = 3
_MOST_OF_SCHEMA = 3
_FAINTEST_SHARE = 0.01
"""An input that explains less of the labels would hardly have changed the result."""


def withheld(audit: Review, snapshot: Snapshot, task: TaskSpec, tables: Collection[str]) -> list[Decision]:
    """The few decisions that matter most, of those by which a model that reads `tables` sees less, or later."""
    schema = snapshot.schema
    # A table that is withheld whole is not read, but one that it refers to is.
    near = {task.entity, *tables, *(link.child for link in schema.links if link.parent in tables)}
    of_schema = [each for each in schema.decisions if each.withholds and not near.isdisjoint(each.tables)]
    of_labels = _earlier_labels(audit, task) + _held_back(audit, snapshot) + _possible_terms(audit, task)
    return of_labels + _of_audit(audit, snapshot, task, near) + of_schema[:_MOST_OF_SCHEMA]


def _earlier_labels(audit: Review, task: TaskSpec) -> list[Decision]:
    if audit.label_doubt is None:
        return []
    reading = f"earlier rows do not show their {task.column!r}"
    advice = "Give the task a `horizon=`, the time that a label takes to be known, and they show after it."
    return [Decision((task.entity,), reading, audit.label_doubt, {}, withholds=True, advice=advice)]


def _held_back(audit: Review, snapshot: Snapshot) -> list[Decision]:
    held = [(table, name) for table, name in audit.presumed_outcomes if name in audit.outcomes.get(table, ())]
    if not held:
        return []
    tables = tuple(table for table, _ in held)
    reading = f"the rows of {', '.join(tables)} are hidden until their horizon ends"
    declaration = {table: _keeping(snapshot, table, [name]) for table, name in held}
    return [Decision(tables, reading, audit.presumed_outcomes[held[0]], declaration, withholds=True)]


def _possible_terms(audit: Review, task: TaskSpec) -> list[Decision]:
    """Of several undated columns that make the label, one may have been agreed beforehand."""
    names = [name for name in audit.outcomes.get(task.entity, ()) if (task.entity, name) in audit.shares]
    if len(names) < 2:
        return []
    reading = f"{' and '.join(f'{task.entity}.{name}' for name in names)} are hidden on the scored row"
    evidence = "the label is computed from them, and nothing shows that any is known in advance"
    advice = f"If one is, declare schema={{{task.entity!r}: {{'keep': [its name]}}}}."
    return [Decision((task.entity,), reading, evidence, {}, withholds=True, advice=advice)]


def _keeping(snapshot: Snapshot, table: str, names: list[str]) -> dict[str, list[str]]:
    return {"keep": [*snapshot.schema[table].keep, *(column for name in names for column in name.split("+"))]}


def _of_audit(audit: Review, snapshot: Snapshot, task: TaskSpec, near: Collection[str]) -> list[Decision]:
    """One for each table and reason, the weightiest first."""
    links = {(link.child, link.name) for link in snapshot.schema.links}
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    weights: dict[Key, float] = {}
    for table, reasons in audit.left_out.items():
        for name, reason in reasons.items() if table in near else ():
            key = table, name
            is_unmeasured = key not in audit.shares and (key in links or reason == LABEL_PART)
            weights[key] = _FAINTEST_SHARE if is_unmeasured else audit.shares.get(key, 0)
            if weights[key] >= _FAINTEST_SHARE and not _is_the_label(audit, task, key):
                alike[table, reason].append(name)

    def weight(group: tuple[str, str]) -> float:
        return max(weights[group[0], name] for name in alike[group])

    decisions = []
    for table, reason in sorted(alike, key=weight, reverse=True)[:_MOST_OF_AUDIT]:
        names = alike[table, reason]
        listed = ", ".join(f"{table}.{name}" for name in names)
        reading = f"{listed} {'is' if len(names) == 1 else 'are'} left out"
        declaration = {table: _keeping(snapshot, table, names)}
        decisions.append(Decision((table,), reading, reason, declaration, withholds=True))
    return decisions


def _is_the_label(audit: Review, task: TaskSpec, key: Key) -> bool:
    """Whether it is the outcome itself, which nobody wants back."""
    if key == (task.entity, task.column):
        return True
    is_read = task.per_row and task.query is not None and task.query.names(key[1])
    return is_read and (key in audit.late or audit.shares.get(key, 0) > 0.9)
