"""Leaks under innocent names are left out, and innocent columns under any name stay."""

import numpy as np
import polars as pl
import pytest
from polars import col, lit, when

import reldl
from tests.task.audit.market import (
    CHURN,
    DAYS,
    as_days,
    left_out,
    market,
    moments,
    with_customer_columns,
    with_order_columns,
)

SETTINGS = {
    "joining all along": (DAYS, {}),
    "all there from the start": (1, {}),
    "customers without a clock": (DAYS, {"time": None, "ignore": ["joined"]}),
}
CUSTOMER_LEAKS = {
    "count": col("n"),
    "count of one kind": col("phoned"),
    "log of a total": col("spent").log1p(),
    "total with noise": col("spent") * (1 + 0.03 * col("jitter")),
    "mean": col("mean"),
    "minimum": col("least"),
    "spread": col("spread"),
    "tier": when(col("spent") > 500)
    .then(lit("x"))
    .when(col("spent") > 100)
    .then(lit("b"))
    .otherwise(lit("k")),
    "top spender": col("spent") > col("spent").quantile(0.93),
    "days since the last order": (DAYS - col("last")).round(),
    "recent count": col("recent"),
    "gone": col("recent") == 0,
    "gone, with mistakes": (col("recent") == 0) ^ (col("jitter") > 1.5),
    "a note on those who are gone": when(col("recent") == 0).then(
        pl.format("Left us after call {} to support", "id")
    ),
    "a tag on those who are gone": when(col("recent") == 0).then(lit(["a", "b"])).otherwise(lit(["a"])),
    "latest category": col("channel"),
}
DAYS_TO_SHIP = (col("shipped") - col("placed")).dt.total_hours() / 24
ORDER_LEAKS = {
    "was returned": col("returned").is_not_null(),
    "was returned, with mistakes": col("returned").is_not_null() ^ (col("jitter") > 2),
    "refund": when(col("returned").is_not_null()).then("total").otherwise(0),
    "state": when(col("returned").is_not_null())
    .then(lit("c"))
    .when(col("jitter") > 0)
    .then(lit("a"))
    .otherwise(lit("b")),
    "passing state": when(col("placed") > col("placed").max() - pl.duration(days=3))
    .then(lit("p"))
    .when(col("jitter") > 1)
    .then(lit("a"))
    .otherwise(lit("b")),
    "days to ship": DAYS_TO_SHIP,
    "is the latest": col("next").is_null(),
    "days to the next": (col("next") - col("placed")).dt.total_days(),
    "another came soon": (col("next") - col("placed") < pl.duration(days=14)).fill_null(False),
    "the customer's count": pl.len().over("customer"),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_innocent_columns_stay(setting):
    joining, customers = SETTINGS[setting]
    assert left_out(market(joining), CHURN, customers=customers) == set()


@pytest.mark.parametrize("leak", CUSTOMER_LEAKS)
def test_a_leak_about_customers_is_found_alone(leak):
    assert left_out(with_customer_columns(market(), x=CUSTOMER_LEAKS[leak])) == {"customers.x"}


@pytest.mark.parametrize("leak", ORDER_LEAKS)
def test_a_leak_about_orders_is_found_alone(leak):
    assert left_out(with_order_columns(market(), x=ORDER_LEAKS[leak])) == {"orders.x"}


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS)
def test_innocent_columns_stay_among_many_leaks(setting):
    joining, customers = SETTINGS[setting]
    ours, theirs = (
        {f"x{i}": x for i, x in enumerate(leaks.values())} for leaks in (CUSTOMER_LEAKS, ORDER_LEAKS)
    )
    theirs["x"] = col("shipped")
    tables = with_order_columns(with_customer_columns(market(joining), **ours), **theirs)
    planted = {f"customers.{x}" for x in ours} | {f"orders.{x}" for x in theirs}
    assert left_out(tables, CHURN, customers=customers) == planted


def test_a_rate_since_joining():
    rate = col("n") / (DAYS - as_days("joined"))
    assert left_out(with_customer_columns(market(), x=rate)) == {"customers.x"}


def test_a_counter_of_events_that_no_table_records():
    logins = ((col("joined").max() - col("joined")).dt.total_days() * (0.8 * col("jitter")).exp()).round()
    assert left_out(with_customer_columns(market(), x=logins)) == {"customers.x"}


@pytest.mark.parametrize("clock", [{"time_from": "customer"}, {"time_from": None}])
def test_totals_in_a_side_table(clock):
    tables = market()
    side = with_customer_columns(tables, x=col("spent"), y=col("income") * 2)["customers"].select(
        "x", "y", customer="id"
    )
    entry = {"time": None, "foreign_keys": {"customer": "customers"}} | clock
    assert left_out(tables | {"side": side}, side=entry) == {"side.x"}


@pytest.mark.parametrize("entity", ["customers", "orders"])
def test_a_link_to_the_last_order(entity):
    tables = with_customer_columns(market(), x=col("last_id"))
    task = (
        CHURN
        if entity == "customers"
        else reldl.Task("SELECT id, channel = 'web' FROM orders", entity=entity, horizon="1d")
    )
    assert left_out(tables, task, customers={"foreign_keys": {"x": "orders"}}) == {"customers.x"}


def test_what_is_filled_in_with_a_later_time():
    tables = with_order_columns(
        market(),
        stamp=col("shipped"),
        sometimes=when(col("shipped").is_not_null() & (col("jitter") > 0.5)).then(col("jitter")),
        slow=(DAYS_TO_SHIP > 6).fill_null(False),
    )
    assert left_out(tables) == {"orders.stamp", "orders.sometimes", "orders.slow"}


@pytest.mark.parametrize(
    ("days", "stays"),
    [
        (when(col("carrier") == "air").then(2).otherwise(7), True),
        ((20 + 5 * col("jitter")).clip(1).round(), True),
        # Each renewal pushes it out, so only the youngest rows still have their first term.
        (30 * ((DAYS - as_days("placed")) * (col("jitter") + 3).clip(0, 4) / 4 // 30 + 1), False),
    ],
    ids=["fixed by the carrier", "promised freely", "renewed"],
)
def test_a_later_time_stays_if_it_was_set_in_advance(days, stays):
    tables = with_order_columns(market(), x=col("placed") + pl.duration(days=days.cast(pl.Int64)))
    assert left_out(tables) == (set() if stays else {"orders.x"})


def test_an_extract_that_follows_its_rows_to_their_end_shows_no_plan():
    orders = with_order_columns(
        market(), x=col("placed") + pl.duration(days=(20 + col("jitter")).cast(pl.Int64))
    )
    tables = {name: orders[name] for name in ("customers", "orders")}
    assert left_out(tables) == {"orders.x"}
    assert left_out(tables | {"orders": tables["orders"].rename({"x": "due_at"})}) == set()


@pytest.mark.parametrize(
    ("end", "stays"),
    [
        (col("start") + pl.duration(days=60), True),
        (when(col("id") > 0).then(col("start") + pl.duration(days=60)), False),
        (col("start") + pl.duration(days=5), False),
        (col("start").max() + pl.duration(days=60), False),
    ],
    ids=["set in advance", "sometimes missing", "never ahead of the data", "pushed out"],
)
def test_the_end_of_a_shared_period(end, stays):
    tables = with_order_columns(market(), sale=as_days("placed") // 50)
    sales = pl.DataFrame({"id": range(12), "start": moments(range(0, DAYS, 50))}).with_columns(end=end)
    links = {"foreign_keys": {"customer": "customers", "sale": "sales"}}
    found = left_out(tables | {"sales": sales}, orders=links, sales={"primary_key": "id", "time": "start"})
    assert found == (set() if stays else {"sales.end"})


def test_an_event_that_ends_a_history_stays():
    tables = market()
    closing = with_order_columns(tables, x=col("next").is_null())["orders"].filter("x").drop("x")
    # Those who left are closed at a steady pace, right up to the end of the data.
    pace = pl.when(col("placed") < col("placed").max() - pl.duration(days=60)).then(1).otherwise(0.15)
    closing = closing.filter(pl.Series(np.random.default_rng(0).random(closing.height)) < pace)
    closing = closing.filter(col("placed") < col("placed").max() - pl.duration(days=5))
    closing = closing.with_columns(
        col("id") + 10**6, col("placed") + pl.duration(days=5), channel=lit("closure")
    )
    assert left_out(tables | {"orders": pl.concat([tables["orders"], closing])}) == set()


def test_names_are_only_support():
    named = {"status": col("jitter") > 0, "visit_count": (5 + col("jitter")).round()}
    assert left_out(with_customer_columns(market(), **named)) == set()
    updated = with_customer_columns(market(), x=col("n"), **named)
    assert left_out(updated) == {"customers.x"}


def test_a_tally_is_suspect_if_its_namesake_is_overwritten():
    tables = with_order_columns(
        with_customer_columns(market(), votes=col("n")), votes=col("jitter").abs().round()
    )
    assert left_out(tables) == {"customers.votes", "orders.votes"}
    assert left_out(with_customer_columns(market(), total=col("spent"))) == {"customers.total"}


def test_a_handful_of_rows_is_enough_for_an_exact_match():
    tables = with_customer_columns(market(1, size=6), a=col("n"), b=col("spent"))
    assert {"customers.a", "customers.b"} <= left_out(tables)
