"""Inputs that look like leaks and are none: each is true from its row's own time, and never changes."""

from collections.abc import Callable

import numpy as np

from benchmarks.leaks.business import Business, Subject
from benchmarks.leaks.planter import Planter, bands
from benchmarks.leaks.questions import Question
from benchmarks.leaks.rollups import plant_rollup
from benchmarks.leaks.world import CLOCK, Array

Plant = Callable[[Planter, Business, Question], None]

# Traits


def weak_trait(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    _plant_trait(plant, subject, plant.blurred(subject.trait, 0.1, 0.4))


def strong_trait(plant: Planter, business: Business, question: Question) -> None:
    _plant_trait(plant, question.subject, plant.blurred(question.subject.trait, 0.85, 0.99))


def plan_link(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    plans = plant.lookup(plant.pick(3, 5, 8))
    chosen = bands(plant.blurred(subject.trait, 0.4, 0.9), len(plans)).astype(float)
    chosen[chosen == 0] = plant.pick(0, 0, np.nan)  # The free plan may be no plan.
    plant.link(subject.table, chosen, plans)


def drifting_category(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    drifted = plant.blurred(subject.trait) + plant.rng.uniform(1, 3) * _seniority(subject)
    plant.column(subject.table, bands(drifted, plant.pick(2, 4, 6)), "category")


def discontinued_plan(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    _plant_limited_plan(plant, subject, _seniority(subject) > plant.rng.uniform(0.3, 0.7))


def late_plan(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    _plant_limited_plan(plant, subject, _seniority(subject) < plant.rng.uniform(0.1, 0.5))


def missing_on_old_rows(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    is_old = _seniority(subject) > plant.rng.uniform(0.3, 0.8)
    _plant_trait(plant, subject, plant.blurred(subject.trait), missing=is_old)


def missing_at_random(plant: Planter, business: Business, question: Question) -> None:
    """An optional field, and those who skip it may differ."""
    subject = _subject(plant, business, question)
    skipped = plant.blurred(subject.trait, 0, 0.6) > plant.rng.uniform(-0.5, 1)
    _plant_trait(plant, subject, plant.blurred(subject.trait), missing=skipped)


def side_trait(plant: Planter, business: Business, question: Question) -> None:
    subject = _subject(plant, business, question)
    table = plant.child(subject.table, np.arange(len(subject.table)), subject.table.born)
    plant.column(table, 50 + 10 * plant.blurred(subject.trait, 0.4, 0.9), "number")


# What drives or bounds later rows


def budget(plant: Planter, business: Business, question: Question) -> None:
    plant.column(business.accounts, business.budgets * plant.pick(1, 12), plant.pick("number", "integer"))


def price(plant: Planter, business: Business, question: Question) -> None:
    if business.prices is None:
        budget(plant, business, question)
    else:
        plant.column(business.parents[-1].table, 20 * business.prices, "number")


def agreed_volume(plant: Planter, business: Business, question: Question) -> None:
    """Seats or deliveries that were agreed at the start, which resemble a count of later events."""
    volume = 1 + plant.rng.poisson(plant.pick(3, 10) * np.exp(0.8 * business.activity))
    plant.column(business.accounts, volume, "integer")


def limit(plant: Planter, business: Business, question: Question) -> None:
    allowed = business.budgets * np.exp(1.5 + 0.5 * plant.blurred(business.special.trait, 0.5, 0.9))
    plant.column(business.accounts, 50 * np.ceil(allowed / 50), "integer")


def due_date(plant: Planter, business: Business, question: Question) -> None:
    """The end of a first contract, or the day by which an event is to be paid."""
    subject = question.subject if CLOCK in question.subject.table.columns else business.failing
    terms = np.array([14, 30, 60] if subject is business.failing else [90, 365, 730])
    due = subject.table.born + terms[bands(plant.blurred(subject.trait), len(terms))]
    plant.column(subject.table, due, plant.pick("time", "date"))


# Rows


def opening_rows(plant: Planter, business: Business, question: Question) -> None:
    """Rows made with their parent, whose presence or number predicts. They may repeat its time."""
    subject = _subject(plant, business, question)
    inclination = plant.blurred(subject.trait, 0.4, 0.9)
    owners = plant.pick(np.flatnonzero(inclination > 0.3), plant.repeat(0.8 * np.exp(0.7 * inclination)))
    born = subject.table.born[owners]
    is_dated = CLOCK in subject.table.columns and plant.chance(0.3)
    table = plant.child(subject.table, owners, born, born if is_dated else None)
    plant.filler(table)
    plant.record(table)


def state_log(plant: Planter, business: Business, question: Question) -> None:
    """A row for each change of state. The last state tells that no row follows, and was true at its time."""
    subject = business.failing if question.per_row else business.leaving
    born, end = subject.table.born, plant.world.end
    rows = np.arange(len(born))
    stop = np.minimum(subject.settled, end)
    changed = plant.repeat(np.minimum(0.5 * (stop - born) / subject.pace, 3))
    times = np.concatenate([born, plant.rng.uniform(born[changed], stop[changed]), subject.settled])
    opened, first_passing, closed_well = 0, 1, 3
    passing = plant.rng.integers(first_passing, closed_well, len(changed))
    states = np.concatenate([np.full(len(rows), opened), passing, closed_well + np.isfinite(subject.struck)])
    table = plant.child(subject.table, np.concatenate([rows, changed, rows]), times, times)
    plant.column(table, states, "category")


def warnings(plant: Planter, business: Business, question: Question) -> None:
    """Complaints, which often come shortly before an account leaves."""
    rng, leaving = plant.rng, business.leaving
    born, left = np.maximum(leaving.table.born, 0), leaving.struck
    warned = plant.repeat(np.full(len(born), rng.uniform(0.5, 1.5)))
    warned_at = np.maximum(left[warned] - rng.exponential(30, len(warned)), rng.uniform(born, left)[warned])
    others = plant.repeat(0.4 * np.exp(0.5 * business.special.trait))
    times = np.concatenate([warned_at, rng.uniform(born[others], left[others])])
    table = plant.child(leaving.table, np.concatenate([warned, others]), times, times)
    plant.filler(table)
    plant.record(table)


def closed_rollup(plant: Planter, business: Business, question: Question) -> None:
    plant_rollup(plant, business.accounts, question.history, dated_at_start=False)


# What the innocents share


def _subject(plant: Planter, business: Business, question: Question) -> Subject:
    return question.subject if plant.chance(0.7) else plant.pick(business.leaving, business.special)


def _seniority(subject: Subject) -> Array:
    """From 0 for the newest row to 1 for the oldest."""
    return 1 - subject.table.keys / len(subject.table)


def _plant_trait(plant: Planter, subject: Subject, values: Array, missing: Array | bool = False) -> None:
    cells, form = plant.pick(
        (50 + 10 * values, "number"),
        (np.exp(4 + values), "number"),
        (np.exp(1 + 0.7 * values), "integer"),
        (bands(values, plant.pick(3, 5)), "category"),
        (values > plant.rng.uniform(0, 1), "flag"),
    )
    plant.column(subject.table, np.where(missing, np.nan, cells), form)


def _plant_limited_plan(plant: Planter, subject: Subject, on_offer: Array) -> None:
    """A choice among plans, of which the first was on offer to only some cohorts."""
    plans = bands(plant.blurred(subject.trait, 0.3, 0.8), plant.pick(3, 4))
    plant.column(subject.table, np.where(on_offer, plans, np.maximum(plans, 1)), "category")


INNOCENTS: dict[Plant, float] = {
    weak_trait: 1,
    strong_trait: 2,
    plan_link: 1,
    drifting_category: 1,
    discontinued_plan: 1,
    late_plan: 1,
    missing_on_old_rows: 1,
    missing_at_random: 1,
    side_trait: 0.5,
    budget: 1,
    price: 0.5,
    agreed_volume: 1,
    limit: 0.5,
    due_date: 1,
    opening_rows: 2,
    state_log: 1,
    warnings: 1,
    closed_rollup: 1,
}
"""Each with how often it is planted, relative to the others."""
