from dataclasses import replace
from datetime import datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl import synthetic
from reldl.inspection.explaining import reach
from tests import shops
from tests.random_databases import day
from tests.shops import CHURN, QUICK, churn_model, database

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")

CUTOFF = datetime(2023, 11, 1)
TREES = reldl.Trees(max_rounds=30)


@cache
def affected(customers=1000):
    """Regular customers whose last order before the cutoff was recent and held a damaged item, with that item."""
    tables = shops.frames(customers)
    past = tables["orders"].filter(pl.col("placed_at") < CUTOFF).sort("placed_at")
    last = past.filter(pl.len().over("customer_id") > 4).unique("customer_id", keep="last")
    damaged = last.join(tables["order_items"].filter("damaged"), "order_id").sort("placed_at")
    return damaged.select("customer_id", "item_id", "order_id").tail(3).rows()


@cache
def given_labels():
    """Without SQL there are no past labels, which a removal would leave as they are."""
    return reldl.Task.from_labels(CHURN.labels(database(300)), entity="customers", horizon="30d")


def score_without(model, frames, table, row, key, at=CUTOFF):
    kept = frames | {table: frames[table].filter(pl.int_range(pl.len()) != row)}
    return model.predict(reldl.connect(kept), [key], at=at)["prediction"][0]


@pytest.mark.slow
def test_the_planted_cause_ranks_first_for_affected_customers():
    for customer, item, order in affected():
        found = churn_model().explain(database(), customer, CUTOFF)
        assert (found.key, found.cutoff) == (customer, CUTOFF)
        assert found.prediction == churn_model().predict(database(), [customer], at=CUTOFF)["prediction"][0]
        assert found.tables["table"][0] == "order_items"
        assert found.columns.row(0)[:2] == ("order_items", "damaged") and found.columns["effect"][0] > 0.2
        # Removing the order removes its damaged item too.
        assert found.rows.row(0)[:2] in {("order_items", str(item)), ("orders", str(order))}
        assert (
            "damaged = true" in found.rows.head(2).filter(table="order_items", key=str(item))["values"].item()
        )
        for frame in (found.tables, found.columns, found.rows):
            assert frame["effect"].abs().is_sorted(descending=True)


@pytest.mark.parametrize(
    "model",
    [
        "auto",
        TREES,
        replace(QUICK, conv="rgcn", aggregates=0, neighbors=(2, 2, 2)),
        replace(QUICK, conv="hgt", sampling="uniform", neighbors=(3, 3)),
    ],
)
def test_the_effect_of_a_row_is_that_of_deleting_it(model):
    fitted, customer = reldl.fit(database(300), given_labels(), model=model), affected(300)[-1][0]
    found = fitted.explain(database(300), customer, CUTOFF)
    orders = found.rows.filter(table="orders").head(3)
    assert orders.height == 3
    for row, effect in orders.select("row", "effect").rows():
        real = found.prediction - score_without(fitted, shops.frames(300), "orders", row, customer)
        assert effect == pytest.approx(real, abs=1e-5)


def test_a_history_too_long_to_copy_still_gives_its_latest_rows(monkeypatch):
    customer, item, _ = affected()[0]
    monkeypatch.setattr(reach, "_MOST_EVENTS", 6)
    rows = churn_model().explain(database(), customer, CUTOFF).rows
    assert rows.filter(table="order_items")["key"][0] == str(item)


@pytest.mark.parametrize("model", [TREES, QUICK, replace(QUICK, conv="hgt", aggregates=0)])
def test_column_effects_lead_from_one_baseline_to_each_score(model):
    random = np.random.default_rng(0)
    x, colour = random.normal(size=600), random.choice(["red", "red", "blue"], 600)
    things = pl.DataFrame({"id": range(600), "x": x, "colour": colour, "y": x + (colour == "blue")})
    db = reldl.connect({"things": things})
    fitted = reldl.fit(db, reldl.Task("SELECT id, y FROM things", entity="things"), model=model)
    found = [fitted.explain(db, key) for key in (x.argmin(), x.argmax(), int((colour == "blue").argmax()))]
    spread = np.ptp([one.prediction for one in found])
    assert np.ptp([one.baseline for one in found]) < 0.05 * spread
    for one in found:
        assert one.baseline + one.tables["effect"].sum() == pytest.approx(one.prediction)
        assert one.cutoff is None and set(one.columns["column"]) <= {"x", "colour"}


@pytest.mark.slow
def test_the_future_and_what_the_audit_left_out_are_never_cited():
    final, then = (
        reldl.connect(synthetic.live_shop(300, days=365, at=at), schema=synthetic.LIVE_SCHEMA)
        for at in (None, CUTOFF)
    )
    model, orders = reldl.fit(final, CHURN), synthetic.live_shop(300, days=365)["orders"]
    left_out = model.audit().filter(used=False).select("table", "column").rows()
    assert ("customers", "status") in left_out and ("orders", "status") in left_out
    # This order is rated only after the cutoff.
    pending = orders.filter(pl.col("placed_at") < CUTOFF, pl.col("delivered_at") > CUTOFF)
    order, customer = (
        pending.filter(pl.col("customer_id").is_in(orders["customer_id"].head(400).implode()))
        .select("order_id", "customer_id")
        .row(0)
    )
    found, true_past = (model.explain(db, customer, CUTOFF) for db in (final, then))
    assert_frame_equal(found.columns, true_past.columns, abs_tol=1e-6)
    assert_frame_equal(found.rows.drop("row"), true_past.rows.drop("row"), abs_tol=1e-6)
    assert found.rows["time"].max() < CUTOFF
    assert {*found.rows["table"], *found.tables["table"], *model.importance()["table"]} <= {
        *model.schema.tables
    }
    assert ("orders", "rating") in found.columns.select("table", "column").rows()
    assert not set(left_out) & set(found.columns.select("table", "column").rows())
    cited = dict(found.rows.filter(table="orders").select("key", "values").rows())
    assert "rating" not in cited.pop(str(order)) and any("rating = " in x for x in cited.values())
    assert not any("status" in x for x in cited.values())


def test_a_labelled_row_has_its_own_lines_but_not_its_label():
    frames = shops.frames(300)
    late = frames["order_items"].group_by("order_id").agg(late=pl.col("damaged").any())
    frames = frames | {"orders": frames["orders"].join(late, "order_id", maintain_order="left")}
    # The audit would rightly take `damaged` for a copy of the label.
    schema = shops.SCHEMA | {"order_items": shops.SCHEMA["order_items"] | {"keep": ["damaged"]}}
    db, task = reldl.connect(frames, schema=schema), "SELECT order_id, late FROM orders"
    model = reldl.fit(db, reldl.Task(task, entity="orders", horizon="7d"), model=TREES)
    item, order = frames["order_items"].filter("damaged").select("item_id", "order_id").row(-20)
    found = model.explain(db, order)
    assert found.rows.row(0)[:2] == ("order_items", str(item))
    assert (
        found.rows.filter(pl.col("time") >= found.cutoff)["values"].str.contains(f"order_id = {order},").all()
    )
    assert found.rows.filter(table="orders", key=str(order)).is_empty()


@pytest.mark.parametrize("label", ["max(channel)", "list(DISTINCT channel)"])
def test_with_classes_the_likeliest_is_explained(label):
    sql = f"SELECT customer_id, {label} FROM orders WHERE placed_at >= $cutoff AND placed_at < $until GROUP BY 1"
    db, customer = database(300), affected(300)[0][0]
    model = reldl.fit(db, reldl.Task(sql, entity="customers", horizon="60d"))
    found, predicted = model.explain(db, customer, CUTOFF), model.predict(db, [customer], at=CUTOFF)
    assert found.prediction == predicted["prediction"].to_list()[0]
    assert found.score == predicted[f"probability_{found.explained_class}"][0]
    assert found.score == predicted.select(pl.max_horizontal("^probability_.*$")).item()
    assert found.rows.height and f"Probability of {found.explained_class}" in repr(found)


def test_an_entity_not_yet_visible_shows_nothing_of_itself():
    newest = shops.frames()["customers"].row(-1, named=True)
    found = churn_model().explain(database(), newest["customer_id"], CUTOFF)
    assert found.rows.is_empty() and found.columns.height
    assert not any(x in repr(found) for x in (f"age = {newest['age']}", f"region = {newest['region']} "))


def test_composite_keys_rows_without_keys_and_markup():
    random, hostile = np.random.default_rng(0), "<script>alert(1)</script>"
    people = pl.DataFrame({"site": [hostile, "b"] * 20, "number": np.arange(40) // 2})
    events = people[random.integers(0, 38, 900)].with_columns(
        at=pl.Series([day(x) for x in random.uniform(0, 100, 900)]), note=random.choice([hostile, "x"], 900)
    )
    link = {"who": {"columns": people.columns, "table": "people", "references": people.columns}}
    schema = {
        "people": {"primary_key": people.columns},
        "events": {"primary_key": None, "foreign_keys": link},
    }
    sql = """SELECT site, number, count(*) FROM events WHERE "at" >= $cutoff AND "at" < $until GROUP BY ALL"""
    db = reldl.connect({"people": people, "events": events}, schema=schema)
    model = reldl.fit(db, reldl.Task(sql, entity="people", horizon="10d", kind="regression"), model=QUICK)
    found = model.explain(db, (hostile, 3))
    assert found.key == (hostile, 3) and found.rows["key"].is_null().all()
    assert events[found.rows["row"]].select("site", "number").unique().rows() == [(hostile, 3)]
    assert found.rows["time"].equals(events["at"].gather(found.rows["row"]))
    assert hostile in repr(found) and f"row {found.rows['row'][0]}" in repr(found)
    assert "&lt;script&gt;" in found._repr_html_() and "<script" not in found._repr_html_()
    assert model.explain(db, ("b", 19)).rows.is_empty()


def test_explaining_leaves_the_model_and_torch_alone():
    before, state = churn_model().predict(database()), torch.get_rng_state()
    with torch.no_grad():
        first, again = (churn_model().explain(database(), affected()[0][0], CUTOFF) for _ in range(2))
    assert first.columns.equals(again.columns) and first.rows.equals(again.rows)
    assert churn_model().predict(database()).equals(before)
    assert torch.equal(state, torch.get_rng_state())


def test_an_unknown_key_is_an_error():
    with pytest.raises(reldl.Error, match="not in table 'customers'"):
        churn_model().explain(database(), -1)
