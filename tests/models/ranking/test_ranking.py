"""Ranking tasks, from the SQL to the stored lists."""

import json

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.apps.cli import main
from reldl.task.kinds import task_kind
from tests.models.ranking import library
from tests.models.ranking.library import QUICK, SCHEMA, SQL, connect, day, task

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning", "ignore::reldl.StalledFeedWarning")

FEW_TREES = reldl.Trees(max_rounds=40, learning_rate=0.3)


@pytest.fixture(scope="module")
def db():
    return connect()


@pytest.fixture(scope="module")
def model(db):
    return reldl.fit(db, task(), model=QUICK)


@pytest.fixture(scope="module")
def trees(db):
    return reldl.fit(db, task(), model=FEW_TREES)


def test_metrics_by_hand():
    hits = np.array([[1, -1, 1], [-1, 1, 0], [-1, -1, -1]])
    found = task_kind("ranking").measure(np.array([5, 1, 0]), hits)
    ndcg = (1.5 / (1.5 + 1 / np.log2(3)) + 1 / np.log2(3)) / 2
    assert found == pytest.approx({"map": ((1 + 2 / 3) / 3 + 1 / 2) / 2, "recall": 0.7, "ndcg": ndcg})


def test_both_parts_find_the_favourite(db, model, trees):
    for fitted in (model, trees):
        scores = fitted.predict(db)
        assert scores.columns == ["reader_id", "cutoff", "prediction", "scores"]
        assert (scores["prediction"].list.first() == "b" + scores["reader_id"].cast(pl.String)).mean() > 0.9
        assert scores["scores"].equals(scores["scores"].list.sort(descending=True))
        assert (scores["prediction"].list.n_unique() == 5).all()


def test_the_evaluation_is_that_of_the_lists_and_baselines(db, model):
    evaluation, test = model.evaluate(), task().labels(db).filter(split="test")
    loans = library.frames()["loans"]

    def recall(lists):
        return np.mean([len({*x} & {*y}) / len(y) for x, y in zip(lists, test["label"], strict=True)])

    scores = model.predict(db, test["reader_id", "cutoff"])
    assert evaluation["recall"] == pytest.approx(recall(scores["prediction"]))
    low, high = evaluation.intervals["map"]
    assert evaluation.others["popularity"]["map"] < low < evaluation["map"] < high
    frequent = [
        loans.filter(pl.col("at") < cutoff, reader_id=reader)["isbn"].value_counts(sort=True)["isbn"][:5]
        for reader, cutoff in test["reader_id", "cutoff"].rows()
    ]
    assert evaluation.others["own_history"]["recall"] == pytest.approx(recall(frequent), abs=0.04)
    assert dict(model.evaluate(db=db, by="likes")) == pytest.approx(dict(evaluation))
    assert dict(model.evaluate(db=db, scores=scores)) == pytest.approx(dict(evaluation))


def test_new_items_are_ranked_by_their_columns(model):
    tables = library.frames()
    new = tables["books"].head(8).with_columns(isbn="new" + pl.col("isbn"), added_at=day(79))
    tables["books"] = pl.concat([tables["books"], new])
    listed = model.predict(connect(tables), [1, 2], at=day(80), k=248)["prediction"]
    firsts = [set([x for x in books if x.startswith("new")][:2]) for books in listed]
    assert firsts == [{"newb1", "newb5"}, {"newb2", "newb6"}]


def test_a_static_item_exists_from_its_first_reference():
    tables, schema = (
        library.frames(),
        SCHEMA | {"books": SCHEMA["books"] | {"time": None, "ignore": ["added_at"]}},
    )
    db = connect(tables, schema)
    fitted = reldl.fit(db, task(), model=FEW_TREES)
    listed = fitted.predict(db, [0], at=day(2), k=10**9)["prediction"][0]
    assert sorted(listed) == sorted(set(tables["loans"].filter(pl.col("at") < day(2))["isbn"]))
    assert fitted.predict(db, [0], at=day(0))["prediction"].to_list() == [[]]


def test_repeats_can_be_left_out_though_views_are_not():
    tables = library.frames()
    tables["a_views"] = tables["loans"].with_columns(pl.col("at") - pl.duration(days=12))
    db = connect(tables, SCHEMA | {"a_views": SCHEMA["loans"]})
    fitted = reldl.fit(db, task(repeats=False), model=FEW_TREES)
    listed = fitted.predict(db, at=day(60)).explode("prediction").rename({"prediction": "isbn"})
    assert listed.height == 60 * 5
    assert listed.join(tables["loans"].filter(pl.col("at") < day(60)), on=["reader_id", "isbn"]).is_empty()
    assert fitted.evaluate("val")["map"] > 0.6
    assert list(fitted.evaluate().others) == ["popularity"]


def test_k_and_batches(db, model):
    usual = model.predict(db)
    assert model.predict(db, k=2)["prediction"].equals(usual["prediction"].list.head(2))
    assert (model.predict(db, k=200)["prediction"].list.n_unique() == 200).all()
    assert pl.concat(model.predict_batches(db)).equals(usual)
    assert model.predict(db, usual["reader_id"].clear()).schema == usual.schema
    assert model.embed(db).height == usual.height


def test_save_report_and_explain(db, model, tmp_path):
    model.save(tmp_path / "m")
    loaded = reldl.load(tmp_path / "m")
    assert loaded.predict(db).equals(model.predict(db))
    assert repr(loaded.evaluate()) == repr(model.evaluate())
    assert b'"b17"' not in (tmp_path / "m").read_bytes()
    loaded.report(tmp_path / "r.html")
    assert "own history" in (tmp_path / "r.html").read_text()
    assert loaded.audit()["used"].all()
    why = loaded.explain(db, 7, at=day(70))
    assert why["isbn"].to_list() == model.predict(db, [7], at=day(70))["prediction"][0].to_list()
    loans = library.frames()["loans"].filter(pl.col("at") < day(70), reader_id=7, isbn="b7")
    assert why.select("isbn", "times_met", "last_met").row(0) == ("b7", loans.height, loans["at"].max())


@pytest.mark.slow
def test_a_checkpoint_and_a_time_budget(db, trees, tmp_path, monkeypatch):
    assert "cut short" in " ".join(
        reldl.fit(db, task(), time_budget="1s", model=reldl.GNN(max_steps=10**6, learning_rate=1e-4)).notes
    )
    reldl.fit(db, task(), model=FEW_TREES, checkpoint=tmp_path)
    monkeypatch.setattr("reldl.models.estimators.gbdt.train_trees", None)
    assert reldl.fit(db, task(), model=FEW_TREES, checkpoint=tmp_path).predict(db).equals(trees.predict(db))


def test_the_command_line(tmp_path, capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0, capsys.readouterr()
        return json.loads(capsys.readouterr().out)

    (shop := tmp_path / "library").mkdir()
    for name, frame in library.frames(20, 40, 600).items():
        frame.write_parquet(shop / f"{name}.parquet")
    (sql := tmp_path / "t.sql").write_text(
        f"-- entity: readers\n-- horizon: 10d\n-- target: books\n-- k: 3\n{SQL}"
    )
    assert run("labels", shop, sql)["count"] > 100
    assert run("fit", shop, sql, "-o", tmp_path / "m", "--model", "trees")["evaluation"]["k"] == 3
    place = tmp_path / "scores.sqlite", "--table", "lists"
    assert run("predict", tmp_path / "m", shop, "--at", "2024-03-01", "-k", 4, "-o", *place)["count"] == 20
    assert run("evaluate", tmp_path / "m", shop, "--scores", *place)["metrics"]["map"] > 0.2


def test_lists_are_tidied(db):
    given = pl.DataFrame(
        {"reader_id": [0, 1, 2, 3], "label": [["b2", None, "b1", "b2"], [], [None], None], "split": "train"}
    ).with_columns(cutoff=day(10))
    labels = reldl.Task.from_labels(given, entity="readers", target="books").labels(db)
    assert labels["label"].to_list() == [["b1", "b2"], [], []]


def test_given_labels_and_a_composite_key():
    halves = {
        "shelf": pl.col("isbn").str.slice(1).cast(int) % 7,
        "isbn": pl.col("isbn").str.slice(1).cast(int) // 7,
    }
    tables = {x: y.with_columns(**halves) if x != "readers" else y for x, y in library.frames().items()}
    link = {"columns": ["shelf", "isbn"], "table": "books"}
    schema = SCHEMA | {
        "books": SCHEMA["books"] | {"primary_key": ["shelf", "isbn"]},
        "loans": SCHEMA["loans"] | {"foreign_keys": {"reader_id": "readers", "book": link}},
    }
    db = connect(tables, schema)
    labels = task(SQL.replace("list(isbn)", "list({'isbn': isbn, 'shelf': shelf})")).labels(db)
    given = reldl.Task.from_labels(labels, entity="readers", horizon="10d", target="books", k=2)
    assert reldl.fit(db, given, model=FEW_TREES).predict(db, [9])["prediction"][0][0] == {
        "shelf": 2,
        "isbn": 1,
    }
    with pytest.raises(reldl.Error, match=r"as list\(\{'shelf': shelf, 'isbn': isbn\}\)"):
        task().labels(db)


def test_the_target_may_be_the_entity_table():
    tables = library.frames(books=60)
    letters = tables["loans"].select("reader_id", "at", to=(pl.col("isbn").str.slice(1).cast(int) + 4) % 60)
    links = {"reader_id": "readers", "to": "readers"}
    schema = {"readers": SCHEMA["readers"], "letters": SCHEMA["loans"] | {"foreign_keys": links}}
    db = connect(
        {"readers": tables["readers"], "letters": letters.filter(pl.col("to") != pl.col("reader_id"))}, schema
    )
    sql = SQL.replace("isbn", '"to"').replace("loans", "letters")
    (listed,) = reldl.fit(db, task(sql, target="readers"), model=FEW_TREES).predict(db, [8], k=60)[
        "prediction"
    ]
    assert listed[0] == 12
    assert sorted(listed) == [x for x in range(60) if x != 8]


def test_without_a_path_columns_decide_and_serve_a_new_entity():
    schema = SCHEMA | {"loans": SCHEMA["loans"] | {"foreign_keys": {"reader_id": "readers"}}}
    db, tables = connect(schema=schema), library.frames()
    fitted = reldl.fit(db, task(), model=QUICK)
    tables["readers"] = pl.concat(
        [tables["readers"], tables["readers"][3].with_columns(pl.col("reader_id") + 900)]
    )
    for books in fitted.predict(connect(tables, schema), [3, 903])["prediction"]:
        assert {int(x[1:]) % 4 for x in books} == {3}
    assert list(fitted.evaluate().others) == ["popularity"]
    with pytest.raises(reldl.Error, match="needs rows that link"):
        reldl.fit(db, task(repeats=False))


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        (SQL, {"target": "book"}, "Did you mean 'books'"),
        (SQL, {"target": "loans"}, "'loans' has no primary key"),
        (SQL, {"target": None}, "need the table"),
        (SQL, {"k": 0}, "`k` is 0"),
        (SQL, {"repeats": "no"}, "true or false"),
        (SQL, {"kind": "binary"}, "is a ranking task"),
        (SQL, {"metric": "auroc"}, "Unknown metric"),
        ("SELECT reader_id, list(isbn) FROM loans GROUP BY 1", {}, "needs cutoffs"),
        (SQL.replace("list", "max"), {}, "needs lists"),
        (SQL.replace("isbn", "isbn || 'x'"), {}, "not in table 'books'"),
        (SQL.replace("isbn", "NULL"), {}, "No train label lists an item"),
    ],
)
def test_bad_tasks(db, sql, options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.fit(db, task(sql, **options))


def test_what_a_ranking_cannot_do(db, trees):
    refused = {
        "`workers` out": [lambda: reldl.fit(db, task(), workers=2), lambda: trees.predict(db, workers=2)],
        "`across` out": [lambda: reldl.fit(db, task(), model=reldl.GNN(across="saint"))],
        "no importance": [trees.importance],
        "place pairs": [lambda: trees.embed(db)],
        "`k` is 0": [lambda: trees.predict_batches(db, k=0)],
        "of lists": [lambda: trees.evaluate(db=db, scores=trees.predict(db, at=day(60)).drop("prediction"))],
    }
    for message, calls in refused.items():
        for call in calls:
            with pytest.raises(reldl.Error, match=message):
                call()


def test_a_pyg_loader_refuses_to_make_labels_of_lists(db):
    with pytest.raises(reldl.Error, match="make no `y`"):
        db.graph().loader(task())
