from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.task.task import task_on
from tests.task.labels.tiny import at, database, day, labels, tables

BIG = "SELECT id, amount % 2 = 0 FROM orders"


def test_each_row_is_labelled_as_of_its_own_time_once_its_horizon_has_passed():
    found = labels(BIG, entity="orders").join(tables()["orders"], "id")
    assert found["cutoff"].equals(found["placed"])
    assert found["cutoff"].max() == day(89.5)
    for earlier, later in (("train", "val"), ("val", "test")):
        assert (
            found.filter(split=earlier)["cutoff"].max() + timedelta(days=10)
            == found.filter(split=later)["cutoff"].min()
        )


def test_a_split_takes_the_rest_of_its_burst_and_stray_rows_get_no_label():
    days = [-900, *(burst + n / 10 for burst in range(0, 80, 20) for n in range(50)), 95]
    orders = pl.DataFrame({"id": range(len(days)), "customer": 7, "placed": list(map(day, days))})
    found = labels("SELECT id, id % 2 FROM orders", database(tables() | {"orders": orders}), entity="orders")
    assert dict(found["split"].value_counts().rows()) == {"train": 100, "val": 50, "test": 50}


def test_a_date_counts_from_its_start_and_a_row_without_time_has_no_label():
    frames = tables()
    frames["orders"] = frames["orders"].with_columns(
        pl.when(pl.col("id") != 1).then(pl.col("placed").dt.date())
    )
    found = labels(BIG, database(frames, orders={"delay": "2d"}), entity="orders", horizon=None)
    assert found.select("id", "cutoff").rows()[:3] == [(0, day(0)), (100, day(0)), (2, day(2))]


def test_given_labels_without_cutoffs_are_one_a_row():
    found = labels(BIG, entity="orders", horizon=None)
    assert reldl.Task.from_labels(found["id", "label"], entity="orders").labels(database()).equals(found)
    with pytest.raises(reldl.Error, match="Leave the cutoff column out"):
        reldl.Task.from_labels(found, entity="orders").labels(database())


def test_what_does_not_fit_one_label_a_row():
    with pytest.raises(reldl.Error, match="takes no `cutoffs`"):
        labels(BIG, entity="orders", cutoffs=at(10, 20))
    with pytest.raises(reldl.Error, match="'customers' has no time while other tables do"):
        labels("SELECT id, city FROM customers", database(customers={"time": None}))


@pytest.mark.parametrize("label", ["x < 14", "(x // 14)::TEXT", "x::DOUBLE", "range(x // 70 + 1)"])
def test_without_time_splits_are_stratified_and_always_the_same(label):
    rows = pl.DataFrame({"id": np.arange(140), "x": np.random.default_rng(0).permutation(140)})
    found, again = (
        labels(f"SELECT id, {label} FROM t", reldl.connect({"t": x}), entity="t")
        for x in (rows, rows.reverse())
    )
    assert found.equals(again)
    assert found["cutoff"].is_null().all()
    lowest = found.join(rows, "id").filter(pl.col("x") < (70 if "range" in label else 14))
    assert lowest["split"].value_counts(normalize=True).sort("split")[
        "proportion"
    ].to_list() == pytest.approx([1 / 7, 5 / 7, 1 / 7])


@pytest.fixture(scope="module")
def db():
    random, orders = np.random.default_rng(0), tables()["orders"]
    lines = pl.DataFrame(
        {
            "id": range(240),
            "order_id": np.repeat(range(120), 2),
            "broken": random.random(240) < 0.2,
            "size": random.random(240),
        }
    )
    some = orders.filter(pl.col("id") % 4 == 0).select("amount", order_id="id", at="placed")
    frames = tables() | {
        "orders": orders.with_columns(shop=pl.col("id") % 3, gift=pl.col("id") % 7 == 0),
        "shops": pl.DataFrame({"id": [0, 1, 2], "name": ["a", "b", "c"]}),
        "lines": lines,
        "faults": lines.filter("broken").select(line_id="id"),
        "refunds": some.drop("at"),
        "flags": some,
        "returns": some.with_columns(pl.col("at") + timedelta(days=3)),
    }
    of_orders = {"foreign_keys": {"order_id": "orders"}}
    return database(
        frames,
        orders={"foreign_keys": {"customer": "customers", "shop": "shops"}},
        shops={"primary_key": "id", "types": {"name": "category"}},
        lines=of_orders | {"primary_key": "id", "time_from": "order_id"},
        faults={"foreign_keys": {"line_id": "lines"}, "time_from": "line_id"},
        refunds=of_orders | {"time_from": "order_id"},
        flags=of_orders | {"time": "at"},
        returns=of_orders | {"time": "at"},
    )


@pytest.mark.parametrize(
    ("sql", "outcomes"),
    [
        ("SELECT id, amount > 50 FROM orders WHERE NOT gift", {"orders": ["amount"]}),
        ("SELECT id, amount > 50 OR gift FROM (FROM orders)", {"orders": ["amount", "gift"]}),
        ("SELECT id, shop FROM orders", {"orders": ["shop"]}),
        (
            "SELECT o.id, name FROM orders o JOIN shops ON shop = shops.id",
            {"orders": ["shop"], "shops": ["name"]},
        ),
        ("SELECT order_id, bool_or(broken) FROM lines GROUP BY 1", {"lines": ["broken"]}),
        ("SELECT order_id, bool_or(id IN (FROM faults)) FROM lines GROUP BY 1", {"faults": ["line_id"]}),
        (
            "SELECT id, id IN (SELECT order_id FROM refunds WHERE amount > 0) FROM orders",
            {"refunds": ["amount", "order_id"]},
        ),
        ("SELECT id, id IN (SELECT order_id FROM flags) FROM orders", {"flags": ["at"]}),
        ("SELECT id, id IN (SELECT order_id FROM returns) FROM orders", {}),
    ],
)
def test_what_the_label_is_computed_from(db, sql, outcomes):
    task = reldl.Task(sql, entity="orders", horizon="5d")
    spec = task_on(db, task)
    assert spec.labeler.outcome_columns(spec.snapshot(db), spec.entity) == outcomes
