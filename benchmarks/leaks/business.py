"""What really happens: accounts open, have events at their own pace, and leave; some events end badly.

Hidden traits drive all of it. The tables that are made here hold nothing that is overwritten.
"""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.leaks.planter import Planter
from benchmarks.leaks.summaries import History
from benchmarks.leaks.world import Array, Table, World

SOONEST_OUTCOME_DAYS = 3
"""No event's outcome is known sooner, so the events of so many days can be scored from one rebuild."""
LONGEST_TERM_DAYS = 20
OUTCOME_DAYS = 30
"""Every event's outcome is known after so long."""
SPECIAL = 0
"""The kind of event that some accounts are prone to."""

_DAYS_A_YEAR = 365.25


@dataclass(frozen=True)
class Subject:
    """Rows to which something may happen, such as accounts that close or events that end badly."""

    table: Table
    trait: Array
    """Standard normal and fixed from the start. The higher, the likelier it happens."""
    struck: Array
    """When it happens. Infinite if it never does."""
    settled: Array
    """When the row is finished with, either way."""
    pace: float
    """The days over which such rows usually change."""


@dataclass(frozen=True)
class Parent:
    """A static table, with its row for each event."""

    table: Table
    of_event: Array


@dataclass(frozen=True)
class Business:
    accounts: Table
    events: Table
    lines: Table | None
    parents: list[Parent]
    leaving: Subject
    special: Subject
    """Accounts, struck by their first special event."""
    failing: Subject
    """Events, struck by a bad outcome."""
    history: History
    """The accounts' events, of which the special ones are marked."""
    activity: Array
    budgets: Array
    prices: Array | None
    """Those of the last parent, if it holds products."""
    terms: Array
    """The days that each event is allowed. It ends badly if it takes longer."""


def draw_world(seed: int, rng: np.random.Generator) -> World:
    origin = np.datetime64("2012-01-01") + rng.integers(3_000)
    return World(seed, origin, end=int(rng.integers(600, 1_200)), dates_only=bool(rng.random() < 0.35))


def draw_business(plant: Planter) -> Business:
    rng, end = plant.rng, plant.world.end
    size = int(rng.integers(1_500, 4_000))
    frailty, activity, wealth, proneness = rng.normal(size=(4, size))
    opened, lifetime = _openings(plant, size)
    accounts = plant.table("accounts", opened, opened if plant.chance(0.8) else None)
    plant.filler(accounts)

    start = np.maximum(opened, 0)
    left = start + lifetime * np.exp(-0.8 * frailty) * rng.weibull(rng.uniform(0.8, 1.5), size)
    owners, times = _events(plant, start, np.minimum(left, end), np.exp(rng.uniform(0.6, 1.0) * activity))
    events = plant.child(accounts, owners, times, times, "events")
    is_special = plant.chance(_logistic(rng.uniform(-2, -1) + 1.2 * proneness[owners]), len(events))
    kinds = np.where(is_special, SPECIAL, rng.integers(1, rng.integers(3, 7), len(events)))
    plant.column(events, kinds, "category", "kind")

    has_branches, has_products = plant.pick((True, True), (True, False), (False, True))
    parents, prices = [], None
    budgets = np.exp(rng.uniform(2, 5) + 0.6 * wealth)
    amounts = budgets[owners] * rng.lognormal(0, rng.uniform(0.15, 0.6), len(events))
    if has_branches:
        branches = plant.lookup(int(rng.integers(30, 500)), "branches")
        branch = rng.integers(len(branches), size=size)
        plant.link(accounts, branch, branches, "branch")
        parents.append(Parent(branches, branch[owners]))
    if has_products:
        products = plant.lookup(int(rng.integers(50, 1_500)), "products")
        popularity = rng.lognormal(size=len(products))
        product = rng.choice(len(products), len(events), p=popularity / popularity.sum())
        plant.link(events, product, products, "product")
        parents.append(Parent(products, product))
        prices = rng.lognormal(0, 0.6, len(products))
        amounts = amounts * prices[product]
    plant.column(events, amounts, "number", "amount")

    risk = (proneness[owners] + rng.normal(size=len(events))) / np.sqrt(2)
    plant.column(events, 50 + 10 * plant.blurred(risk, 0.4, 0.7), "number", "reading")
    terms, failing = _outcomes(plant, events, risk)
    if plant.chance(0.5):
        visitors, visited = _events(plant, start, np.minimum(left, end), np.exp(0.5 * activity), share=0.3)
        plant.column(
            plant.child(accounts, visitors, visited, visited, "visits"),
            1 + rng.poisson(3, len(visited)),
            "integer",
            "pages",
        )

    history = History(size, owners, times, amounts, np.where(is_special, times, np.inf))
    first_special = np.nan_to_num(-history.greatest(-history.marked), nan=np.inf, posinf=np.inf)
    leaving = Subject(accounts, (frailty - activity) / np.sqrt(2), left, left, pace=end / 4)
    special = replace(leaving, trait=proneness, struck=first_special, settled=first_special)
    lines = _lines(plant, events) if plant.chance(0.35) else None
    return Business(
        accounts, events, lines, parents, leaving, special, failing, history, activity, budgets, prices, terms
    )


def _openings(plant: Planter, size: int) -> tuple[Array, float]:
    """When each account opened, and a usual lifetime, which is long where no new accounts come."""
    rng, end = plant.rng, plant.world.end
    from_the_start = plant.pick(0, 0, 0, 0.3, 1)
    earlier = -rng.uniform(0, plant.pick(30, 1_000), size)
    later = end * rng.random(size) ** rng.uniform(0.5, 1.2)
    opened = np.where(plant.chance(from_the_start, size), earlier, later)
    return opened, end * rng.uniform(0.3, 1) * (1 + from_the_start)


def _events(plant: Planter, start: Array, stop: Array, pace: Array, share: float = 1) -> tuple[Array, Array]:
    """The owners and times of events, which come at each account's pace and with the seasons."""
    rng = plant.rng
    expected = pace * (stop - start)
    swing = plant.pick(0, 0.2, 0.5)
    owners = plant.repeat(expected / expected.sum() * share * rng.uniform(18_000, 38_000) * (1 + swing))
    times = rng.uniform(start[owners], stop[owners])
    season = 1 + swing * np.sin(2 * np.pi * (times / _DAYS_A_YEAR + rng.random()))
    happens = plant.chance(season / (1 + swing), len(times))
    return owners[happens], times[happens]


def _outcomes(plant: Planter, events: Table, risk: Array) -> tuple[Array, Subject]:
    """Each event's term, and how it ends. Risky events take longer, and short terms are missed more often."""
    rng = plant.rng
    terms = rng.choice([7, 10, 14, LONGEST_TERM_DAYS], len(events))
    slowness = rng.uniform(0.3, 0.6) * risk + 0.45 * rng.normal(size=len(events))
    longest = OUTCOME_DAYS - 1
    days = np.minimum(SOONEST_OUTCOME_DAYS + rng.uniform(3, 6) * np.exp(slowness), longest)
    settled = events.born + days
    if plant.world.dates_only:
        days = np.floor(settled) - np.floor(events.born)
    return terms, Subject(events, risk, np.where(days > terms, settled, np.inf), settled, pace=10)


def _lines(plant: Planter, events: Table) -> Table:
    owners = np.repeat(np.arange(len(events)), 1 + plant.rng.poisson(0.4, len(events)))
    lines = plant.child(events, owners, events.born[owners], name="lines")
    plant.column(lines, 1 + plant.rng.poisson(1, len(lines)), "integer", "quantity")
    return lines


def _logistic(logits: Array) -> Array:
    return 1 / (1 + np.exp(-logits))
