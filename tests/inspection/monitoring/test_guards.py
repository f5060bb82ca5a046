import warnings
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
from tests.shops import CHURN, SCHEMA, churn_model, database, frames

TODAY = datetime(2024, 1, 1)
LAST_WEEK = pl.col("placed_at") >= datetime(2023, 12, 25)


def shop_with(**tables):
    return reldl.connect({name: x for name, x in (frames() | tables).items() if x is not None})


def stalled(db):
    return churn_model().feeds(db, at=TODAY).filter("stalled")["table"].to_list()


def test_added_tables_and_columns_are_ignored():
    db = shop_with(notes=pl.DataFrame({"customer_id": [1]}), orders=frames()["orders"].with_columns(new=1))
    assert_frame_equal(churn_model().predict(db), churn_model().predict(database()))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (lambda x: {"products": None}, "table 'products'"),
        (lambda x: {"order_items": x["order_items"].drop("amount")}, "'amount' of table 'order_items'"),
        (lambda x: {"order_items": x["order_items"].with_columns(amount=pl.lit("a lot"))}, "'amount'"),
        (lambda x: {"orders": x["orders"].with_columns(placed_at=1.5)}, "'placed_at'"),
    ],
)
def test_what_is_missing_or_retyped_is_named(tables, message):
    with pytest.raises(reldl.Error, match=message):
        churn_model().predict(shop_with(**tables(frames())))


def test_a_healthy_shop_raises_no_alarm():
    with warnings.catch_warnings(action="error"):
        scores = churn_model().predict(database(), at=TODAY)
    drift = churn_model().drift(database(), scores)
    assert drift.filter(pl.col("drifted") | (pl.col("unseen") > 0)).is_empty()


def test_each_feed_is_judged_on_its_own():
    orders, items = frames()["orders"], frames()["order_items"]
    assert stalled(
        shop_with(order_items=items.join(orders.filter(LAST_WEEK), on="order_id", how="anti"))
    ) == ["order_items"]
    assert stalled(shop_with(order_items=items.clear())) == ["order_items"]


def test_a_holiday_raises_no_alarm():
    orders = frames()["orders"].filter(pl.col("placed_at") < datetime(2023, 12, 30, 3))
    assert stalled(shop_with(orders=orders)) == []


def test_a_row_dated_in_the_future_hides_no_stall():
    orders = frames()["orders"]
    stray = orders.tail(1).with_columns(order_id=pl.lit(-1, pl.Int64), placed_at=datetime(2032, 1, 1))
    assert "orders" in stalled(shop_with(orders=pl.concat([orders.filter(~LAST_WEEK), stray])))


@pytest.mark.parametrize("at", ["2024-01-08", "2030-01-01"])
def test_scoring_past_the_end_of_the_data_warns_even_if_nobody_is_left(at):
    with pytest.warns(reldl.StalledFeedWarning, match="'orders' has had no row since 2023-12-31"):
        churn_model().predict(database(), at=at)


def test_a_table_retired_before_training_ended_is_not_a_feed():
    letters = frames()["orders"].filter(pl.col("placed_at") < datetime(2023, 5, 1))
    db = reldl.connect(frames() | {"letters": letters}, schema=SCHEMA | {"letters": SCHEMA["orders"]})
    model = reldl.fit(db, CHURN, model=reldl.GNN(channels=8, max_steps=1, aggregates=0))
    assert model.feeds(db)["table"].to_list() == ["customers", "order_items", "orders"]


@pytest.mark.filterwarnings("ignore::reldl.StalledFeedWarning")
def test_drift_names_the_column_and_the_scores():
    late = frames()["orders"].filter(pl.col("placed_at") >= datetime(2023, 12, 1))["order_id"].implode()
    recent = pl.col("order_id").is_in(late)
    items = frames()["order_items"].with_columns(
        amount=pl.when(recent).then(100 * pl.col("amount")).otherwise("amount"),
        damaged=pl.col("damaged") | recent,
    )
    drift = churn_model().drift(shop_with(order_items=items), at=TODAY)
    assert set(drift.filter("drifted")["column"]) == {"amount", "damaged", "prediction"}


@pytest.mark.filterwarnings("ignore::reldl.StalledFeedWarning")
def test_unseen_categories_and_new_gaps_are_counted():
    products = frames()["products"]
    first = pl.int_range(pl.len()) < 3
    changed = products.with_columns(
        department=pl.when(first).then(pl.lit("new")).otherwise("department"), price=None
    )
    drift = churn_model().drift(shop_with(products=changed), at=TODAY).filter(table="products")
    assert drift.filter(column="department")["unseen", "drifted"].row(0) == (3, False)
    assert drift.filter(column="price")["missing_before", "missing", "drifted"].row(0) == (0, 1, True)
