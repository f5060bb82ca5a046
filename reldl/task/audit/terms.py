"""Of the columns that a label is computed from, those that were known in advance: a due date, a limit, a price."""

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.judge import Key, Verdicts
from reldl.task.audit.names import sounds_like_term
from reldl.task.audit.target_leakage import Stake
from reldl.task.labels.outcomes import older_tables
from reldl.task.labels.spec import TaskSpec

_MOST_SHARE = 0.9
"""A term that explains more of the label leaves nothing for the outcome to decide."""


def without_terms(
    label_columns: dict[str, list[str]],
    snapshot: Snapshot,
    task: TaskSpec,
    at_stake: dict[Key, Stake],
    verdicts: Verdicts,
) -> dict[str, list[str]]:
    """The label's columns, less the terms against which it measures an outcome.

    A term bears no mark of being written late, and does not settle the label by itself. The rest of the label must
    be dated later, so that it is plain which side is the outcome.
    """
    schema = snapshot.schema
    older = older_tables(schema, task.entity)
    parts = [(table, name) for table, names in label_columns.items() for name in names]
    beside_entity = {task.entity, *older, *(table.name for table in schema if not table.time)}
    has_later_part = any(key in verdicts.late or key[0] not in beside_entity for key in parts)

    def is_term(table: str, name: str) -> bool:
        key = table, name
        if table not in beside_entity or name not in schema.inputs(table) or key in verdicts.late:
            return False
        if name == schema[table].time:
            return False
        stake = at_stake.get(key, Stake(share=0))
        if stake.share > _MOST_SHARE or stake.settles_rarer:
            return False
        if sounds_like_term(name) or key in verdicts.early:
            return True
        is_flag = snapshot.frames[table][name].n_unique() <= 2
        # An older row is shared by many outcomes. On the row itself, the open rows would have shown a late value.
        could_tell = table in older or table in verdicts.cut_short
        is_tested = key in at_stake or not is_flag
        return has_later_part and could_tell and is_tested and not stake.settles_any

    terms = {key for key in parts if is_term(*key)}
    clocks = {(table, schema[table].time) for table in beside_entity}
    if not task.query or terms | clocks >= set(parts):
        return {table: list(names) for table, names in label_columns.items()}
    # A row's own time is known with the row. Holding it back would hide the rows that came just before.
    known = terms | {(task.entity, schema[task.entity].time)}
    return {
        table: [name for name in names if (table, name) not in known]
        for table, names in label_columns.items()
    }
