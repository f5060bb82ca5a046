"""The binary questions that are asked of a business. Each adds whatever its label is read from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.leaks.business import OUTCOME_DAYS, SPECIAL, Business, Subject
from benchmarks.leaks.planter import OWNER, Planter
from benchmarks.leaks.summaries import History
from benchmarks.leaks.world import CLOCK, KEY


@dataclass(frozen=True)
class Question:
    sql: str
    horizon_days: int
    per_row: bool
    subject: Subject
    history: History
    """The accounts' events, with those marked that the question is about."""


def churn(plant: Planter, business: Business) -> Question:
    return _at_cutoffs(plant, business, business.leaving, "count(*) FILTER ({time} >= $cutoff) = 0")


def special_event(plant: Planter, business: Business) -> Question:
    kind = plant.world.alias("events", "kind")
    special = plant.world.alias("events", "kind", SPECIAL)
    label = f"count(*) FILTER ({{time}} >= $cutoff AND {kind} = '{special}') > 0"
    return _at_cutoffs(plant, business, business.special, label)


def later_row(plant: Planter, business: Business) -> Question:
    """Will a row such as a return or a chargeback follow?"""
    alias, struck = plant.world.alias, business.failing.struck
    failed = np.flatnonzero(np.isfinite(struck))
    table = plant.child(business.events, failed, struck[failed], struck[failed], "outcomes")
    plant.filler(table)
    label = f"{alias('events', KEY)} IN (SELECT {alias(table.name, OWNER)} FROM {alias(table.name)})"
    return _per_row(plant, business, label)


def missed_term(plant: Planter, business: Business) -> Question:
    """Will it be done later than was agreed at the start?"""
    alias, events, settled = plant.world.alias, business.events, business.failing.settled
    done = plant.column(
        events, lambda day: np.where(settled < day, settled, np.nan), "time", "done", record=False
    )
    agree = replace(plant, role="innocent", kind="term")
    if plant.chance(0.5):
        due = alias("events", agree.column(events, events.born + business.terms, "time"))
    else:
        term = alias("events", agree.column(events, business.terms, "integer"))
        due = f"{alias('events', CLOCK)} + {term} * INTERVAL 1 DAY"
    return _per_row(plant, business, f"coalesce({alias('events', done)} > {due}, true)")


def outcome_column(plant: Planter, business: Business) -> Question:
    """What will be written into the row when it is settled?"""
    failing, meanwhile = business.failing, plant.pick(0, np.nan)
    outcome = plant.column(
        business.events,
        lambda day: np.where(failing.settled < day, failing.struck < day, meanwhile),
        plant.pick("flag", "integer"),
        "outcome",
        record=False,
    )
    return _per_row(plant, business, plant.world.alias("events", outcome))


def _at_cutoffs(plant: Planter, business: Business, subject: Subject, label: str) -> Question:
    """A question about the accounts that had an event lately."""
    alias = plant.world.alias
    time = alias("events", CLOCK)
    horizon = plant.pick(30, 45, 60)
    sql = (
        f"SELECT {alias('events', OWNER)}, {label.format(time=time)} FROM {alias('events')} "
        f"WHERE {time} >= $cutoff - INTERVAL {horizon * plant.pick(1, 2, 3)} DAY AND {time} < $until "
        f"GROUP BY 1 HAVING min({time}) < $cutoff"
    )
    return Question(sql, horizon, False, subject, business.history)


def _per_row(plant: Planter, business: Business, label: str) -> Question:
    alias = plant.world.alias
    sql = f"SELECT {alias('events', KEY)}, {label} FROM {alias('events')}"
    history = replace(business.history, marked=business.failing.struck)
    return Question(sql, OUTCOME_DAYS, True, business.failing, history)


QUESTIONS: dict[Callable[[Planter, Business], Question], float] = {
    churn: 0.35,
    special_event: 0.2,
    later_row: 0.15,
    missed_term: 0.15,
    outcome_column: 0.15,
}
"""Each with the share of the seeds that ask it."""
