"""Labels, weights and inputs of extreme size give the scores of ordinary ones, or an error that says why not."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl

COUNT = 210
SIGNAL, NOISE = np.random.default_rng(0).normal(size=(2, COUNT))
LABELS = 5 + SIGNAL + 0.3 * NOISE
SPLITS = np.repeat(["train", "val", "test"], [150, 30, 30])
TREES = reldl.Trees(max_rounds=20, learning_rate=0.2)
NETWORK = reldl.GNN(channels=8, neighbors=(2,), max_steps=30, learning_rate=0.03, precision="float32")
BOTH = pytest.mark.parametrize("model", [TREES, NETWORK], ids=["trees", "network"])
EXTREMES = [(0, 1e30), (0, 1e200), (0, 1e-200), (1e12, 1), (-1e-40, 1e-50)]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::reldl.InSampleWarning")


def fit(model, inputs=SIGNAL, labels=LABELS, weights=None, metric=None, **declared):
    kind = "vector" if inputs.ndim == 2 else "number"
    schema = {"rows": {"primary_key": "id", "time": None, "types": {"input": kind}, **declared}}
    db = reldl.connect({"rows": pl.DataFrame({"id": range(COUNT), "input": inputs})}, schema=schema)
    given = pl.DataFrame({"id": range(COUNT), "label": labels, "split": SPLITS})
    if weights is not None:
        given = given.with_columns(weight=weights)
    return db, reldl.fit(db, reldl.Task.from_labels(given, entity="rows", metric=metric), model=model)


def scores(model, **options):
    db, fitted = fit(model, **options)
    return fitted.predict(db)["prediction"].to_numpy()


def assert_learnt(predictions):
    assert np.abs(predictions - LABELS).mean() < 0.5 * np.abs(LABELS - 5).mean()


def with_one(values, position, value):
    changed = values.copy()
    changed[position] = value
    return changed


@BOTH
@pytest.mark.parametrize(("offset", "scale"), [(0, 1e90), (0, 1e-90), (1e12, 1)])
def test_labels_may_be_in_any_unit(model, offset, scale):
    db, fitted = fit(model, labels=offset + scale * LABELS)
    assert_learnt((fitted.predict(db)["prediction"].to_numpy() - offset) / scale)
    assert 0.1 < fitted.evaluate()["rmse"] / scale < 0.6


@BOTH
def test_a_wild_label_does_not_move_a_median(model):
    assert_learnt(scores(model, labels=with_one(LABELS, 0, 1e11), metric="mae"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": LABELS * 1e200}, r"A label is .*e\+200.* larger unit"),
        ({"labels": with_one(LABELS, -1, -1.7e308)}, r"A label is -1.7e\+308.* NULL"),
        ({"labels": LABELS * 1e-200}, "differ by only about 2e-200.* smaller unit"),
        ({"labels": with_one(LABELS, 0, 1e30)}, r"A label is 1e\+30, while most .* NULL"),
        ({"labels": np.where(SPLITS == "val", 1e30, LABELS)}, r"A label is 1e\+30, while most"),
        ({"weights": np.full(COUNT, 1e308)}, r"A weight is 1e\+308.* Divide"),
        ({"weights": np.where(SPLITS == "val", 1e60, 1)}, r"largest val weight is 1e\+60.* one scale"),
        ({"weights": np.where(SPLITS == "train", 1e60, 1)}, "largest val weight is 1,.* one scale"),
    ],
)
def test_labels_and_weights_that_cannot_be_learnt_from_are_named(options, message):
    with pytest.raises(reldl.Error, match=message):
        fit(TREES, **options)


@pytest.mark.parametrize("weight", [1e200, 1e-200])
def test_weights_may_be_in_any_unit(weight):
    assert_learnt(scores(TREES, weights=np.full(COUNT, weight)))


def test_weights_that_leave_a_mean_of_almost_zero_give_finite_scores():
    amounts = np.where(SIGNAL > 1, np.exp(3 * SIGNAL), 0)
    predictions = scores(NETWORK, labels=amounts, weights=np.where(amounts > 0, 1e-60, 1))
    assert np.abs(predictions).max() < 0.1 * amounts.max()


@pytest.mark.parametrize(("offset", "scale"), EXTREMES)
def test_inputs_may_be_in_any_unit(offset, scale):
    assert_learnt(scores(TREES, inputs=offset + scale * SIGNAL))


@BOTH
def test_infinite_and_wild_inputs_leave_the_others_alone(model):
    inputs = SIGNAL.copy()
    inputs[:4] = np.inf, -np.inf, 1.7e308, -1.7e308
    assert_learnt(scores(model, inputs=inputs, labels=with_one(LABELS, 5, np.inf)))


@pytest.mark.parametrize("inputs", [SIGNAL, np.column_stack([SIGNAL, NOISE])], ids=["number", "vector"])
def test_networks_and_nearest_neighbours_ignore_the_unit(inputs):
    usual = scores(NETWORK, inputs=inputs, nearest={"k": 2})
    db, fitted = fit(NETWORK, inputs=inputs * 2.0**700, nearest={"k": 2})
    assert_learnt(usual)
    assert_learnt(fitted.predict(db)["prediction"].to_numpy())
    similarities = fitted.features(db).select(r"^.*mean\(\(similarity\)\) ever$")
    assert similarities.width and all(column.n_unique() > 10 for column in similarities)


def test_numbers_close_together_and_far_from_zero_are_no_clock():
    db = reldl.connect(pl.DataFrame({"input": 1e9 + 100 * SIGNAL, "outcome": 1e12 + LABELS}))
    assert db.schema.to_dict()["data"]["time"] is None
    assert_learnt(reldl.fit(db, "outcome", model=TREES).predict(db)["prediction"].to_numpy() - 1e12)


def test_aggregates_and_past_labels_name_their_shift_and_are_exact():
    random = np.random.default_rng(0)
    meters = np.tile(np.arange(30), 40)
    days = [datetime(2024, 1, 1, 12) + timedelta(days=day) for day in range(40) for _ in range(30)]
    values = 1e12 + (meters - 15 + random.normal(size=len(meters))).round(2)
    readings = pl.DataFrame({"meter_id": meters, "read_at": days, "value": values})
    schema = {"readings": {"foreign_keys": {"meter_id": "meters"}, "types": {"value": "number"}}}
    db = reldl.connect({"meters": pl.DataFrame({"meter_id": range(30)}), "readings": readings}, schema=schema)
    sql = "SELECT meter_id, max(value) FROM readings WHERE read_at >= $cutoff AND read_at < $until GROUP BY 1"
    model = reldl.fit(db, reldl.Task(sql, entity="meters", horizon="3d"), model=TREES)
    evaluation = model.evaluate()
    assert evaluation["r2"] > 0.9 and evaluation.others["previous_label"]["r2"] > 0.9
    features = model.features(db, range(30), at="2024-02-01")
    seen = readings.filter(pl.col("read_at") < datetime(2024, 2, 1)).group_by("meter_id", maintain_order=True)
    means = seen.agg((pl.col("value") - 1e12).mean())["value"]
    name = "meters > readings by meter_id: mean(value - 1000000000000.0) ever"
    np.testing.assert_allclose(features[name], means, atol=1e-4)
    assert features["meters: past(label - 1000000000000.0) 1 horizon ago"].n_unique() > 25
