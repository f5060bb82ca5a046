"""The ways in which an application writes the future into rows that look older. One function plants each."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.leaks.business import Business, Subject
from benchmarks.leaks.planter import OWNER, Planter, bands
from benchmarks.leaks.questions import Question
from benchmarks.leaks.rollups import plant_rollup
from benchmarks.leaks.summaries import SUMMARIES, History
from benchmarks.leaks.world import Array, Cells, Form, Table

Plant = Callable[[Planter, Business, Question], None]

# Cells that are overwritten when something happens to their row


def state(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    plant.column(subject.table, _states(plant, subject), plant.pick("category", "category", "integer"))


def flag(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    before, after = plant.pick((0, 1), (1, 0), (np.nan, 1))
    cells = _switch(_noticed(plant, subject), before, after)
    plant.column(subject.table, cells, plant.pick("flag", "integer", "category"))


def closing_time(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    noticed = _noticed(plant, subject)
    before = plant.pick(np.nan, subject.table.born)  # Either "closed at" or "updated at".
    plant.column(subject.table, _switch(noticed, before, noticed), "time")


def closing_reason(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    reasons = plant.rng.integers(5, size=len(subject.table))
    plant.column(subject.table, _switch(_noticed(plant, subject), np.nan, reasons), "category")


def revised_score(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    first = 500 + 80 * plant.blurred(subject.trait)
    revised = first + 80 * plant.rng.uniform(1, 3) * plant.pick(-1, 1)
    cells = _switch(_noticed(plant, subject), first, revised)
    plant.column(subject.table, cells, plant.pick("number", "integer"))


def blanked_value(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    values = np.exp(1 + 0.5 * plant.blurred(subject.trait, 0, 0.5))
    values[plant.chance(plant.pick(0, 0.1, 0.3), len(values))] = np.nan
    cells = _switch(_noticed(plant, subject), values, plant.pick(np.nan, np.nan, 0))
    plant.column(subject.table, cells, plant.pick("number", "category"))


def rewritten_link(plant: Planter, business: Business, question: Question) -> None:
    """The row is handed to one of a few, such as a retention team or a free plan."""
    subject = _subject(plant, business, question)
    parent = plant.lookup(plant.pick(5, 12, 60))
    few = max(1, len(parent) // 6)
    first = plant.rng.integers(plant.pick(0, few), len(parent), len(subject.table))
    then = plant.rng.integers(few, size=len(subject.table))
    plant.link(subject.table, _switch(_noticed(plant, subject), first, then), parent)


def nulled_link(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    parent = plant.lookup(plant.pick(5, 30, 200))
    first = plant.rng.integers(len(parent), size=len(subject.table)).astype(float)
    first[plant.chance(plant.pick(0, 0.2), len(first))] = np.nan
    plant.link(subject.table, _switch(_noticed(plant, subject), first, np.nan), parent)


# Stored summaries


def summary(plant: Planter, business: Business, question: Question) -> None:
    name = plant.pick(*SUMMARIES)
    cells, form = _stored(plant, question.history, name)
    replace(plant, kind=f"stored {name}").column(business.accounts, cells, form)


def banded_summary(plant: Planter, business: Business, question: Question) -> None:
    cells, _ = _stored(plant, question.history, _telling_summary(plant, question))
    final = np.nan_to_num(cells(plant.world.end))
    edges = np.unique(np.quantile(final, plant.pick([0.5], [0.4, 0.8], [0.25, 0.5, 0.75, 0.9])))
    plant.column(business.accounts, lambda day: np.searchsorted(edges, np.nan_to_num(cells(day))), "category")


def noisy_score(plant: Planter, business: Business, question: Question) -> None:
    cells, _ = _stored(plant, question.history, _telling_summary(plant, question))

    def level(day: float) -> Array:
        return np.log1p(np.nan_to_num(cells(day)))

    noise = plant.rng.normal(size=len(business.accounts)) * level(plant.world.end).std()
    noise *= plant.rng.uniform(0.3, 1)
    plant.column(business.accounts, lambda day: 40 + 10 * (level(day) + noise), "number")


def last_seen(plant: Planter, business: Business, question: Question) -> None:
    history, accounts = question.history, business.accounts
    refreshed, never = _refreshes(plant), plant.pick(np.nan, accounts.born)

    def cells(day: float) -> Array:
        past = history.before(refreshed(day))
        return np.fmax(past.greatest(past.times), never)

    plant.column(accounts, cells, plant.pick("time", "date"))


def counter(plant: Planter, business: Business, question: Question) -> None:
    """Counts what no table holds: logins until an account closes, or calls about an event until it is settled."""
    subject = business.failing if question.per_row else business.leaving
    born = subject.table.born
    rate = plant.rng.lognormal(0, plant.rng.uniform(0.2, 0.8), len(born)) * plant.pick(3, 30) / subject.pace
    plant.column(subject.table, lambda day: rate * (np.minimum(subject.settled, day) - born), "integer")


def parent_summary(plant: Planter, business: Business, question: Question) -> None:
    parent = plant.pick(*business.parents)
    history = replace(question.history, size=len(parent.table), owners=parent.of_event)
    plant.column(parent.table, *_stored(plant, history, _telling_summary(plant, question)))


def side_table(plant: Planter, business: Business, question: Question) -> None:
    """One row for each account or event, which holds what is overwritten."""
    if plant.chance(0.5):
        parent = business.accounts
        cells, form = _stored(plant, question.history, _telling_summary(plant, question))
    else:
        parent = question.subject.table
        cells, form = _states(plant, question.subject), "category"
    table = plant.child(parent, np.arange(len(parent)), parent.born)
    plant.filler(table)
    plant.column(table, cells, form)


def early_rollup(plant: Planter, business: Business, question: Question) -> None:
    plant_rollup(plant, business.accounts, question.history, dated_at_start=True)


# Rows that come and go


def later_rows(plant: Planter, business: Business, question: Question) -> None:
    """Notes or tags with no time of their own."""
    subject = _subject(plant, business, question)
    owners, born = _followers(plant, subject)
    _record_rows(plant, plant.child(subject.table, owners, born))


def backdated_rows(plant: Planter, business: Business, question: Question) -> None:
    """Later rows that copy their parent's time."""
    subject = _subject(plant, business, question)
    owners, born = _followers(plant, subject)
    _record_rows(plant, plant.child(subject.table, owners, born, subject.table.born[owners]))


def deleted_rows(plant: Planter, business: Business, question: Question) -> None:
    """Rows made with their parent, such as cards on file or reservations, and removed after the outcome."""
    subject = _subject(plant, business, question)
    size = len(subject.table)
    owners = plant.pick(np.arange(size), plant.repeat(np.full(size, 1.2)))
    table = plant.child(subject.table, owners, subject.table.born[owners])
    table.deleted = _noticed(plant, subject)[owners]
    _record_rows(plant, table)


def purged_log(plant: Planter, business: Business, question: Question) -> None:
    """Dated rows that are deleted, or lose their link, when the account closes."""
    history = question.history.where(plant.chance(0.4, len(business.events)))
    times = history.times + plant.rng.exponential(1, len(history.times))
    purged = np.maximum(_noticed(plant, business.leaving)[history.owners], times)
    if plant.chance(0.5):
        table = plant.child(business.accounts, _switch(purged, history.owners, np.nan), times, times)
    else:
        table = plant.child(business.accounts, history.owners, times, times)
        table.deleted = purged
    _record_rows(plant, table)


# Dated rows that are updated later


def updated_event(plant: Planter, business: Business, question: Question) -> None:
    plant.column(business.events, *_event_update(plant, business, question))


def updated_line(plant: Planter, business: Business, question: Question) -> None:
    cells, form = _event_update(plant, business, question)
    events = business.events
    lines = business.lines or plant.child(events, np.arange(len(events)), events.born)
    owners = lines.columns[OWNER].at(0).astype(int)
    plant.column(lines, lambda day: cells(day)[owners], form)


def next_event(plant: Planter, business: Business, question: Question) -> None:
    """Whether an event is its account's latest, or the days until the next."""
    owners, times = question.history.owners, question.history.times
    order = np.lexsort([times, owners])
    following = np.full(len(times), np.inf)
    following[order[:-1]] = np.where(np.diff(owners[order]) == 0, times[order[1:]], np.inf)
    if plant.chance(0.5):
        plant.column(business.events, _switch(following, 1, 0), "flag")
    else:
        plant.column(business.events, _switch(following, np.nan, following - times), "integer")


# What the leaks share


def _subject(plant: Planter, business: Business, question: Question) -> Subject:
    """Mostly what the question is about, but applications also overwrite what it is not about."""
    return question.subject if plant.chance(0.8) else plant.pick(business.leaving, business.failing)


def _noticed(plant: Planter, subject: Subject) -> Array:
    """When the application acts on each row: after a lag, not on all that are struck, and on a few others."""
    rng, size = plant.rng, len(subject.table)
    lagged = subject.struck + rng.exponential(subject.pace * plant.pick(0, 0.02, 0.1, 0.2), size)
    covered = np.where(plant.chance(plant.pick(1, 1, 0.8, 0.5), size), lagged, np.inf)
    mistaken = subject.table.born + rng.exponential(subject.pace, size)
    return np.where(plant.chance(plant.pick(0, 0.02, 0.1), size), mistaken, covered)


def _switch(when: Array, before: Array | float, after: Array | float) -> Callable[[float], Array]:
    return lambda day: np.where(when < day, after, before)


def _states(plant: Planter, subject: Subject) -> Cells:
    """Perhaps new at first, then in one of some ordinary states, and at last in one of some bad ones."""
    size = len(subject.table)
    new, ordinary_count = 0, plant.pick(1, 1, 3)
    ordinary = 1 + bands(plant.blurred(subject.trait, 0, 0.4), ordinary_count)
    bad = 1 + ordinary_count + plant.rng.integers(plant.pick(1, 2), size=size)
    so_far = _switch(subject.table.born + subject.pace * plant.pick(0, 0.1, 0.3), new, ordinary)
    noticed = _noticed(plant, subject)
    return lambda day: np.where(noticed < day, bad, so_far(day))


def _refreshes(plant: Planter) -> Callable[[float], float]:
    """From a day to that of the last run of a nightly, weekly or monthly job."""
    period = plant.pick(1, 1, 7, 30)
    return lambda day: day - day % period


def _stored(plant: Planter, history: History, name: str) -> tuple[Callable[[float], Array], Form]:
    """A summary as a job keeps it: perhaps stale, perhaps of only some events, and perhaps not for all rows."""
    counted = history.where(plant.chance(plant.pick(1, 1, 0.9, 0.6), len(history.times)))
    noise = plant.rng.lognormal(0, plant.pick(0, 0, 0.05, 0.3), history.size)
    noise[plant.chance(plant.pick(0, 0, 0.3), history.size)] = np.nan
    refreshed = _refreshes(plant)

    def cells(day: float) -> Array:
        return SUMMARIES[name](counted.before(refreshed(day)), refreshed(day)) * noise

    return cells, "integer" if name.endswith(("count", "days")) else "number"


def _telling_summary(plant: Planter, question: Question) -> str:
    marked = ("marked count", "rate")
    return plant.pick(*marked) if question.per_row else plant.pick("count", "total", "recent count", *marked)


def _followers(plant: Planter, subject: Subject) -> tuple[Array, Array]:
    """The owners and times of rows that follow an outcome, among some that any parent may get."""
    noticed, born = _noticed(plant, subject), subject.table.born
    caused = plant.repeat(np.isfinite(noticed) * plant.rng.uniform(1, 2.5))
    others = plant.repeat(np.full(len(born), plant.pick(0, 0.2, 0.7)))
    waits = plant.rng.exponential(subject.pace * plant.pick(0, 1), len(others))
    return np.concatenate([caused, others]), np.concatenate([noticed[caused], born[others] + waits])


def _record_rows(plant: Planter, table: Table) -> None:
    plant.filler(table)
    plant.record(table)


def _event_update(
    plant: Planter, business: Business, question: Question
) -> tuple[Callable[[float], Array], Form]:
    """A mark or a refund that is written when an event ends badly, or when something befalls its account."""
    noticed = _noticed(plant, question.subject)
    if not question.per_row:
        noticed = noticed[question.history.owners]
    if plant.chance(0.5):
        return _switch(noticed, 0, 1), plant.pick("flag", "category")
    refunds = question.history.amounts * plant.rng.uniform(0.1, 1, len(noticed))
    return _switch(noticed, plant.pick(0, np.nan), refunds), "number"


LEAKS: dict[Plant, float] = {
    state: 2,
    flag: 1,
    closing_time: 1,
    closing_reason: 0.5,
    revised_score: 1,
    blanked_value: 1,
    rewritten_link: 1,
    nulled_link: 1,
    summary: 5,
    banded_summary: 1,
    noisy_score: 1,
    last_seen: 1,
    counter: 1,
    parent_summary: 1,
    side_table: 1,
    early_rollup: 1,
    later_rows: 1,
    backdated_rows: 1,
    deleted_rows: 1,
    purged_log: 0.5,
    updated_event: 1,
    updated_line: 1,
    next_event: 0.5,
}
"""Each with how often it is planted, relative to the others."""
