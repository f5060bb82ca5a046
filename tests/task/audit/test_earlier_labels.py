"""Without a horizon, earlier rows show their labels only if those come with the rows."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.utils.errors import StalledFeedWarning

ROWS, USERS = 2000, 100
AGE = ROWS - pl.int_range(pl.len())
STARS = pl.col("stars")


def ratings(bias=1.0):
    random = np.random.default_rng(0)
    users = random.integers(0, USERS, ROWS)
    stars = 3.4 + bias * random.normal(size=USERS)[users] + random.normal(0, 1.1 - 0.7 * bias, ROWS)
    times = [datetime(2020, 1, 1) + timedelta(hours=hour) for hour in range(ROWS)]
    return pl.DataFrame({"user_id": users, "at": times, "stars": stars.round().clip(1, 5)})


def is_used(frame, **declared):
    db = reldl.connect({"ratings": frame}, schema={"ratings": {"time": "at", **declared}})
    return db.audit("stars").filter(column="stars")["used"].item()


def until_aged(rows, start):
    return pl.when(rows < AGE).then(STARS).otherwise(start).alias("stars")


def test_ratings_are_shown():
    assert is_used(ratings())
    assert is_used(ratings().sample(fraction=1, shuffle=True, seed=0))


@pytest.mark.parametrize(
    "change",
    [
        until_aged(5, None),
        until_aged(3, 0),
        until_aged(60, 3),
        until_aged(200, STARS - 2),
        pl.when(AGE % 5 > 0).then(STARS),
        STARS > 3,
        (STARS > 3).cast(int),
        STARS**3,
        (STARS - 3).clip(0) * (20 + AGE % 3),
        (pl.col("at") + pl.duration(days=AGE % 9 + 1)).alias("closed"),
    ],
    ids=["null", "zero", "middle", "rising", "gaps", "flag", "0 or 1", "duration", "total", "later time"],
)
def test_labels_that_may_come_later_stay_hidden(change):
    assert not is_used(ratings().with_columns(change))


@pytest.mark.slow
def test_a_row_learns_from_earlier_ratings_and_warns_without_them(tmp_path):
    frame = ratings()
    reldl.fit(reldl.connect(frame), "stars", model="trees").save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    assert model.evaluate()["r2"] > 0.6
    assert any("horizon=" in note for note in model.notes)
    for partial in (frame.tail(50), frame.tail(50).drop("stars"), frame.drop("stars")):
        with pytest.warns(StalledFeedWarning, match="rows with a 'stars'"):
            assert model.predict(reldl.connect(partial), [len(partial) - 1])["prediction"].is_finite().all()
    with pytest.raises(reldl.Error, match="needs column 'user_id'"):
        model.predict(reldl.connect(frame.drop("user_id")))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [pl.Datetime, pl.Date])
@pytest.mark.parametrize("edges", [{}, {"shared": ["kind"]}, {"nearest": {"k": 3}}])
def test_no_row_sees_its_own_label(dtype, edges):
    frame = ratings(bias=0).with_columns(pl.col("at").cast(dtype), kind=AGE % 7)
    db = reldl.connect({"ratings": frame}, schema={"ratings": {"time": "at", **edges}})
    model = reldl.fit(db, "stars", model="trees")
    assert model.audit().filter(column="stars")["used"].item()
    assert model.evaluate()["r2"] < 0.05


@pytest.mark.slow
def test_the_evaluation_says_that_a_horizon_restores_hidden_labels():
    db = reldl.connect(ratings().with_columns(STARS > 3))
    first_line = repr(reldl.fit(db, "stars", model="trees").evaluate()).splitlines()[0]
    assert "earlier rows do not show their 'stars'" in first_line and "horizon=" in first_line
    restored = reldl.fit(db, reldl.Task.from_column("stars", horizon="1s"), model="trees").evaluate()
    assert not restored.withheld and restored["auroc"] > 0.8
