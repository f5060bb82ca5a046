"""Every kind of task on members who each repeat one habit, which their own row half gives away."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import reldl

SCHEMA = {
    "members": {"primary_key": "id", "time": None, "ignore": ["club"]},
    "visits": {"primary_key": "id", "time": "day", "foreign_keys": {"member": "members"}},
}
TREES = reldl.Trees(max_rounds=10)


@cache
def frames():
    random, members = np.random.default_rng(0), np.arange(120)
    habit, days = random.integers(0, 3, 120), np.repeat(np.arange(50), 120)
    hint, who = habit + random.normal(0, 0.7, 120), np.tile(members, 50)
    visits = {"id": np.arange(len(who)), "member": who, "habit": habit[who]}
    visits["day"] = [datetime(2024, 1, 1, 12) + timedelta(int(x)) for x in days]
    own = {"id": members, "hint": hint, "club": np.where(members < 40, "east", "west")}
    return {"members": pl.DataFrame(own), "visits": pl.DataFrame(visits)}


@cache
def database():
    return reldl.connect(frames(), schema=SCHEMA)


def task(label, **options):
    sql = f"SELECT member, {label} FROM visits WHERE day >= $cutoff AND day < $until GROUP BY member"
    return reldl.Task(sql, entity="members", horizon="5d", **options)


def given():
    return reldl.Task.from_labels(task("max(habit) = 2").labels(database()), entity="members", horizon="5d")


@pytest.mark.parametrize(
    ("make", "metric"),
    [
        (lambda: task("max(habit) = 2"), "auroc"),
        (lambda: task("max(habit) = 2, 1 + member % 3 AS weight", gap="2d"), "auroc"),
        (lambda: task("sum(habit)"), "r2"),
        (lambda: task("'habit ' || max(habit)"), "accuracy"),
        (lambda: task("[max(habit), 3 + max(habit) % 2]"), "auroc"),
        (given, "auroc"),
    ],
    ids=["binary", "weighted", "regression", "multiclass", "multilabel", "given"],
)
@pytest.mark.slow
def test_baselines_for_each_kind(make, metric, tmp_path):
    model = reldl.fit(database(), make(), model=TREES)
    model.save(tmp_path / "m")
    loaded = reldl.load(tmp_path / "m")
    found = {name: x[metric] for name, x in loaded.evaluate().others.items()}
    assert found["constant"] + 0.1 < found["entity_trees"] < found["previous_label"] == pytest.approx(1)
    assert loaded.evaluate().curves()
    # Labelled and scored afresh, and from stored scores, the figures are the same.
    labels = make().labels(database()).drop("split")
    held = labels.filter(pl.col("cutoff").is_in(loaded.evaluate().by_cutoff()["cutoff"].implode()))
    again = [model.evaluate(db=database())]
    if model.task.sql:
        again.append(loaded.evaluate(db=database(), scores=loaded.predict(database(), held)))
    for evaluation in again:
        assert dict(evaluation) == pytest.approx(dict(model.evaluate()))
        assert {name: x[metric] for name, x in evaluation.others.items()} == pytest.approx(found)
    assert not loaded.drift(database())["drifted"].any()


def test_a_label_whose_window_is_open_is_not_the_previous_one():
    """Labels come daily and span five days. Each equals the one before, except across a multiple of five."""
    flips = np.random.default_rng(0).random((10, 120)) < 0.5
    rows = [
        (i, datetime(2024, 1, 1) + timedelta(day), flips[day // 5, i])
        for day in range(50)
        for i in range(120)
    ]
    labels = pl.DataFrame(rows, {"id": pl.Int64, "cutoff": pl.Datetime, "label": pl.Int8}, orient="row")
    model = reldl.fit(database(), reldl.Task.from_labels(labels, entity="members", horizon="5d"), model=TREES)
    assert model.evaluate().others["previous_label"]["auroc"] == pytest.approx(0.5, abs=0.1)
    model_scores = model.predict(database(), [0, 1], at="2024-02-19").with_columns(label=pl.Series([0, 1]))
    assert model.evaluate(db=database(), scores=model_scores).count == 2


@pytest.mark.parametrize("timed", [True, False])
def test_rows_that_are_labelled_once_have_no_previous_label(timed):
    visits = frames()["visits"].join(frames()["members"], left_on="member", right_on="id").sort("id")
    visits = visits.with_columns(
        hint=pl.col("habit") + np.random.default_rng(0).normal(0, 0.7, visits.height)
    )
    columns = ["id", "habit", "hint", "club", "day"][: 4 + timed]
    db = reldl.connect({"visits": visits[columns]}, schema={"visits": {"time": "day" if timed else None}})
    model = reldl.fit(db, reldl.Task("SELECT id, habit = 2 FROM visits", entity="visits"), model=TREES)
    evaluation = model.evaluate()
    assert list(evaluation.others) == ["constant", "entity_trees"]
    assert 0.8 < evaluation.others["entity_trees"]["auroc"] < 1
    assert dict(model.evaluate(db=db, by="club")) == pytest.approx(dict(evaluation))
    assert not model.drift(db, model.predict(db, [5999]))["drifted"].any()


def test_segments_by_a_column_that_the_model_ignores():
    model = reldl.fit(database(), task("sum(habit)"), model=TREES, refit=True)
    evaluation = model.evaluate(db=reldl.connect(frames()), by="club")
    east, west = evaluation.by_segment().iter_rows(named=True)
    assert (east["club"], 2 * east["count"]) == ("east", west["count"])
    assert east["mae"] != west["mae"]
    assert (east["mae"] + 2 * west["mae"]) / 3 == pytest.approx(evaluation["mae"])
    assert "flatter" in repr(evaluation)
