import polars as pl
import pytest

import reldl
from reldl.task.labels.labelling import label
from reldl.task.task import task_on
from tests.task.labels.tiny import COUNT, WINDOW, at, database, day, labels, tables


def labelled(task):
    db = database()
    spec = task_on(db, task)
    return label(spec, spec.snapshot(db))


def grouped(expression):
    return f"SELECT customer, {expression} FROM orders WHERE {WINDOW} GROUP BY customer"


def test_labels_come_in_order_of_cutoff_and_key():
    found = labels(cutoffs=at(10, 20))
    assert found.columns == ["id", "cutoff", "label", "split"]
    assert found.rows() == [
        (3, day(10), 2, "train"),
        (7, day(10), 10, "train"),
        (3, day(20), 2, "val"),
        (7, day(20), 10, "val"),
    ]


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        (
            f"SELECT customer, amount FROM orders WHERE {WINDOW}",
            {},
            "the entity 3 twice at the cutoff 2024-03-30",
        ),
        (
            COUNT.replace("SELECT customer", "SELECT customer + 2"),
            {},
            "the key 9, which is not in table 'customers'",
        ),
        (COUNT, {"entity": "custmers"}, "Did you mean 'customers'"),
        (COUNT, {"entity": ["customers"]}, "name of one table"),
        (COUNT, {"horizon": None}, "needs a horizon"),
        (COUNT, {"horizon": 30}, "Cannot read 30 as the horizon"),
        (COUNT, {"gap": "-1d"}, "as the gap"),
        (COUNT, {"kind": "binray"}, "Did you mean 'binary'"),
        (COUNT, {"kind": "binary"}, "do not suit a binary task"),
        (COUNT, {"metric": "auroc"}, "do not suit a regression task with the metric 'auroc'"),
        (COUNT, {"kind": "binary", "metric": "mae"}, "Unknown metric 'mae'"),
        (COUNT, {"kind": "ranking"}, "need the table whose keys"),
        (grouped("max(placed)"), {}, "do not suit any kind of task"),
        (grouped("max(placed) - $cutoff"), {}, "INTERVAL. Make it a number"),
        (grouped("count(*), -1 AS weight"), {}, "the weight -1"),
        (grouped("count(*), NULL AS weight"), {}, "the weight None"),
    ],
)
def test_a_bad_task_is_explained(sql, options, message):
    with pytest.raises(reldl.Error, match=message):
        labels(sql, **options)


def test_the_entity_needs_a_key_and_a_database():
    with pytest.raises(reldl.Error, match="no primary key"):
        labels(db=database(orders={"primary_key": None}), entity="orders")
    with pytest.raises(reldl.Error, match=r"reldl\.connect"):
        labels(db=tables())


@pytest.mark.parametrize(
    "sql",
    [
        grouped("CASE WHEN customer = 7 THEN 1.5 END"),
        grouped("CASE WHEN customer = 7 THEN 1.5 ELSE 'nan'::DOUBLE END"),
        grouped("CASE WHEN customer = 7 THEN 1.5 ELSE 'inf'::DOUBLE END"),
        f"SELECT nullif(customer, 3), 1.5 FROM orders WHERE {WINDOW} GROUP BY 1",
    ],
)
def test_a_missing_key_or_label_is_no_example(sql):
    assert labels(sql, cutoffs=at(10, 20)).select("id", "label").rows() == [(7, 1.5)] * 2


@pytest.mark.parametrize(
    ("expression", "options", "kind", "targets"),
    [
        ("count(*) > 5", {}, "binary", [0, 1]),
        ("(count(*) > 5)::INT", {}, "binary", [0, 1]),
        ("count(*) > 5", {"metric": "mae"}, "regression", [0, 1]),
        ("sum(1)", {}, "regression", [2, 10]),
        ("count(*)", {"kind": "multiclass"}, "multiclass", [0, 1]),
        ("if(count(*) > 5, 'often', 'seldom')", {}, "multiclass", [1, 0]),
        ("if(count(*) > 5, 'a', 'b')::ENUM('b', 'a')", {}, "multiclass", [1, 0]),
        ("if(count(*) > 5, ['a', 'b'], [])", {}, "multilabel", [[0, 0], [1, 1]]),
        ("list(DISTINCT amount::INT % 5)", {}, "multilabel", [[1, 0, 0, 0, 0], [1] * 5]),
    ],
)
def test_kinds(expression, options, kind, targets):
    task = reldl.Task(grouped(expression), entity="customers", horizon="10d", cutoffs=at(10, 20), **options)
    found = labelled(task)
    assert (found.kind, found.targets.tolist()) == (kind, targets * 2)


def test_classes_are_those_of_training():
    task = reldl.Task(grouped("'day ' || min(amount)"), entity="customers", horizon="10d", cutoffs=at(10, 20))
    found = labelled(task)
    assert (found.classes, found.targets.tolist()) == (["day 10.0"], [0, 0, -1, -1])


def test_weights():
    assert (
        labels(grouped("count(*), customer / 2 AS Weight"), cutoffs=at(10, 20))["weight"].to_list()
        == [1.5, 3.5] * 2
    )


@pytest.mark.parametrize("key", ["a, b", "b, a", "a AS first, b AS second"])
def test_composite_keys(key):
    parts = {"a": {7: "a,b", 3: "a", 5: "b"}, "b": {7: "c", 3: "b,c", 5: "a"}}
    frames = {
        name: frame.with_columns(**{x: pl.col(old).replace_strict(parts[x]) for x in parts}).drop(old)
        for (name, frame), old in zip(tables().items(), ("id", "customer"), strict=True)
    }
    link = {"buyer": {"columns": ["a", "b"], "table": "customers"}}
    db = database(frames, customers={"primary_key": ["a", "b"]}, orders={"foreign_keys": link})
    found = labels(f"SELECT {key}, count(*) FROM orders WHERE {WINDOW} GROUP BY ALL", db, cutoffs=at(10, 20))
    assert found.select("a", "b", "label").rows() == [("a", "b,c", 2), ("a,b", "c", 10)] * 2


@pytest.mark.parametrize("name", ["cutoff", "label", "split"])
def test_a_key_named_like_an_output_column(name):
    frames = tables() | {"customers": tables()["customers"].rename({"id": name})}
    db = database(frames, customers={"primary_key": name})
    found = labels(f"SELECT customer AS {name}, count(*) AS label FROM orders WHERE {WINDOW} GROUP BY 1", db)
    assert found.equals(labels().rename({"id": f"customers_{name}"}))
    assert reldl.Task.from_labels(found, entity="customers", horizon="10d").labels(db).equals(found)


def test_an_entity_that_is_only_a_column():
    db = database({"orders": tables()["orders"]}, orders={"foreign_keys": {}})
    assert labels(db=db, entity="customer").equals(labels().rename({"id": "customer"}))


def test_an_entity_that_is_not_yet_visible_keeps_its_label_and_is_counted():
    frames = tables()
    frames["customers"] = frames["customers"].with_columns(joined=pl.Series([day(50.5), day(-1), day(-1)]))
    db, task = database(frames), reldl.Task(COUNT, entity="customers", horizon="10d", cutoffs=at(10, 20))
    assert task.labels(db).equals(task.labels(database()))
    assert (
        "2 labels are for entities not yet visible"
        in db.audit(task).filter(table="customers", column="id")["reason"][0]
    )
