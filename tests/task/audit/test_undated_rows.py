"""Links and child rows are judged as columns are: by whether they would be the same in an earlier copy."""

import numpy as np
import polars as pl
import pytest
from polars import col, when

import reldl
from tests.task.audit.market import (
    CHURN,
    DAYS,
    SCHEMA,
    as_days,
    left_out,
    market,
    with_customer_columns,
    with_order_columns,
)

pytestmark = pytest.mark.slow

SIZE = 2000
GONE = col("last").fill_null(as_days("joined")) < DAYS - 90
PREMIUM = col("plan") == "premium"
TO_CUSTOMERS = {"primary_key": None, "foreign_keys": {"owner": "customers"}}


def customers_where(condition, joining=DAYS):
    tables = market(joining, SIZE)
    chosen = with_customer_columns(tables, x=condition)["customers"].filter("x")
    return tables, chosen.select(owner="id", at="joined")


@pytest.mark.parametrize("joining", [DAYS, 1], ids=["joining all along", "all there from the start"])
@pytest.mark.parametrize("clock", [None, "at"], ids=["no clock", "the parent's time copied"])
@pytest.mark.parametrize(
    ("condition", "found"),
    [(GONE, {"notes.owner"}), (~GONE, {"notes.owner"}), (PREMIUM, set())],
    ids=["added on leaving", "deleted on leaving", "made at sign-up"],
)
def test_child_rows(condition, found, clock, joining):
    tables, notes = customers_where(condition, joining)
    notes = notes if clock else notes.drop("at")
    assert left_out(tables | {"notes": notes}, notes=TO_CUSTOMERS | {"time": clock}) == found


@pytest.mark.parametrize(
    ("link", "found"),
    [
        (when(GONE).then(2).otherwise(PREMIUM.cast(pl.Int32)), {"customers.x"}),
        (when(~GONE).then(col("id") % 3), {"customers.x"}),
        (when(PREMIUM).then(col("id") % 3), set()),
    ],
    ids=["rewritten", "set to NULL", "chosen at sign-up"],
)
def test_links(link, found):
    tables = with_customer_columns(market(size=SIZE), x=link) | {"kinds": pl.DataFrame({"id": range(3)})}
    assert left_out(tables, customers={"foreign_keys": {"x": "kinds"}}, kinds={"primary_key": "id"}) == found


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        (col("returned").is_not_null() | (col("jitter") > 2), {"notes.owner"}),
        (col("goods") == "clothes", set()),
    ],
    ids=["written on a return", "written with the order"],
)
def test_rows_under_an_event(condition, found):
    notes = with_order_columns(market(), x=condition)["orders"].filter("x").select(owner="id")
    assert left_out(market() | {"notes": notes}, notes={"foreign_keys": {"owner": "orders"}}) == found


@pytest.mark.parametrize(
    "drifting",
    [
        col("jitter") + 3 * as_days("joined") / DAYS > 1.5,
        (as_days("joined") // 100).cast(pl.String),
        as_days("joined") / 10 + col("jitter"),
        when(as_days("joined") > 400).then("jitter"),
        (as_days("joined") / 30).sin() + col("jitter") / 4,
    ],
    ids=["a drifting mix", "versions", "inflation", "recorded lately", "seasons"],
)
def test_cohorts_may_differ(drifting):
    assert left_out(with_customer_columns(market(size=SIZE), x=drifting), CHURN) == set()


def test_a_noisy_average_on_a_static_parent():
    random = np.random.default_rng(0)
    orders = with_order_columns(market(size=SIZE), was=col("returned").is_not_null())["orders"]
    orders = orders.with_columns(item=random.integers(1000, size=orders.height))
    items = orders.group_by(id="item").agg(x=col("was").mean()).sort("id")
    items = items.with_columns(
        col("x") * random.lognormal(0, 0.2, items.height), y=random.random(items.height)
    )
    tables = market(size=SIZE) | {"orders": orders.drop("was"), "items": items}
    links = {"foreign_keys": {"customer": "customers", "item": "items"}}
    assert left_out(tables, orders=links, items={"primary_key": "id"}) == {"items.x"}


def churn_among(condition, **overrides):
    tables = with_customer_columns(market(), x=when(GONE).then(pl.lit("closed")).otherwise(pl.lit("open")))
    closing = with_customer_columns(
        market(), at=when(GONE).then(col("last").fill_null(as_days("joined")) + 90)
    )
    closed = col("joined").min() + pl.duration(hours=(closing["customers"]["at"] * 24).cast(pl.Int64))
    tables["customers"] = tables["customers"].with_columns(closed=closed)
    db = reldl.connect(tables, schema={name: SCHEMA[name] | overrides.get(name, {}) for name in tables})
    sql = CHURN.sql.replace("WHERE", f"JOIN customers ON customer = customers.id WHERE ({condition}) AND")
    return reldl.fit(db, reldl.Task(sql, entity="customers", horizon="60d"), model="trees")


@pytest.mark.parametrize(("condition", "column"), [("x = 'open'", "x"), ("closed IS NULL", "closed")])
def test_sql_that_picks_its_entities_by_how_they_ended_up_is_refused(condition, column):
    with pytest.raises(reldl.Error, match=f"picks its entities by '{column}' of table 'customers'.*'keep'"):
        churn_among(condition)


def test_sql_that_joins_a_list_of_todays_customers_is_refused():
    tables, current = customers_where(~GONE)
    schema = {name: SCHEMA[name] for name in tables} | {"current": TO_CUSTOMERS}
    db = reldl.connect(tables | {"current": current.select("owner")}, schema=schema)
    sql = CHURN.sql.replace("WHERE", 'JOIN "current" ON customer = owner WHERE')
    with pytest.raises(reldl.Error, match="picks its entities by 'owner' of table 'current'"):
        reldl.fit(db, reldl.Task(sql, entity="customers", horizon="60d"), model="trees")


@pytest.mark.parametrize(
    "condition", ["closed IS NULL OR closed >= $cutoff", "x = 'open' OR closed >= $cutoff", "plan = 'basic'"]
)
def test_sql_may_pick_by_what_was_true_at_the_cutoff(condition):
    assert churn_among(condition).evaluate()["auroc"] > 0.6


def test_the_evaluation_names_what_was_withheld_and_the_declaration_restores_it():
    first, *_ = churn_among("true").evaluate().withheld
    assert first.reading.startswith("customers.") and first.evidence
    restored = churn_among("true", **first.declaration).audit()
    assert restored.filter(table="customers", column=first.declaration["customers"]["keep"][0])["used"].item()


def test_an_end_state_among_the_items_of_a_list():
    tags = pl.concat_list(
        pl.format("t{}", col("id") % 11), pl.format("u{}", col("id") % 13), when(GONE).then(pl.lit("z"))
    )
    assert left_out(with_customer_columns(market(), x=tags.list.drop_nulls())) == {"customers.x"}
