import json
import os
import subprocess
import sys
import warnings
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from safetensors import safe_open
from safetensors.torch import save_file

import reldl
from reldl import synthetic
from tests import shops
from tests.shops import CHURN, churn_model, database


@pytest.fixture
def saved(tmp_path):
    churn_model().save(path := tmp_path / "churn.reldl")
    return path


def run_python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_by_default_todays_population_is_scored_at_the_last_midnight():
    scores, orders = churn_model().predict(database()), shops.frames()["orders"]
    today = datetime(2023, 12, 31)
    recent = orders.filter(pl.col("placed_at").is_between(today - timedelta(days=30), today, "left"))
    assert scores.schema == {"customer_id": pl.Int64, "cutoff": pl.Datetime("us"), "prediction": pl.Float64}
    assert scores["cutoff"].unique().to_list() == [today]
    assert scores["customer_id"].to_list() == recent["customer_id"].unique().sort().to_list()


def test_evaluate_reports_the_scores_that_predict_gives():
    test = CHURN.labels(database()).filter(split="test")
    predicted = churn_model().predict(database(), test)["prediction"]
    chances = pl.select(pl.when(test["label"]).then(predicted).otherwise(1 - predicted)).to_series()
    assert churn_model().evaluate()["log_loss"] == pytest.approx(-chances.log().mean(), abs=1e-6)


@pytest.mark.parametrize(
    "at",
    [
        "2023-12-30",
        datetime(2023, 12, 30).date(),
        datetime(2023, 12, 30, tzinfo=UTC),
        datetime(2023, 12, 29, 19, tzinfo=timezone(timedelta(hours=-5))),
    ],
)
def test_a_cutoff_can_be_spelt_in_several_ways(at):
    expected = churn_model().predict(database(), [900], at=datetime(2023, 12, 30))
    assert_frame_equal(churn_model().predict(database(), 900, at=at), expected)


def test_the_same_call_twice_and_one_entity_alone_give_the_same_score():
    scores = churn_model().predict(database())
    assert_frame_equal(churn_model().predict(database()), scores, check_exact=True)
    assert_frame_equal(churn_model().predict(database(), scores["customer_id"][7]), scores[7], abs_tol=1e-5)


def test_no_entities_give_an_empty_frame():
    assert churn_model().predict(database(), []).shape == (0, 3)


def test_scores_inside_the_training_period_are_flagged():
    with pytest.warns(reldl.InSampleWarning, match="1 of 1 scores are in-sample"):
        churn_model().predict(database(), [1], at="2023-06-01")
    with warnings.catch_warnings(action="error"):
        churn_model().predict(database(), [1])


def test_features_are_exported_under_telling_names():
    features = churn_model().features(database(), [900, 950], at="2023-12-01")
    assert features["customer_id"].to_list() == [900, 950]
    assert "damaged" in features.columns[2]
    orders = shops.frames()["orders"].filter(pl.col("placed_at") < datetime(2023, 12, 1), customer_id=900)
    days = (datetime(2023, 12, 1) - orders["placed_at"].max()) / timedelta(days=1)
    assert features["customers > orders by customer_id: age(rows) at last time"][0] == pytest.approx(days)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict(database(), [10**9]), "1000000000, which is not in table 'customers'"),
        (lambda model: model.predict(database(), at="yesterday"), "Cannot read 'yesterday'"),
        (lambda model: model.predict(database(), quantiles=[0.5]), "needs a regression model"),
        (lambda model: model.predict(shops.frames()), "reldl.connect"),
        (
            lambda model: model.predict(reldl.connect({"x": pl.DataFrame({"a": [1]})})),
            "needs table 'customers'",
        ),
        (lambda model: model.evaluate("train"), "Choose one of"),
        (lambda model: model.save("no/such/folder/m"), "Cannot save the model"),
    ],
)
def test_bad_calls_are_named(call, message):
    with pytest.raises(reldl.Error, match=message):
        call(churn_model())


def test_a_loaded_model_is_the_saved_one(saved):
    model, loaded = churn_model(), reldl.load(saved)
    assert_frame_equal(loaded.predict(database()), model.predict(database()), check_exact=True)
    assert_frame_equal(loaded.audit(), model.audit())
    assert_frame_equal(loaded.history, model.history)
    assert (repr(loaded), repr(loaded.evaluate())) == (repr(model), repr(model.evaluate()))


@pytest.mark.slow
def test_a_fresh_process_scores_a_newer_database(tmp_path):
    url = synthetic.write_shop(tmp_path / "shop.sqlite", 300, days=365)
    frames, september = shops.frames(300), datetime(2023, 9, 1)
    older = frames | {
        "customers": frames["customers"].filter(pl.col("signed_up_at") < september),
        "orders": frames["orders"].filter(pl.col("placed_at") < september),
    }
    model = reldl.fit(reldl.connect(older, schema=shops.SCHEMA), CHURN)
    model.save(tmp_path / "m")
    code = "import reldl, sys; reldl.load(sys.argv[1]).predict(reldl.connect(sys.argv[2])).write_parquet(sys.argv[3])"
    run_python(code, tmp_path / "m", url, tmp_path / "scores.parquet")
    scores = pl.read_parquet(tmp_path / "scores.parquet")
    assert_frame_equal(scores, model.predict(database(300)), abs_tol=1e-5)
    newcomers = scores.join(older["customers"], on="customer_id", how="anti")
    without_orders = reldl.connect(frames | {"orders": older["orders"]})
    assert newcomers.height > 20
    with pytest.warns(reldl.StalledFeedWarning):
        assert (newcomers["prediction"] != model.predict(without_orders, newcomers)["prediction"]).all()


def test_the_file_is_json_and_arrays_and_does_not_name_its_source(tmp_path):
    url = synthetic.write_shop(tmp_path / "hunter2.sqlite", 200)
    reldl.fit(reldl.connect(url), CHURN, model=shops.QUICK).save(tmp_path / "m")
    assert b"hunter2" not in (tmp_path / "m").read_bytes()
    with safe_open(tmp_path / "m", "pt") as file:
        assert file.metadata()["reldl_format_version"] == "2"
        document = json.loads(file.get_tensor("reldl/document").numpy().tobytes())
    assert document["inputs"]["task"]["sql"] == synthetic.CHURN


def test_the_file_holds_no_keys(tmp_path):
    as_email = pl.format("person{}@example.com", "customer_id").alias("customer_id")
    frames = shops.frames(300)
    frames = frames | {name: frames[name].with_columns(as_email) for name in ("customers", "orders")}
    reldl.fit(reldl.connect(frames, schema=shops.SCHEMA), CHURN, model=shops.QUICK).save(tmp_path / "m")
    assert b"@example.com" not in (tmp_path / "m").read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "There is no model file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cut short"),
        (lambda path: path.write_bytes(b""), "not a reldl model"),
        (lambda path: torch.save({"a": 1}, path), "not a reldl model"),
        (lambda path: save_file({"a": torch.ones(1)}, path), "not a reldl model"),
        (lambda path: save_file({}, path, {"reldl_format_version": "99"}), "version 99.*Upgrade"),
    ],
)
def test_a_bad_file_is_named(saved, damage, message):
    damage(saved)
    with pytest.raises(reldl.Error, match=message):
        reldl.load(saved)


def test_an_interrupted_save_leaves_the_old_file_whole(saved, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    saved.write_bytes(old_model := saved.read_bytes() + b"told apart")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(reldl.Error, match="No space left"):
        churn_model().save(saved)
    assert [file.read_bytes() for file in saved.parent.iterdir()] == [old_model]


@pytest.mark.slow
def test_connecting_and_labelling_load_no_torch():
    code = """
import reldl, sys
db = reldl.connect(reldl.synthetic.shop(200))
task = reldl.Task(reldl.synthetic.CHURN, entity="customers", horizon="30d")
print(task.labels(db).height > 0, db.audit(task).height > 0, "torch" in sys.modules)
"""
    assert run_python(code) == "True True False\n"
