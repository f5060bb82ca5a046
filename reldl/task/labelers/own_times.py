"""Dating the examples of a task that labels each row once, and keeping those whose labels are final."""

from abc import abstractmethod

import numpy as np
import polars as pl

from reldl.data.discovery.entities import with_positions
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.answers import Answer
from reldl.task.labels.censoring import unsettled_from
from reldl.task.labels.clocks import check_not_late, ends, has_time, own_cutoffs
from reldl.task.labels.labelling import span_of
from reldl.task.labels.past import populations
from reldl.task.labels.spec import Labeler, TaskSpec
from reldl.utils.errors import Error
from reldl.utils.times import DAY, NEVER, show

_FEWEST_MISSING = 10
"""Labels that the latest labelled rows must lack, before theirs are taken for the quick outcomes."""


class RowLabeler(Labeler):
    """Reads one label for each row from the database, and keeps those that can be trusted."""

    per_row = True

    @abstractmethod
    def answer(self, snapshot: Snapshot, task: TaskSpec) -> Answer:
        """Every label that there is."""

    def settling_time(self, snapshot: Snapshot, task: TaskSpec) -> int:
        """For how long later rows change a label, if that is past the horizon. Otherwise 0."""
        return 0

    def prepare(self, snapshot: Snapshot, entity: str) -> Snapshot:
        """A table without a key gets its rows' positions as one."""
        return snapshot.memoize(("positions", entity), lambda: with_positions(snapshot, entity))

    def label(self, snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
        examples = self._examples(snapshot, task)
        if not has_time(snapshot) or examples.is_empty():
            return examples
        first = min(
            _quick_outcomes_from(examples, snapshot, task), self._changing_from(examples, snapshot, task)
        )
        return _with_closed_windows(examples, snapshot, task).filter(pl.col("cutoff") < first)

    def notes(self, snapshot: Snapshot, task: TaskSpec) -> list[str]:
        if not has_time(snapshot):
            return []
        examples = self._examples(snapshot, task)
        cutoffs = _with_closed_windows(examples, snapshot, task)["cutoff"]
        notes = []
        first = _quick_outcomes_from(examples, snapshot, task)
        if dropped := (cutoffs >= first).sum():
            notes.append(
                f"From {show(first)} on, fewer and fewer rows have a label, as if only the quick outcomes were in. "
                f"So the {dropped:,} labels from then on are not used."
            )
        first = self._changing_from(examples, snapshot, task)
        if dropped := (cutoffs >= first).sum():
            notes.append(
                f"Later rows change a label for about {self.settling_time(snapshot, task) / DAY:,.0f} days, so "
                f"the {dropped:,} labels from {show(first)} on are not used. Bound the times that the SQL reads, "
                "and give that bound as `horizon=`."
            )
        return notes

    def _changing_from(self, examples: pl.DataFrame, snapshot: Snapshot, task: TaskSpec) -> int:
        """The time from which labels are too young to be final, or else `NEVER`. The earlier half always stay."""
        wait = self.settling_time(snapshot, task)
        if not wait or examples.is_empty():
            return NEVER
        return max(span_of(task, snapshot).complete - wait, int(np.median(examples["cutoff"].to_numpy())))

    def _examples(self, snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
        examples = at_own_times(self.answer(snapshot, task), snapshot, task.entity)
        if task.population is None:
            return examples
        (members,) = populations(task, task.population, snapshot, [NEVER])
        within = examples.filter(np.isin(examples["row"], members))
        if examples.height and not within.height:
            raise Error(
                "No labelled row is in the task's `population`. It says whom to label as well as whom to score, "
                "so choose rows by what is known at their own time, and not by their outcome."
            )
        return within


def at_own_times(examples: pl.DataFrame, snapshot: Snapshot, entity: str) -> pl.DataFrame:
    """The examples with their rows' times as `cutoff`. Where there is time, a row without one is dropped."""
    check_not_late(snapshot, entity)
    cutoffs = own_cutoffs(snapshot, entity)[examples["row"].to_numpy()]
    examples = examples.with_columns(cutoff=cutoffs)
    return examples.filter(pl.col("cutoff") != NEVER) if has_time(snapshot) else examples


def _with_closed_windows(examples: pl.DataFrame, snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
    """The examples whose horizon lies within the data, so that their labels are final."""
    span = span_of(task, snapshot)
    # Without a horizon, the day or the year that has just begun counts too.
    last_cutoff = task.horizon.before(span.complete) if task.horizon else span.end + 1
    has_started = ends(snapshot, task.entity)[examples["row"].to_numpy()] >= task.horizon.before(span.start)
    return examples.filter(pl.col("cutoff") <= last_cutoff, pl.Series(has_started))


def _quick_outcomes_from(examples: pl.DataFrame, snapshot: Snapshot, task: TaskSpec) -> int:
    """The time from which only the rows with quick outcomes have their labels yet, or else `NEVER`."""
    (rows,) = populations(task, task.population, snapshot, [NEVER])
    cutoffs = own_cutoffs(snapshot, task.entity)
    rows = rows[cutoffs[rows] <= span_of(task, snapshot).end]
    times = cutoffs[rows]
    is_labelled = np.isin(rows, examples["row"])
    first = None if is_labelled.all() else unsettled_from(times, is_labelled)
    if first is None or first <= times.min():
        return NEVER
    # Labels that simply stop at some date are sound up to it.
    among_last = is_labelled[(times >= first) & (times <= times[is_labelled].max())]
    expected = is_labelled[times < first].mean() * len(among_last)
    missing = expected - among_last.sum()
    return first if missing > max(_FEWEST_MISSING, 3 * np.sqrt(expected)) else NEVER
