"""Columns that give the label away, and strong ones that do not."""

import numpy as np
import polars as pl
import pytest
from polars import col, when

import reldl
from tests.task.audit.market import CHURN, left_out, market, with_order_columns

RANDOM = np.random.default_rng(0)
SIZE = 2000


def audited(label, timed=True, side=None, **columns):
    """Orders with the hidden `truth` and some `luck`, labelled from outside the database."""
    hidden = (
        market()["orders"]
        .head(SIZE)
        .select("id", "placed", truth=RANDOM.normal(size=SIZE), luck=RANDOM.normal(size=SIZE))
    )
    tables = {"t": hidden.select("id", *["placed"] * timed, **columns)}
    if side is not None:
        tables["side"] = hidden.filter(side).select("luck", owner="id")
    task = reldl.Task.from_labels(hidden.select("id", label=label), entity="t")
    return left_out(tables, task, t={"primary_key": "id"}, side={"foreign_keys": {"owner": "t"}})


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    "label",
    [col("truth") > 0.5, col("truth").exp(), (col("truth").rank() * 3 // (SIZE + 1)).cast(pl.String)],
    ids=["binary", "number", "class"],
)
def test_a_copy_of_the_label_goes_and_a_strong_predictor_stays(label, timed):
    assert audited(label, timed, copy=col("truth") * 3, strong=col("truth") + col("luck") / 2) == {"t.copy"}


def test_a_near_copy_is_suspect_only_where_there_is_a_future():
    near = (col("truth") > 0) ^ (col("luck") > 1.9)
    assert audited(col("truth") > 0, x=near) == {"t.x"}
    assert audited(col("truth") > 0, timed=False, x=near) == set()


def test_a_value_that_only_the_rarer_label_gets():
    assert audited(col("truth") > 1, x=when((col("truth") > 1) & (col("luck") > 0)).then("luck")) == {"t.x"}


def test_undated_rows_whose_presence_is_the_label():
    assert audited(col("truth") > 1, side=col("truth") > 1) == {"side.owner"}
    assert audited(col("truth") > 1, side=col("truth") + col("luck") > 1) == set()


def test_a_trait_that_predicts_every_label_of_an_entity_stays():
    customers = market(1)["customers"]
    labels = CHURN.labels(reldl.connect(market(1))).join(customers, "id")
    labels = labels.select(
        "id", "cutoff", label=(col("plan") == "basic") ^ pl.Series(RANDOM.random(labels.height) < 0.04)
    )
    every, once = (
        reldl.Task.from_labels(x, entity="customers", horizon="60d")
        for x in (labels, labels.sample(fraction=1, shuffle=True, seed=0).unique("id", keep="first"))
    )
    assert left_out(market(1), every) == set()
    assert left_out(market(1), once) == {"customers.plan"}


def test_test_labels_are_not_read():
    tables = with_order_columns(market(), x=col("jitter"))
    labels = (
        reldl.Task("SELECT id, x > 0 FROM orders", entity="orders")
        .labels(reldl.connect(tables))
        .drop("cutoff")
    )
    noise = pl.Series(RANDOM.random(labels.height) < 0.5)
    for spoilt, found in (("test", {"orders.x"}), ("train", set())):
        given = labels.with_columns(label=when(col("split") == spoilt).then(noise).otherwise("label"))
        assert left_out(tables, reldl.Task.from_labels(given, entity="orders")) == found


@pytest.mark.parametrize(("parents", "found"), [(3, {"t.parent"}), (100, set())])
def test_a_link_gives_the_label_away_only_if_it_points_into_a_short_list(parents, found):
    rows = pl.DataFrame({"id": np.arange(SIZE), "parent": RANDOM.integers(parents, size=SIZE)})
    tables = {"t": rows, "parents": pl.DataFrame({"id": np.arange(parents)})}
    task = reldl.Task.from_labels(rows.select("id", label=col("parent") % 2), entity="t")
    assert left_out(tables, task, t={"foreign_keys": {"parent": "parents"}}) == found


@pytest.mark.parametrize(
    ("condition", "found"),
    [("banned", "people.banned"), ("people.id IN (SELECT person FROM bans)", "bans.person")],
)
def test_what_a_label_reads_from_an_older_row_is_left_out(condition, found):
    random, placed = np.random.default_rng(0), market()["orders"]["placed"].head(SIZE)
    people = pl.DataFrame({"id": range(100), "joined": placed.min(), "banned": random.random(100) < 0.5})
    sales = {"person": random.integers(100, size=SIZE), "placed": placed, "size": random.random(SIZE)}
    tables = {
        "people": people,
        "bans": people.filter("banned").select(person="id"),
        "sales": pl.DataFrame({"id": range(SIZE)} | sales),
    }
    sql = f"SELECT sales.id, {condition} AND size > 0.5 FROM sales JOIN people ON person = people.id"
    task, link = reldl.Task(sql, entity="sales", horizon="7d"), {"foreign_keys": {"person": "people"}}
    assert left_out(tables, task, sales=link, bans=link) == {found}
