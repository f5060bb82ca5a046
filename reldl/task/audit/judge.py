"""The one test of every undated input: would it be the same if the copy had been taken earlier?

Only one copy is at hand, so the test looks for marks that the end of the data leaves. It compares young rows with old
ones (`by_age`), the last period with earlier ones (`by_period`), and whole histories with parts of them
(`by_history`). A trait bears none of these marks. The more an input says about what came later, the less evidence it
takes to leave it out.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.aftermath import is_version_end
from reldl.task.audit.association import FEWEST_ROWS
from reldl.task.audit.by_age import Cohorts, Following, Lack, follows_the_calendar, grows_from_nothing
from reldl.task.audit.by_history import stored_lags, stored_summaries
from reldl.task.audit.by_period import Foresight
from reldl.task.audit.excerpt import Excerpt, last_time
from reldl.task.audit.later_times import LaterTime, late_links, later_times
from reldl.task.audit.luck import promises_a_row
from reldl.task.audit.names import sounds_like_state, sounds_mutable
from reldl.task.audit.trial import Question, Trial
from reldl.task.audit.undated import Undated, own_inputs

Key = tuple[str, str]
"""A table, and one of its columns or links."""

# Each bar has an entry for no ground of suspicion, for one and for two: a telling name, and a table that is updated.
_LACK = (4.5, 4.2, 3.8)
_LACK_OVER_EARLIER = (1.4, 1.3, 1.15)
_LARGEST_YOUNG_RATIO = (0.35, 0.6, 0.7)
_FORESIGHT_SHARES = (0.008, 0.04)
_FORESIGHT = (3.8, 2.6)
"""In standard errors, for an input that explains such a share of the last period."""
_FORESIGHT_SUSPICION = 0.3
_DELETED_FORESIGHT = 4.5
"""Leaving out a dated table costs much, so that takes more."""
_SHARES = (0.02, 0.3, 0.7, 0.9)
_PRIOR_LOG_ODDS = (-4.8, -3.2, -1.0, 0.5)
"""That an input which explains such a share of an outcome was written with it."""
_ACCRUING_ROWS = 1.5
"""Rows without a time are added later more often than a cell is overwritten."""
_CLEAR_LOG_ODDS = 3.0
_FEW_STATES = 4


@dataclass
class Verdicts:
    late: dict[Key, str] = field(default_factory=dict)
    """The inputs that are written after their row, each with the first evidence that was found."""
    late_by_age: set[Key] = field(default_factory=set)
    """Those of them for which that evidence is the youngest rows."""
    early: set[Key] = field(default_factory=set)
    """Those that the youngest rows are seen to have before the outcome that goes with them."""
    cut_short: set[str] = field(default_factory=set)
    """The tables whose youngest rows are still waiting for something, and so would show a late input as missing."""

    def suspicion(self, undated: Undated, kept: Collection[str]) -> int:
        if undated.role not in ("column", "link"):
            return 0
        is_updated = any(table == undated.table and name not in kept for table, name in self.late)
        return is_updated + sounds_mutable(undated.name)


def judge(excerpt: Excerpt, question: Question, verdicts: Verdicts) -> None:
    """Add the verdicts on all that a model sees of the excerpt's rows."""
    times = list(later_times(excerpt.snapshot, excerpt.table))
    kept = excerpt.snapshot.schema[excerpt.table].keep
    events = [time.column for time in times if not is_version_end(excerpt, time.lags(excerpt))]
    events = [column for column in events if column not in kept]
    trials = [Trial(sample, times, events, question) for sample in (excerpt, excerpt.newest()) if sample]
    if any(trial.cohorts.are_cut_short for trial in trials):
        verdicts.cut_short.add(excerpt.table)

    _date_times_and_links(excerpt, times, question.entity, verdicts)
    _match_histories(
        trials[0], [column for column in events if (excerpt.table, column) in verdicts.late], verdicts
    )
    _look_for_marks(trials, verdicts)


def _date_times_and_links(
    excerpt: Excerpt, times: list[LaterTime], entity: str | None, verdicts: Verdicts
) -> None:
    for time in times:
        key = excerpt.table, time.column
        if time.is_set_in_advance(excerpt, excerpt.table in verdicts.cut_short, excerpt.table == entity):
            verdicts.early.add(key)
        else:
            verdicts.late.setdefault(key, time.reason)
    for name, reason in late_links(excerpt, entity).items():
        verdicts.late.setdefault((excerpt.table, name), reason)


def _match_histories(trial: Trial, stamps: list[str], verdicts: Verdicts) -> None:
    inputs = [undated for undated in trial.inputs if undated.key not in verdicts.late]
    for undated, what in stored_summaries(trial.excerpt, inputs):
        verdicts.late.setdefault(undated.key, f"{undated.subject} matches {what}")
    for undated, stamp in stored_lags(inputs, {column: trial.lags[column] for column in stamps}):
        verdicts.late.setdefault(undated.key, f"it follows from how much later {stamp!r} is")


def _look_for_marks(trials: list[Trial], verdicts: Verdicts) -> None:
    """In two rounds. A finding shows that its table is updated in place, which lowers the bars for its other inputs."""
    schema = trials[0].excerpt.snapshot.schema
    tried_at: dict[Undated, int] = {}
    for undated in 2 * trials[0].inputs:
        suspicion = verdicts.suspicion(undated, schema[undated.table].keep)
        if undated.key not in verdicts.late and tried_at.get(undated) != suspicion:
            tried_at[undated] = suspicion
            _judge_input(trials, undated, suspicion, verdicts)


def settles_within(snapshot: Snapshot, table: str, column: str, wait: int) -> bool:
    """Whether a column that the youngest rows lack is no longer changing on the rows that have waited so long."""
    excerpt = Excerpt.of(snapshot, table)
    has_waited = excerpt.born <= last_time(snapshot, table) - wait
    older = Excerpt(snapshot, table, excerpt.rows[has_waited])
    if len(older) < FEWEST_ROWS:
        return False
    cohorts = Cohorts(older, [], has_ages=True)
    (undated,) = (
        each for each in own_inputs(older, {}) if each.key == (table, column) and each.role == "column"
    )
    return not _is_clear(cohorts.lack(undated, True, _LARGEST_YOUNG_RATIO[-1]), suspicion=1)


def namesakes(verdicts: Verdicts, schema: Schema) -> dict[Key, str]:
    """Tallies that settle too soon to leave a mark. If the `score` of posts is one, so is that of comments."""
    tallies = {
        name: table
        for (table, name), reason in verdicts.late.items()
        # A total of the other table's column of that name says nothing against that column.
        if sounds_mutable(name) and not sounds_like_state(name) and repr(name) not in reason
    }
    return {
        (table.name, name): f"its name suggests that it changes, as it does in {tallies[name]!r}"
        for table in schema
        for name in schema.inputs(table.name)
        if name in tallies and (table.name, name) not in verdicts.early
    }


def _judge_input(trials: list[Trial], undated: Undated, suspicion: int, verdicts: Verdicts) -> None:
    whole = trials[0]
    foresights = list(whole.periods.foresights(undated))
    for foresight in foresights:
        if _knows_the_end(foresight, undated, suspicion):
            mark = f"predicts later {foresight.stream.what} far better at the end of the data than before"
            verdicts.late[undated.key] = f"{undated.subject} {mark}"
            return
    if undated.role == "dated children":
        return
    if whole.excerpt.is_dated and follows_the_calendar(undated):
        if whole.lives_on and grows_from_nothing(undated):
            verdicts.late[undated.key] = f"{undated.subject} grows from nothing as rows age"
        return

    samples = [(trial, same) for trial in trials if (same := trial.counterpart(undated))]
    followings = [following for trial, same in samples for following in trial.cohorts.followings(same)]
    # Two faint marks make a clear one.
    support = (max([1, *(foresight.excess for foresight in foresights)]) - 1) ** 2
    if by_age := next(_marks_of_age(samples, followings, suspicion, support), None):
        verdicts.late[undated.key] = f"{undated.subject} {by_age}"
        verdicts.late_by_age.add(undated.key)
    elif _is_early(followings):
        verdicts.early.add(undated.key)
    elif stream := next((each for each in whole.label_streams if promises_a_row(undated, each)), None):
        verdicts.late[undated.key] = f"{undated.subject} tells for certain that there are later {stream.what}"


def _marks_of_age(
    samples: list[tuple[Trial, Undated]], followings: list[Following], suspicion: int, support: float
) -> Iterator[str]:
    """`support` is the log odds that other marks add, to evidence that points the same way."""
    whole, undated = samples[0]
    is_early = _is_early(followings)
    for following in sorted(followings, key=lambda following: -following.share):
        evidence = following.log_odds + np.clip(following.log_odds, 0, support)
        if evidence + _prior_log_odds(following, whole, undated, suspicion, is_early) > 0:
            yield f"is written along with {following.outcome.what}"

    for trial, same in samples:
        # One shop of many may close, and the newest sales then rightly lack it.
        has_many_parents = same.role == "link" and same.flags.shape[1] > _FEW_STATES
        largest_ratio = _LARGEST_YOUNG_RATIO[min(suspicion + trial.lives_on, 2)]
        if _is_clear(
            trial.cohorts.lack(same, trial.lives_on and not has_many_parents, largest_ratio), suspicion
        ):
            yield "changes as rows age: the youngest lack values that older ones have"


def _is_clear(lack: Lack, suspicion: int) -> bool:
    return lack.at_end >= max(_LACK[suspicion], _LACK_OVER_EARLIER[suspicion] * lack.earlier)


def _knows_the_end(foresight: Foresight, undated: Undated, suspicion: int) -> bool:
    if undated.role == "dated children":
        bar = _DELETED_FORESIGHT if foresight.goes_with_activity else np.inf
    else:
        bar = np.interp(foresight.share, _FORESIGHT_SHARES, _FORESIGHT) - _FORESIGHT_SUSPICION * suspicion
    return bool(foresight.excess >= bar and foresight.share >= _FORESIGHT_SHARES[0])


def _is_early(followings: list[Following]) -> bool:
    """Whether the youngest rows have the input, but not yet the outcome that it goes with most."""
    largest = max((following.share for following in followings), default=0)
    log_odds = [following.log_odds for following in followings if following.share >= largest / 2]
    return bool(log_odds) and min(log_odds) <= -_CLEAR_LOG_ODDS and max(log_odds) < _CLEAR_LOG_ODDS


def _prior_log_odds(
    following: Following, trial: Trial, undated: Undated, suspicion: int, is_early: bool
) -> float:
    """That the input was written with the outcome, before the youngest rows are heard."""
    if suspicion > 1 and not is_early and _starts_empty(undated):
        return _PRIOR_LOG_ODDS[-1]
    prior = float(np.interp(following.share, _SHARES, _PRIOR_LOG_ODDS))
    if undated.role == "children" and not following.outcome.happens_once:
        return min(prior + _ACCRUING_ROWS, -1)
    # With no evidence either way, only the record of one event is presumed, and only where that matters.
    is_presumed = following.outcome.happens_once and not is_early and trial.is_seen_before(following, undated)
    return prior if is_presumed else min(prior, -_CLEAR_LOG_ODDS)


def _starts_empty(undated: Undated) -> bool:
    """Whether it is a tally that many rows have at nothing, unlike a credit score."""
    if undated.numbers is None:
        return False
    numbers = np.nan_to_num(undated.numbers)
    return bool(np.quantile(numbers, 0.05) <= 0.2 * numbers.mean())
