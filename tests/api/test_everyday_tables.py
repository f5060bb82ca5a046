"""What real files bring to a model of one table: duplicates, codes, odd labels and missing parts."""

import json
import warnings
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.apps.cli import main
from reldl.task.kinds import task_kind
from reldl.task.labels.cutoffs import SPLITS, split_at_random

RANDOM = np.random.default_rng(0)
ZIPS = RANDOM.choice(["01234", "00501", "10001"], 300)
PEOPLE = pl.DataFrame(
    {
        "id": np.arange(300) + 1000,
        "x": RANDOM.normal(size=300),
        "zip": ZIPS,
        "y": (ZIPS == "01234") ^ (RANDOM.random(300) < 0.2),
    }
)
NOISE = pl.DataFrame({**{x: RANDOM.normal(size=300) for x in "abc"}, "y": RANDOM.random(300) < 0.5})
DATED = PEOPLE.with_columns(
    created_at=pl.Series([datetime(2020, 1, 1, 9) + timedelta(x) for x in range(300)])
)


def fit(frame, task="y", schema=None, **options):
    return reldl.fit(reldl.connect(frame, schema=schema), task, model="trees", **{"refit": False} | options)


def splits(frame):
    return reldl.Task.from_column("y").labels(reldl.connect(frame)).sort("row")["split"].to_list()


def dealt(frame):
    return [SPLITS[x] for x in split_at_random(task_kind("binary").strata(frame["y"]))]


def scored(model, frame):
    return model.predict(reldl.connect(frame))["prediction"].to_list()


@pytest.fixture(scope="module")
def model():
    return fit(PEOPLE)


def test_duplicates_fall_in_one_split():
    assert splits(NOISE) == dealt(NOISE)
    twice = pl.concat([NOISE, NOISE]).with_columns(tags=pl.lit(["a", "b"]))
    assert splits(twice) == 2 * dealt(NOISE)
    model = fit(twice)
    assert not model.notes and model.evaluate()["auroc"] < 0.7
    assert model.evaluate(db=reldl.connect(twice))["auroc"] == model.evaluate()["auroc"]


def test_many_copies_of_few_rows_are_subjects():
    found = splits(pl.concat([NOISE[:40]] * 12))
    assert found == 12 * found[:40]


def test_repeats_of_few_values_are_dealt_singly_with_a_note():
    frame = NOISE.select((pl.col("a", "b") * 2).round(), "y")
    assert splits(frame) == dealt(frame)
    assert "same inputs as a training row" in fit(frame).notes[0]


def test_held_out_rows_are_found_though_the_audit_left_out_what_told_them_apart():
    frame = pl.concat([NOISE, NOISE]).with_columns(leak=pl.col("y") + pl.int_range(600) / 1e4)
    model = fit(frame)
    assert "leak" in model.schema["data"].ignore
    assert model.evaluate(db=reldl.connect(frame))["auroc"] == model.evaluate()["auroc"]


def test_scores_of_learnt_rows_are_noted(model):
    def notes(model, frame, keys=None):
        db = reldl.connect(frame)
        return " ".join(model.evaluate(db=db, scores=model.predict(db, keys)).notes)

    tested = model.task.labels(reldl.connect(PEOPLE)).filter(split="test")["id"]
    assert f"{300 - len(tested)} of 300 scores are in-sample" in notes(model, PEOPLE)
    assert not notes(model, PEOPLE, tested)
    assert "cannot tell" in notes(model, PEOPLE[:100])
    assert "300 of 300" in notes(fit(PEOPLE, refit=True), PEOPLE)


def test_codes_are_matched_whether_they_come_as_text_or_as_numbers(model, tmp_path):
    model.save(tmp_path / "model")
    numbers = PEOPLE.cast({"zip": pl.Int64})
    for frame in (numbers, numbers.cast({"zip": pl.Float64})):
        assert scored(reldl.load(tmp_path / "model"), frame) == scored(model, PEOPLE)
    other = fit(numbers)
    assert scored(other, PEOPLE) == scored(other, numbers)
    mixed = fit(PEOPLE.with_columns(pl.col("zip").replace("00501", "0501")))
    with pytest.raises(reldl.Error, match=r"'zip'.*leading zeros.*Read it as text"):
        scored(mixed, numbers)


def test_new_rows_without_the_key_go_by_position(model):
    db = reldl.connect({"new": PEOPLE.drop("id", "y")})
    assert model.predict(db).select("row", "prediction").rows() == list(enumerate(scored(model, PEOPLE)))
    assert model.predict(db, [7])["prediction"][0] == scored(model, PEOPLE)[7]
    assert model.explain(db, 7).key == 7


@pytest.mark.parametrize(
    ("no", "yes", "options"), [("no", "Yes", {"kind": "binary"}), (2, 10, {"metric": "auroc"})]
)
def test_two_values_make_a_binary_task(model, no, yes, options, tmp_path):
    frame = PEOPLE.with_columns(pl.col("y").replace_strict({False: no, True: yes}))
    fit(frame, reldl.Task.from_column("y", **options)).save(tmp_path / "model")
    loaded = reldl.load(tmp_path / "model")
    assert scored(loaded, frame) == scored(model, PEOPLE) and f"'y' is '{yes}'" in loaded.notes[0]
    assert not loaded.task.labels(reldl.connect(frame.filter(y=no)))["label"].any()
    with pytest.raises(reldl.Error, match="holds '3', but the task's two values"):
        loaded.task.labels(reldl.connect(frame.with_columns(y=3)))


def test_errors_about_a_column_give_no_advice_on_sql():
    timed = {"people": PEOPLE, "events": DATED.select("created_at")}
    for source, task, message in [
        (PEOPLE, reldl.Task.from_column("zip", kind="binary"), "Column 'zip' holds"),
        (timed, "y", "Declare its `time`"),
        (PEOPLE.with_columns(y=True), "y", "nothing to learn"),
        (DATED, reldl.Task.from_column("y", horizon="1y"), "too short"),
    ]:
        with pytest.raises(reldl.Error, match=message) as caught:
            fit(source, task)
        assert not any(word in str(caught.value) for word in ("SQL", "$cutoff", "Return"))


def test_empty_text_is_no_label_and_a_name_can_be_shown():
    db = reldl.connect(pl.DataFrame({"x": [0.5, 1.5, 2.5], "y": ["a", "", "b"]}))
    assert sorted(reldl.Task.from_column("y").labels(db)["label"]) == ["a", "b"]
    assert str(db.show("y")) == str(db.show(reldl.Task.from_column("y")))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    def run(command, code=0):
        assert main([*command.split(), "--json"]) == code, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")
def test_new_rows_need_their_history_only_with_edges(run):
    task = reldl.Task.from_column("y", horizon="2d")
    plain, linked = fit(DATED, task), fit(DATED, task, {"data": {"shared": "zip"}})
    with warnings.catch_warnings():
        warnings.simplefilter("error", reldl.StalledFeedWarning)
        assert scored(plain, DATED[280:]) == scored(plain, DATED)[280:]
        assert scored(linked, DATED[:50]) == scored(linked, DATED)[:50]
    with pytest.warns(reldl.StalledFeedWarning, match="history of table 'data' is missing.* 0 rows"):
        scored(linked, DATED[280:])
    linked.save("model")
    DATED[280:].write_csv("new.csv")
    command = "predict model new.csv -o scores.csv --at 2020-10-27"
    assert "history" in run(command, code=3)["error"]
    assert run(f"{command} --allow-stalled data")["count"] == 20


@pytest.mark.filterwarnings("default")
def test_the_command_fits_a_column_scores_every_row_and_reads_its_scores_back(run):
    frame = DATED.with_columns(pl.col("y").replace_strict({False: "No", True: "Yes"}))
    frame.write_csv("people.csv")
    frame.with_columns(pl.col("created_at").dt.offset_by("100y")).write_csv("new.csv")
    run("fit people.csv y --kind binary --model trees -o model")
    assert run("predict model new.csv -o scores.csv")["count"] == 300
    model, db = reldl.load("model"), reldl.connect("new.csv")
    expected = model.evaluate(db=db, scores=model.predict(db))
    assert repr(expected["auroc"])[:6] in json.dumps(run("evaluate model new.csv --scores scores.csv"))
    assert "Unknown column 'why'" in run("labels people.csv why", code=1)["error"]
