"""All that the audit's test needs of one sample of a table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from reldl.task.audit.aftermath import outcomes, streams
from reldl.task.audit.association import FEWEST_ROWS
from reldl.task.audit.by_age import Cohorts, Following
from reldl.task.audit.by_period import Periods
from reldl.task.audit.excerpt import Excerpt
from reldl.task.audit.later_times import LaterTime
from reldl.task.audit.names import sounds_like_state
from reldl.task.audit.undated import Undated, undated_inputs
from reldl.utils.times import SECOND

_REGULAR = 3
_LONG_LAG = 0.02
"""As a share of the table's span."""


@dataclass(frozen=True)
class Question:
    """What the task, if there is one, tells the audit."""

    entity: str | None = None
    named_columns: Collection[str] = ()
    """Those that its SQL names."""
    label_tables: Collection[str] = ()
    label_columns: Mapping[str, Collection[str]] = field(default_factory=dict)


class Trial:
    """One sample of a table's rows, with their undated inputs and all that came later.

    Of its later `times`, the `events` are those that record something that happened to the row.
    """

    def __init__(
        self, excerpt: Excerpt, times: list[LaterTime], events: list[str], question: Question
    ) -> None:
        self.excerpt = excerpt
        self.is_entity = excerpt.table == question.entity
        self.lags = {time.column: time.lags(excerpt) for time in times}
        self.inputs = list(undated_inputs(excerpt, self.lags))
        self._by_key = {(undated.key, undated.role): undated for undated in self.inputs}
        later_rows = list(streams(excerpt, question.named_columns))
        stamps = {column: self.lags[column] for column in events}
        has_ages = excerpt.is_dated or self.is_entity or _are_newcomers(excerpt)
        read = [each for each in self.inputs if each.name in question.label_columns.get(each.table, ())]
        # A label that is there from the start is no outcome, and what predicts it would share its every swing.
        label_parts = [part for part in read if Cohorts(excerpt, [], has_ages).is_settling(part)]
        self.cohorts = Cohorts(excerpt, list(outcomes(excerpt, later_rows, stamps, label_parts)), has_ages)
        self.label_streams = [each for each in later_rows if each.family.table in question.label_tables]
        self.periods = Periods(excerpt, later_rows)
        self.lives_on = bool(self.is_entity or later_rows or stamps)
        """Whether things still happen to these rows. Otherwise they are events, and true at their own time."""

    def counterpart(self, undated: Undated) -> Undated | None:
        return self._by_key.get((undated.key, undated.role))

    def is_seen_before(self, following: Following, undated: Undated) -> bool:
        """Whether it matters that a model sees these rows before the outcome has come."""
        table, name = following.outcome.source
        if self.is_entity or table != self.excerpt.table or name not in self.lags:
            return True
        # A category may only say what sort of row has no end. A number or a state was written at the end.
        if undated.numbers is not None or sounds_like_state(undated.name):
            return True
        span = np.ptp(self.excerpt.born.astype(float)) / SECOND
        return bool(np.nanmedian(self.lags[name]) >= _LONG_LAG * span)


def _are_newcomers(excerpt: Excerpt) -> bool:
    """Whether static rows are as young as their first reference. A product that seldom sells is not."""
    middle_aged = slice(len(excerpt) // 4, len(excerpt) // 2)
    counts = [excerpt.count(family)[middle_aged] for family in excerpt.children if family.later.any()]
    return len(excerpt) >= FEWEST_ROWS and any(np.median(count) >= _REGULAR for count in counts)
