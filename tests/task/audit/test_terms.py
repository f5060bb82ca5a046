"""What a label is computed from: the outcome is hidden, and a term that was known in advance is an input."""

import numpy as np
import polars as pl
import pytest
from polars import col

import reldl
from tests.task.audit.market import left_out, market, with_order_columns


def seen(sql, **columns):
    """The columns of orders that the scored row shows, of those given."""
    orders = with_order_columns(market(), **columns)["orders"].filter(mode="post")
    tables = {"orders": orders.select("id", "placed", *columns)}
    db = reldl.connect(tables, schema={"orders": {"primary_key": "id", "time": "placed"}})
    audit = db.audit(reldl.Task(f"SELECT id, {sql} FROM orders", entity="orders", horizon="10d"))
    shown = audit.filter(col("used"), ~col("reason").str.contains("hidden"))
    return set(shown["column"]) & set(columns)


ALLOWED = (4 + 1.5 * col("jitter")).round().clip(2, 6)
LATE = "coalesce(done > placed + x * INTERVAL 1 DAY, true)"


def test_a_term_is_an_input():
    assert seen(LATE, done=col("shipped"), x=ALLOWED.cast(pl.Int64)) == {"x"}


def test_a_due_date_is_an_input():
    due = col("placed") + pl.duration(days=ALLOWED.cast(pl.Int64))
    assert seen("coalesce(done > x, true)", done=col("shipped"), x=due) == {"x"}


def test_a_second_outcome_is_no_term():
    broken = (col("jitter") > 1) & col("shipped").is_not_null()
    assert seen("coalesce(done > placed + INTERVAL 6 DAY, true) OR x", done=col("shipped"), x=broken) == set()


@pytest.mark.parametrize(("name", "shown"), [("sla_days", {"sla_days"}), ("x", set())])
def test_of_two_undated_sides_only_a_name_tells_the_term(name, shown):
    assert seen(f"took > {name}", took=col("total") / 5, **{name: ALLOWED}) == shown


def test_a_term_of_an_older_row_is_an_input():
    tables = with_order_columns(market(), done=col("shipped"))
    tables["customers"] = tables["customers"].with_columns(x=2 + col("id") % 5)
    sql = (
        f"SELECT orders.id, {LATE} FROM orders JOIN customers ON customer = customers.id WHERE mode = 'post'"
    )
    assert left_out(tables, reldl.Task(sql, entity="orders", horizon="10d")) == {"orders.done"}


def lone(**columns):
    task = reldl.Task.from_column("label")
    return left_out({"t": pl.DataFrame(columns, nan_to_null=True)}, task)


def test_columns_that_add_up_to_the_label():
    random = np.random.default_rng(0)
    received, other = random.integers(100, 900, (2, 500))
    rejected = random.integers(0, 9, 500)
    found = lone(label=rejected, received=received, stocked=received - rejected, other=other)
    assert found == {"t.label", "t.received", "t.stocked"}


def test_a_column_that_rows_without_a_label_lack():
    random = np.random.default_rng(0)
    label, note, trait = random.normal(size=(3, 500))
    label[:40] = note[:40] = trait[::7] = np.nan
    assert lone(label=label, note=note, trait=trait) == {"t.label", "t.note"}


def test_a_very_strong_predictor_stays():
    random = np.random.default_rng(0)
    size = random.uniform(30, 200, 2000)
    assert lone(label=size + random.normal(0, 8, 2000), size=size) == {"t.label"}


def test_a_matchs_winner_and_its_own_goals_are_hidden():
    random = np.random.default_rng(0)
    home, away = random.poisson(1.4, (2, 600))
    host = random.integers(20, size=600)
    sides = {
        "a": [f"team {i}" for i in host],
        "b": [f"team {i}" for i in (host + random.integers(1, 20, 600)) % 20],
    }
    matches = pl.DataFrame(
        {"id": range(600), "at": market()["orders"]["placed"].head(600), "h": home, "v": away} | sides
    )
    matches = matches.with_columns(
        c=pl.when(col("h") > col("v")).then("a").when(col("h") < col("v")).then("b")
    )
    children = {"goals": np.repeat(range(600), home + away), "cards": random.integers(600, size=900)}
    tables = {"matches": matches} | {name: pl.DataFrame({"match": rows}) for name, rows in children.items()}
    schema = {name: {"foreign_keys": {"match": "matches"}} for name in children} | {"matches": {"time": "at"}}
    task = reldl.Task("SELECT id, h > v FROM matches", entity="matches", horizon="1d")
    audit = reldl.connect(tables, schema=schema).audit(task)
    assert audit.filter(used=False)["column"].to_list() == ["c"]
    hidden = audit.filter(col("reason").str.contains("hidden"))
    assert sorted(hidden["column"]) == ["h", "match", "match", "v"]


@pytest.mark.parametrize(("horizon", "is_used"), [("30d", True), ("2d", False)])
def test_earlier_rows_show_their_outcome_only_if_it_is_final_by_the_horizon(horizon, is_used):
    orders = with_order_columns(market(), x=col("returned").is_not_null())["orders"]
    db = reldl.connect({"orders": orders.select("id", "placed", "x")}, schema={"orders": {"time": "placed"}})
    audit = db.audit(reldl.Task("SELECT id, x FROM orders", entity="orders", horizon=horizon))
    assert audit.filter(column="x")["used"].item() == is_used


@pytest.mark.parametrize(("entity", "is_hidden"), [("stays", True), ("orders", False)])
def test_children_that_may_have_come_with_the_outcome_wait_for_it(entity, is_hidden):
    random = np.random.default_rng(0)
    days = random.exponential(6, 1000)
    tables = {
        entity: pl.DataFrame(
            {"id": range(1000), "at": market()["orders"]["placed"].head(1000), "days": days}
        ),
        "codes": pl.DataFrame({"owner": np.repeat(range(1000), random.poisson(1 + days / 2))}),
    }
    db = reldl.connect(tables, schema={entity: {"time": "at"}, "codes": {"foreign_keys": {"owner": entity}}})
    audit = db.audit(reldl.Task(f"SELECT id, days > 7 FROM {entity}", entity=entity, horizon="7d"))
    assert ("hidden" in audit.filter(column="owner")["reason"].item()) == is_hidden


def test_a_close_estimate_of_the_label_stays():
    estimate = col("total") * (1 + 0.05 * col("jitter"))
    assert seen("cost", cost=col("total"), x=(estimate / 2).round()) == {"x"}


def test_one_result_among_finished_cases_makes_the_others_suspect():
    random = np.random.default_rng(0)
    skill, luck, noise = random.normal(size=(3, 1000))
    result = skill / 4 + luck
    cases = {
        "id": range(1000),
        "at": market()["orders"]["placed"].head(1000),
        "won": result > 0,
        "skill": skill,
    }
    cases |= {"tier": np.digitize(result, [-1, 0.05, 1]), "applause": result + noise}
    task = reldl.Task("SELECT id, won FROM t", entity="t", horizon="7d")
    assert left_out({"t": pl.DataFrame(cases)}, task, t={"time": "at"}) == {"t.tier", "t.applause"}


@pytest.mark.parametrize(("name", "found"), [("date_left", {"t.date_left"}), ("fee", set())])
def test_without_time_a_count_of_days_may_still_give_a_class_away(name, found):
    random = np.random.default_rng(0)
    label = random.choice(["passed", "failed", "left"], 600)
    days = np.where(label == "left", random.integers(1, 200, 600), np.nan)
    assert lone(label=label, **{name: days}) == {"t.label"} | found
