"""Labels that SQL computes, either for a window after each cutoff or once for each row."""

from functools import partial

import numpy as np
import polars as pl

from reldl.data.schema import Table
from reldl.data.snapshot.selection import ColumnNames
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labelers.look_ahead import check_stays_in_window, includes_until, reads_outcomes_in
from reldl.task.labelers.own_times import RowLabeler
from reldl.task.labelers.settling import settling_time
from reldl.task.labels.answers import Answer, read_answer
from reldl.task.labels.clocks import has_time
from reldl.task.labels.cutoffs import latest_first
from reldl.task.labels.event_times import by_event_time
from reldl.task.labels.labelling import span_of
from reldl.task.labels.outcomes import outcome_columns
from reldl.task.labels.past import populations
from reldl.task.labels.query import Query
from reldl.task.labels.span import Span, Window, covered
from reldl.task.labels.spec import Labeler, TaskSpec
from reldl.utils.errors import Error
from reldl.utils.times import DAY, NEVER, midnight, show

_MOST_CUTOFFS = 512
_ENOUGH_LABELS = 2_000_000
_ENOUGH_CUTOFFS = 8
_WORTH_A_NOTE = 2 * DAY


class SQLLabeler(Labeler):
    """What the two ways of labelling by SQL share."""

    query: Query

    def __init__(self, query: Query) -> None:
        self.query = query

    @property
    def required_columns(self) -> ColumnNames:
        return self.query.columns

    def span(self, snapshot: Snapshot, task: TaskSpec) -> Span:
        dated = by_event_time(snapshot, self.query)
        if task.timezone != "UTC":
            # The span is compared with cutoffs, so its dates must end at midnight as those do.
            dated = Snapshot(dated.schema, dated.frames, "UTC", dated.array_cache.within("UTC"), dated.stored)
        window = Window(
            task.horizon,
            includes_until=partial(includes_until, task, self.query, dated),
            reads_outcomes_in=partial(reads_outcomes_in, task, self.query, dated),
        )
        return covered(
            dated, self.query.tables(snapshot.frames), task.entity, None if self.per_row else window
        )

    def notes(self, snapshot: Snapshot, task: TaskSpec) -> list[str]:
        notes = super().notes(snapshot, task)
        span = span_of(task, snapshot) if has_time(snapshot) else None
        if span and span.latest_cutoff > span.end + _WORTH_A_NOTE:
            notes.append(
                f"The labels end on {show(midnight(span.end))}, where one of the tables that the SQL reads stops, "
                f"although others run until {show(span.latest_cutoff)}."
            )
        return notes


class PerRowSQL(SQLLabeler, RowLabeler):
    """SQL without parameters. It runs once, and each row is labelled as of its own time."""

    def answer(self, snapshot: Snapshot, task: TaskSpec) -> Answer:
        with self.query.on(snapshot) as run:
            result = run(0, 0)
        _check_names_positions(result, snapshot.schema[task.entity])
        return read_answer(result, snapshot, task.entity, None)

    def settling_time(self, snapshot: Snapshot, task: TaskSpec) -> int:
        def measure() -> int:
            return settling_time(task, self.query, snapshot, self.answer(snapshot, task))

        tables = self.query.tables(snapshot.frames)
        if not any(snapshot.schema[name].time for name in tables if name != task.entity):
            return 0
        return snapshot.memoize("settling time", measure, (self, task.entity, task.horizon))

    def outcome_columns(self, snapshot: Snapshot, entity: str) -> dict[str, list[str]]:
        return outcome_columns(self.query, snapshot, entity)


class WindowedSQL(SQLLabeler):
    """SQL that runs once for each cutoff, with `$cutoff` and `$until`."""

    per_row = False

    def label(self, snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
        span = span_of(task, snapshot)
        cutoffs = _closed_cutoffs(task, span)
        with self.query.on(snapshot, runs=len(cutoffs)) as run:

            def answer_at(cutoff: int) -> Answer:
                return read_answer(run(cutoff, task.horizon.after(cutoff)), snapshot, task.entity, cutoff)

            answers = {}
            label_count = 0
            for cutoff in cutoffs:
                answer = answer_at(cutoff)
                if answer.height:
                    answers[cutoff] = answer
                    label_count += answer.height
                if not task.cutoffs and _is_enough(len(answers), label_count):
                    break
            if not answers:
                # Running the SQL once gives the labels' type, and reports bad SQL before a short history.
                return answer_at(span.end).clear().with_columns(cutoff=pl.lit(NEVER))

        check_stays_in_window(task, self.query, by_event_time(snapshot, self.query), answers, span.end)
        if task.population:
            members = populations(task, task.population, snapshot, answers)
            for cutoff, rows in zip(answers, members, strict=True):
                answers[cutoff] = answers[cutoff].filter(np.isin(answers[cutoff]["row"], rows))
        dated = [answer.with_columns(cutoff=pl.lit(cutoff, pl.Int64)) for cutoff, answer in answers.items()]
        return pl.concat(dated, how="vertical_relaxed")


def sql_labeler(sql: str) -> SQLLabeler:
    """The labeler that suits the SQL, which depends on whether it takes parameters."""
    query = Query(sql)
    return WindowedSQL(query) if query.parameters else PerRowSQL(query)


def _check_names_positions(result: pl.DataFrame, table: Table) -> None:
    """In a table without a key, the numbers of any other column would be taken for positions."""
    if table.numbered and result.columns[0].lower() not in (*table.primary_key, "rowid"):
        raise Error(
            f"The entity table {table.name!r} has no primary key, so {result.columns[0]!r} cannot name its rows. "
            f"Select just the label, or the position {table.primary_key[0]!r} and the label; or declare the key: "
            f'connect(..., schema={{{table.name!r}: {{"primary_key": "id"}}}}).'
        )


def _closed_cutoffs(task: TaskSpec, span: Span) -> list[int]:
    """The cutoffs to try: those whose windows the data covers."""
    if task.cutoffs is None:
        return list(latest_first(span, task.horizon))
    chosen = [cutoff for cutoffs in task.cutoffs.values() for cutoff in cutoffs]
    return [cutoff for cutoff in chosen if task.horizon.after(cutoff) <= span.complete]


def _is_enough(cutoffs: int, labels: int) -> bool:
    return cutoffs >= _MOST_CUTOFFS or (labels >= _ENOUGH_LABELS and cutoffs >= _ENOUGH_CUTOFFS)
