"""One file or frame, and the name of a column."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from benchmarks.single_table import compare

TARGET = 'will "leave". soon?'


def people(count, seed):
    random = np.random.default_rng(seed)
    age, plan = random.normal(size=count), random.choice(["free", "paid"], count)
    leaves = age + (plan == "free") + 0.5 * random.normal(size=count) > 0.5
    others = {name: random.normal(size=count) for name in ("row", "label", "cutoff", "select")}
    return pl.DataFrame({"age (years)": age, "plan": plan, **others, TARGET: leaves})


OLD, NEW = people(400, 0), people(60, 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    OLD.write_csv(path := tmp_path_factory.mktemp("single") / "people.csv")
    return reldl.fit(reldl.connect(path), reldl.Task.from_column(TARGET))


@pytest.fixture(scope="module")
def scores(model):
    return model.predict(reldl.connect(NEW.drop(TARGET)))


def test_unseen_rows_are_scored_in_their_order(scores):
    assert scores.columns == ["row_", "cutoff", "prediction"]
    assert scores["row_"].to_list() == list(range(60))
    assert ((scores["prediction"] > 0.5) == NEW[TARGET]).mean() > 0.75


@pytest.mark.parametrize(
    "source",
    [
        NEW,
        NEW.with_columns(~pl.col(TARGET)),
        NEW.with_columns(pl.lit(None).alias(TARGET)),
        NEW.with_columns(pl.lit("?").alias(TARGET), row_=7),
        NEW.lazy(),
        NEW.to_pandas(),
        NEW.to_arrow(),
        {"next week": NEW},
    ],
)
def test_neither_the_form_nor_the_label_of_new_rows_matters(model, scores, source):
    assert model.predict(reldl.connect(source)).equals(scores)


def test_a_saved_model_scores_one_row_of_another_file(model, scores, tmp_path):
    NEW[7].drop(TARGET).write_csv(tmp_path / "other.csv")
    model.save(tmp_path / "model.reldl")
    loaded, db = reldl.load(tmp_path / "model.reldl"), reldl.connect(tmp_path / "other.csv")
    assert loaded.predict(db)["prediction"][0] == pytest.approx(scores["prediction"][7], abs=1e-5)
    assert loaded.explain(db, 0).key == 0


def test_the_rest_of_a_model_works(model, scores, tmp_path):
    assert model.importance()["column"][0] == "age (years)"
    assert "refitted on all labels" in model.notes[-1]
    assert model.audit().filter(column=TARGET)["used"].to_list() == [False]
    assert model.evaluate(db=reldl.connect(NEW), scores=scores)["auroc"] > 0.85
    assert model.predict(reldl.connect({"people": NEW}, schema=model.schema)).equals(scores)
    model.report(tmp_path / "report.html")
    with pytest.raises(reldl.Error, match="which this database lacks"):
        model.evaluate(db=reldl.connect(NEW.drop(TARGET)), scores=scores)
    with pytest.raises(reldl.Error, match="needs column 'plan'"):
        model.predict(reldl.connect(NEW.drop("plan")))


def test_rows_without_a_value_have_no_label_and_the_database_is_unchanged():
    db = reldl.connect(pl.DataFrame({"x": [1.5] * 4, "y": [0.5, None, float("nan"), 2.0]}))
    task = reldl.Task.from_column("data.y")
    assert task.labels(db).sort("row")["row", "label"].rows() == [(0, 0.5), (3, 2.0)]
    assert "data" in str(db.show(task)) and not db.schema["data"].primary_key
    with pytest.raises(reldl.Error, match="has no primary key"):
        reldl.Task("SELECT x, y FROM data", entity="data").labels(db)


def test_a_link_that_is_the_label_is_hidden():
    frames = {
        "kinds": pl.DataFrame({"kind_id": [1, 2]}),
        "items": pl.DataFrame({"kind_id": [1, 2] * 5, "x": 1.5}),
    }
    audit = reldl.connect(frames).audit("items.kind_id")
    assert audit.filter(table="items", column="kind_id")["used"].to_list() == [False]
    with pytest.raises(
        reldl.Error, match=r"Write 'items\.kind_id' or 'kinds\.kind_id'|Write 'kinds\.kind_id' or"
    ):
        reldl.connect(frames).audit("kind_id")


@pytest.mark.filterwarnings("error::reldl.StalledFeedWarning")
def test_a_table_with_a_clock_is_split_by_time():
    at = pl.Series([datetime(2024, 1, 1, 9) + timedelta(days=x) for x in range(400)])
    db = reldl.connect(OLD.with_columns(created_at=at))
    assert reldl.Task.from_column(TARGET).labels(db).sort("row_")["split"].rle_id().max() == 2
    model = reldl.fit(db, TARGET, model="trees")
    new = NEW[:2].with_columns(created_at=pl.Series([None, datetime(2025, 3, 1)]))
    with pytest.warns(UserWarning, match="1 rows of table 'data' have no time"):
        assert model.predict(reldl.connect(new))["row_"].to_list() == [1]


def test_a_column_that_only_sounds_like_a_clock_stays_an_input():
    with pytest.warns(UserWarning, match="'week' of table 'data' may be its clock"):
        assert "week" in reldl.connect(OLD.with_columns(week=np.arange(400) % 52)).schema.inputs("data")


@pytest.mark.parametrize(
    ("task", "entry", "message"),
    [
        ("pln", {}, "'pln'.*plan"),
        ("plan", {"keep": "plan"}, "is the label.*`keep`"),
        ("select", {"primary_key": "select"}, "is the label.*`primary_key`"),
        ("SELECT id, plan FROM data", {}, r"Make one with reldl\.Task\(sql"),
    ],
)
def test_a_column_that_cannot_be_the_label_is_named(task, entry, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.fit(reldl.connect(OLD, schema={"data": entry}), task)


def test_the_default_keeps_up_with_lightgbm():
    found = compare("diabetes", 0)
    assert found["reldl"] < 1.03 * found["lightgbm"]
