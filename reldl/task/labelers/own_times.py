"""Dating the examples of a task that labels each row once."""

import polars as pl

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import check_not_late, has_time, own_cutoffs
from reldl.task.labels.labelling import span_of
from reldl.task.labels.spec import TaskSpec
from reldl.utils.times import NEVER


def at_own_times(examples: pl.DataFrame, snapshot: Snapshot, entity: str) -> pl.DataFrame:
    """The examples with their rows' times as `cutoff`. Where there is time, a row without one is dropped."""
    check_not_late(snapshot, entity)
    cutoffs = own_cutoffs(snapshot, entity)[examples["row"].to_numpy()]
    examples = examples.with_columns(cutoff=cutoffs)
    return examples.filter(pl.col("cutoff") != NEVER) if has_time(snapshot) else examples


def with_closed_windows(examples: pl.DataFrame, snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
    """The examples whose horizon ends within the data, so that their labels are final."""
    if not has_time(snapshot) or not task.horizon:
        return examples
    last_cutoff = task.horizon.before(span_of(task, snapshot).complete)
    return examples.filter(pl.col("cutoff") <= last_cutoff)
