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
from reldl.task.audit.aftermath import is_version_end
from reldl.task.audit.by_age import Following, follows_the_calendar, grows_from_nothing
from reldl.task.audit.by_history import implied_stream, stored_lags, stored_summaries
from reldl.task.audit.by_period import Foresight
from reldl.task.audit.excerpt import Excerpt
from reldl.task.audit.later_times import LaterTime, late_links, later_times
from reldl.task.audit.names import sounds_like_state, sounds_mutable
from reldl.task.audit.trial import Question, Trial
from reldl.task.audit.undated import Undated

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
_CLEAR_LOG_ODDS = 3.0
_FEW_STATES = 4


@dataclass
class Verdicts:
    late: dict[Key, str] = field(default_factory=dict)
    """The inputs that are written after their row, each with the first evidence that was found."""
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
    whole = trials[0]
    # A finding shows that its table is updated in place, which lowers the bars for the table's other inputs.
    suspicions: dict[int, int] = {}
    for _ in range(2):
        for position, undated in enumerate(whole.inputs):
            suspicion = verdicts.suspicion(undated, whole.excerpt.snapshot.schema[undated.table].keep)
            if undated.key not in verdicts.late and suspicions.get(position) != suspicion:
                suspicions[position] = suspicion
                if mark := next(_marks(trials, undated, suspicion, verdicts), None):
                    verdicts.late[undated.key] = mark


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


def _marks(trials: list[Trial], undated: Undated, suspicion: int, verdicts: Verdicts) -> Iterator[str]:
    """Each mark that the end of the data has left on the input."""
    whole = trials[0]
    foresights = list(whole.periods.foresights(undated))
    for foresight in foresights:
        if _knows_the_end(foresight, undated, suspicion):
            yield (
                f"{undated.subject} predicts later {foresight.stream.what} far better at the end of the data "
                "than before"
            )
    if undated.role == "dated children":
        return
    if whole.excerpt.is_dated and follows_the_calendar(undated):
        if whole.lives_on and grows_from_nothing(undated):
            yield f"{undated.subject} grows from nothing as rows age"
        return

    samples = [(trial, same) for trial in trials if (same := trial.counterpart(undated))]
    followings = [following for trial, same in samples for following in trial.cohorts.followings(same)]
    is_early = _is_early(followings)
    # Two faint marks make a clear one.
    hint = max([1, *(foresight.excess for foresight in foresights)]) - 1
    for following in sorted(followings, key=lambda following: -following.share):
        log_odds = following.log_odds + min(hint**2, max(following.log_odds, 0))
        if log_odds + _prior_log_odds(following, whole, undated, suspicion, is_early) > 0:
            yield f"{undated.subject} is written along with {following.outcome.what}"

    if not is_early and (stream := implied_stream(whole.excerpt, whole.label_streams, undated)):
        yield f"{undated.subject} tells for certain that there are later {stream.what}"

    for trial, same in samples:
        is_many_sided = undated.role == "link" and same.flags.shape[1] > _FEW_STATES
        largest_ratio = _LARGEST_YOUNG_RATIO[min(suspicion + trial.lives_on, 2)]
        lack = trial.cohorts.lack(same, trial.lives_on and not is_many_sided, largest_ratio)
        if lack.at_end >= max(_LACK[suspicion], _LACK_OVER_EARLIER[suspicion] * lack.earlier):
            yield f"{undated.subject} changes as rows age: the youngest lack values that older ones have"
    if is_early:
        verdicts.early.add(undated.key)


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
    # With no evidence either way, only the record of one event is presumed, and only where that matters.
    is_presumed = following.outcome.happens_once and not is_early and trial.is_seen_before(following, undated)
    return prior if is_presumed else min(prior, -_CLEAR_LOG_ODDS)


def _starts_empty(undated: Undated) -> bool:
    """Whether it is a tally that many rows have at nothing, unlike a credit score."""
    if undated.numbers is None:
        return False
    numbers = np.nan_to_num(undated.numbers)
    return bool(np.quantile(numbers, 0.05) <= 0.2 * numbers.mean())
