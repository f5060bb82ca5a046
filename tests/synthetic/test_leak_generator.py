"""The generator of leaking databases: its innocents must be innocent, and its leaks must rewrite the past."""

import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.leaks import __main__ as command
from benchmarks.leaks.business import draw_business, draw_world
from benchmarks.leaks.generate import Case, generate
from benchmarks.leaks.innocents import INNOCENTS, side_trait
from benchmarks.leaks.leaks import LEAKS, closing_time, flag, last_seen
from benchmarks.leaks.measure import is_used, labels, measure
from benchmarks.leaks.planter import Planter
from benchmarks.leaks.questions import QUESTIONS, churn, later_row
from benchmarks.leaks.summaries import SUMMARIES, History
from benchmarks.leaks.world import CLOCK, KEY

WITH_DATES, WITH_TIMES = 0, 7


def case_with(seed, ask, plants=(), role="leak"):
    rng = np.random.default_rng(seed)
    world = draw_world(seed, rng)
    base = Planter(world, rng, "base", "base")
    business = draw_business(base)
    question = ask(base, business)
    for number, plant in enumerate(plants):
        plant(Planter(world, rng, role, plant.__name__, number), business, question)
    return Case(world, ask.__name__, question)


def past_of(world, name, final, day):
    """The rows of a final table that seem older than a day: by their clock, or else by their parent's."""
    table = world.tables[name]
    seems = table.columns[CLOCK].at(day) if CLOCK in table.columns else table.born
    if CLOCK not in table.columns and "owner" in table.columns:
        owner = table.columns["owner"]
        seems = owner.parent.born[owner.at(0).astype(int)]
    return final[world.alias(name)].filter(
        pl.col(world.alias(name, KEY)).is_in(table.keys[seems < day].tolist())
    )


@pytest.mark.parametrize(("seed", "ask"), [(WITH_DATES, churn), (WITH_TIMES, later_row)])
def test_without_leaks_an_earlier_database_is_a_prefix_of_a_later_one(seed, ask):
    world = case_with(seed, ask, INNOCENTS, "innocent").world
    assert world.dates_only == (seed == WITH_DATES)
    day = world.end // 2
    earlier, final = world.frames(day), world.frames(world.end)

    assert earlier[world.alias("events")].height < final[world.alias("events")].height
    for name in world.tables:
        then = earlier[world.alias(name)]
        assert then.equals(final[world.alias(name)].head(then.height)), name
        assert then.equals(past_of(world, name, final, day)), name


@pytest.mark.parametrize(("seed", "ask"), [(WITH_DATES, churn), (WITH_TIMES, later_row)])
def test_every_leak_rewrites_the_past(seed, ask):
    world = case_with(seed, ask, LEAKS).world
    day = world.end // 2
    earlier, final = world.frames(day), world.frames(world.end)
    leaks = [planted for planted in world.inputs if planted.role == "leak"]

    assert len(leaks) == len(LEAKS)
    for leak in leaks:
        columns = [world.alias(leak.table, column) for column in leak.columns]
        then = earlier[world.alias(leak.table)].select(columns)
        assert not then.equals(past_of(world, leak.table, final, day).select(columns)), leak.kind


def test_a_seed_gives_one_database_and_leaving_out_its_leaks_changes_nothing_else():
    first, again, clean = generate(3).world, generate(3).world, generate(3, leaks=False).world
    frames, frames_again = first.frames(first.end), again.frames(again.end)

    assert all(frame.equals(frames_again[name]) for name, frame in frames.items())
    assert [each for each in first.inputs if each.role != "leak"] == clean.inputs != first.inputs
    for name, frame in clean.frames(clean.end).items():
        assert_frame_equal(frame, frames[name].select(frame.columns))


def test_names_mean_nothing_and_only_keys_and_links_are_declared():
    world = generate(0).world
    frames = world.frames(world.end)
    names = [name for table, frame in frames.items() for name in (table, *frame.columns)]

    assert all(re.fullmatch("[^aeiouy_]{7}", name) for name in names)
    assert len(set(names)) == len(names)
    assert {option for entry in world.schema().values() for option in entry} == {
        "primary_key",
        "foreign_keys",
    }
    assert world.schema(clocks=True)[world.alias("events")]["time"] == world.alias("events", CLOCK)


@pytest.mark.parametrize("ask", QUESTIONS)
@pytest.mark.parametrize("seed", [WITH_DATES, WITH_TIMES])
def test_a_label_is_final_once_its_horizon_has_passed(seed, ask):
    case = case_with(seed, ask)
    world, question = case.world, case.question
    day = world.end // 2
    until = day + question.horizon_days
    window = {} if question.per_row else {"cutoff": world.moment(day), "until": world.moment(until)}
    then, now = (labels(case, world.frames(copied), **window) for copied in (until, world.end))
    is_old = pl.col("key") <= len(question.subject.table.rows_at(day))

    assert_frame_equal(then.filter(is_old), now.filter(is_old))
    assert 0.05 < now["label"].mean() < 0.95


def test_summaries_count_only_what_was_known():
    times, amounts = np.array([10.0, 150, 250]), np.array([6.0, 2, 50])
    history = History(2, np.zeros(3, int), times, amounts, marked=np.array([20, 210, np.inf]))
    summed = {name: summary(history.before(200), 200)[0] for name, summary in SUMMARIES.items()}

    assert summed == {
        "count": 2,
        "marked count": 1,
        "recent count": 1,
        "recent total": 2,
        "total": 8,
        "mean": 4,
        "maximum": 6,
        "spread": 2,
        "rate": 50,
        "latest value": 2,
        "idle days": 50,
        "active days": 140,
    }


def test_a_column_of_a_child_table_is_lost_with_the_link_to_it():
    world = case_with(0, churn, [side_trait], "innocent").world
    planted = world.inputs[-1]
    columns = [world.alias(planted.table, column) for column in planted.columns]
    audit = pl.DataFrame({"table": world.alias(planted.table), "column": columns, "used": True, "reason": ""})

    assert is_used(world, planted, audit)
    assert not is_used(world, planted, audit.with_columns(used=pl.Series([False, True])))
    assert not is_used(world, planted, audit.with_columns(reason=pl.lit("hidden until 'x'")))


def test_a_failure_is_counted_and_the_run_goes_on(monkeypatch, capsys):
    def refuse(*arguments, **options):
        raise ValueError("refused")

    monkeypatch.setattr(command, "measure", refuse)
    command.main(["--seeds", "0:2"])

    printed = capsys.readouterr().out
    assert "Refused or crashed: 2 of 2" in printed
    assert "Innocents kept: 0 of" in printed


@pytest.mark.slow
@pytest.mark.parametrize("ask", [churn, later_row])
def test_a_leak_that_is_kept_opens_a_gap_and_without_it_there_is_none(ask):
    plants = [last_seen, closing_time, flag]
    cases = case_with(WITH_DATES, ask, plants), case_with(WITH_DATES, ask)
    leaking, clean = (measure(case, case.world.schema(clocks=True, keep=True)) for case in cases)

    assert leaking.reported - leaking.live > 0.05
    assert clean.reported == pytest.approx(clean.live, abs=1e-3)
    assert 0.6 < clean.live < 0.9
