import warnings
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.inspection.monitoring.feeds import Feeds
from reldl.inspection.monitoring.lately import too_few_rows, too_few_sound
from reldl.inspection.monitoring.tallies import Tally
from reldl.utils.times import DAY, to_instant

START = datetime(2023, 1, 1)
TODAY = START + timedelta(days=500)
SQL = "SELECT who, count(*) FROM visits WHERE day >= $cutoff AND day < $until GROUP BY who"
TASK = reldl.Task(SQL, entity="people", horizon="30d")
SCHEMA = {
    "people": {"primary_key": "who", "time": None},
    "visits": {"primary_key": "id", "time": "day", "foreign_keys": {"who": "people"}},
}


def visits(days=500):
    random, count = np.random.default_rng(0), 20 * days
    seconds = np.sort(random.integers(0, days * 86400, count))
    return pl.DataFrame(
        {"id": range(count), "who": random.integers(0, 200, count), "spent": random.random(count)}
    ).with_columns(day=START + pl.duration(seconds=pl.Series(seconds)))


def connect(rows, people=200, **options):
    tables = {"people": pl.DataFrame({"who": range(people)}), "visits": rows}
    return reldl.connect(tables, schema=SCHEMA, **options)


@cache
def model():
    return reldl.fit(connect(visits()), TASK, model=reldl.Trees(max_rounds=2))


def last(days):
    return pl.col("day") >= TODAY - timedelta(days=days)


def again(rows):
    return pl.concat([visits(), rows.with_columns(pl.col("id") + 10**6)])


FAULTS = {
    "null keys": (lambda: connect(visits().with_columns(pl.when(~last(14)).then("who"))), "find no row"),
    "a day's orphans": (
        lambda: connect(visits().with_columns(pl.col("who") + 999 * last(2).cast(int))),
        "find no row",
    ),
    "no keys ever": (lambda: connect(visits().with_columns(who=pl.lit(None, pl.Int64))), "the fit had 0%"),
    "truncated parent": (lambda: connect(visits(), people=80), "80 rows, where the fit had 200"),
    "trickle": (lambda: connect(visits().filter(~last(9) | (pl.col("id") % 10 == 0))), "are usual"),
    "thin for months": (lambda: connect(visits().filter(~last(70) | (pl.col("id") % 3 == 0))), "are usual"),
    "thin throughout": (lambda: connect(visits().gather_every(3)), "lost its history"),
    "purged": (lambda: connect(visits().filter(last(200))), "lost its history"),
    "since": (lambda: connect(visits(), since={"visits": "2024-03-01"}), "lost its history"),
    "loaded twice": (lambda: connect(again(visits())), "come twice"),
    "a batch loaded twice": (lambda: connect(again(visits().filter(last(3)))), "come twice"),
}


@pytest.mark.filterwarnings("ignore:There is no row")
@pytest.mark.parametrize("name", FAULTS)
def test_a_badly_loaded_table_stops_the_job_and_warns(name):
    make, message = FAULTS[name]
    db = make()
    with pytest.raises(reldl.StalledFeedError, match=message) as caught:
        reldl.ScoringSession(model(), db).score(TODAY)
    assert "visits" in caught.value.tables
    with pytest.warns(reldl.StalledFeedWarning, match=message):
        model().predict(db, at=TODAY)


@pytest.mark.filterwarnings("ignore::reldl.StalledFeedWarning")
def test_a_loss_can_be_allowed():
    make, _ = FAULTS["null keys"]
    assert reldl.ScoringSession(model(), make(), allow_stalled=["visits"]).score(TODAY).count == 200


@cache
def spending_model():
    """It reads `spent` only as an input, and cannot use `shop`, which never varies."""
    sql = "SELECT who, sum(paid) FROM visits WHERE day >= $cutoff AND day < $until GROUP BY who"
    task = reldl.Task(sql, entity="people", horizon="30d")
    schema = SCHEMA | {"visits": SCHEMA["visits"] | {"ignore": ["paid"]}}
    tables = {"people": pl.DataFrame({"who": range(200)}), "visits": spending()}
    return reldl.fit(reldl.connect(tables, schema=schema), task, model=reldl.Trees(max_rounds=5))


def spending():
    spent = pl.col("spent") + pl.col("who") % 7
    return visits().with_columns(spent=spent, paid=spent, shop=1)


def spoilt(column, value, days):
    return connect(spending().with_columns(pl.when(last(days)).then(value).otherwise(column).alias(column)))


@pytest.mark.parametrize(
    ("value", "days", "message"),
    [
        (None, 3, "100% have no 'spent'"),
        (float("nan"), 40, "have no 'spent'"),
        (None, 500, "have no 'spent', where the fit had 0%"),
        (0, 3, "commonest value of 'spent'"),
        (-1, 500, "commonest value of 'spent'"),
    ],
)
def test_an_input_that_goes_empty_or_constant_stops_the_job(value, days, message):
    with pytest.raises(reldl.StalledFeedError, match=message):
        reldl.ScoringSession(spending_model(), spoilt("spent", value, days)).score(TODAY)


def test_an_input_that_moves_no_score_may_go_empty():
    assert not spending_model().feeds(spoilt("shop", None, 30), at=TODAY)["stalled"].any()


@pytest.mark.parametrize(
    "cells",
    [
        pl.when(~last(5)).then("spent"),
        pl.col("day").dt.year(),
        pl.col("day").dt.month(),
        pl.col("spent") < 0.01,
        pl.when(pl.col("day").dt.weekday() < 6).then("spent"),
        pl.when(pl.col("day").dt.month() != 5).then("spent").otherwise(0),
    ],
    ids=["filled in later", "year", "month", "rare flag", "weekdays only", "out of season"],
)
def test_an_input_that_is_often_empty_or_constant_is_sound(cells):
    snapshot = connect(visits().with_columns(spent=cells)).snapshot()
    task, end = model()._fitted.task, to_instant(TODAY, "")
    tests = np.array([end - 10**12])
    feeds = Feeds.fit(task, snapshot, ["people", "visits"], end - 10**13, tests, {"visits": ["spent"]})
    for days_ago in range(0, 15, 2):
        assert not feeds.at(task, snapshot, end - days_ago * DAY)["stalled"].any()


def test_a_moving_window_of_history_and_a_few_deletions_are_sound():
    later = TODAY + timedelta(days=600)
    kept = visits(1100).filter(pl.col("day") >= later - timedelta(days=500))
    assert not model().feeds(connect(kept), at=later)["stalled"].any()
    assert not model().feeds(connect(visits().filter(pl.col("who") > 20)), at=TODAY)["stalled"].any()
    purged = kept.filter(pl.col("day") >= later - timedelta(days=60))
    assert "lost its history" in model().feeds(connect(purged), at=later)["fault"].item()


def test_a_link_that_the_fit_saw_filled_in_late_may_be_empty_on_new_rows():
    db = connect(visits().with_columns(pl.when(~last(5)).then("who")))
    task, end = model()._fitted.task, to_instant(TODAY, "")
    feeds = Feeds.fit(task, db.snapshot(), ["people", "visits"], end - 10**13, np.array([end - 10**12]), {})
    assert not feeds.at(task, db.snapshot(), end)["stalled"].any()


@pytest.mark.parametrize("name", ["null keys", "trickle", "since", "a batch loaded twice"])
def test_a_file_without_censuses_is_watched_by_the_rows_alone(name):
    fitted, end = model()._fitted, to_instant(TODAY, "")
    old = Feeds.from_dict(fitted.feeds.to_dict() | {"censuses": {}})
    assert not old.at(fitted.task, connect(visits()).snapshot(), end)["stalled"].any()
    make, message = FAULTS[name]
    assert message in old.at(fitted.task, make().snapshot(), end)["fault"].item()


def test_a_feed_that_stopped_before_the_test_cutoff_has_not_stalled():
    joined = [START + timedelta(days=2 * who) for who in range(200)]
    people = pl.DataFrame({"who": range(200), "joined": joined})
    rows = visits().filter(pl.col("day") > START + pl.duration(days=2 * pl.col("who")))
    schema = SCHEMA | {"people": {"primary_key": "who", "time": "joined"}}
    db = reldl.connect({"people": people, "visits": rows}, schema=schema)
    fitted = reldl.fit(db, TASK, model=reldl.Trees(max_rounds=2))
    with warnings.catch_warnings(action="error"):
        result = reldl.ScoringSession(fitted, db).score(TASK.labels(db)["cutoff"].max())
    assert result.feeds["table"].to_list() == ["visits"]


def test_a_drop_that_the_model_was_tested_on_is_no_fault():
    db = connect(visits().filter(~last(50) | (pl.col("id") % 10 == 0)))
    assert model().feeds(db, at=TODAY)["stalled"].any()
    assert not reldl.fit(db, TASK, model=reldl.Trees(max_rounds=2)).feeds(db, at=TODAY)["stalled"].any()


DAYS = np.arange(900)
SOUND = {
    "weekends": np.where(DAYS % 7 < 5, 500, 20),
    "long weekends": np.where((DAYS % 7 < 5) & (DAYS % 91 > 0), 500, 20),
    "a quiet fortnight each year": np.where(DAYS % 365 < 351, 300, 100),
    "seasons": 300 + 280 * np.sin(DAYS / 58),
    "a sale": np.where(DAYS // 10 == 50, 3000, 300),
    "growth": np.exp(DAYS / 100),
    "decline": 2000 * np.exp(-DAYS / 100),
    "small": np.full(900, 0.7),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_volumes_raise_no_alarm_at_any_cutoff(name):
    random = np.random.default_rng(0)
    rows = random.poisson(SOUND[name])
    days, rows = DAYS[rows > 0], rows[rows > 0]
    sound = random.binomial(rows, 0.8)
    for end in range(1, len(days), 5):
        tally = Tally(days[:end], rows[:end], sound[:end])
        assert too_few_rows(tally, 3) is None and too_few_sound(tally) is None, end


def test_a_yearly_table_is_judged_by_its_last_year():
    days, rows = 365 * np.arange(20), np.arange(1000, 1400, 20)
    assert too_few_rows(Tally(days, rows, rows), 3) is None
    rows[-1] = 300
    assert too_few_rows(Tally(days, rows, rows), 3).first_day == days[-1]
