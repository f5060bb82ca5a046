"""The synthetic shop, and the true past of its live form."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import reldl
from reldl import synthetic
from tests.data.store.support import run

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")

SIZE = {"customers": 300, "days": 300}
CHURN = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
PAST = datetime(2023, 7, 1)
QUICK = reldl.GNN(channels=8, max_steps=10)


def test_a_seed_fixes_the_shop():
    first, again, other = (synthetic.live_shop(50, seed=seed) for seed in (1, 1, 2))
    assert all(first[name].equals(again[name]) for name in first)
    assert not any(first[name].equals(other[name]) for name in first)


def test_links_hold_and_nothing_happens_after_the_last_day():
    tables = synthetic.shop(**SIZE)
    for name, table in synthetic.SCHEMA.items():
        assert tables[name][table["primary_key"]].is_unique().all()
        assert not table["time"] or tables[name][table["time"]].max() < datetime(2023, 10, 28)
        for column, parent in table["foreign_keys"].items():
            assert tables[name][column].is_in(tables[parent][column].implode()).all()


def test_the_sqlite_file_gives_the_same_shop_without_overrides(tmp_path):
    db = reldl.connect(synthetic.write_shop(tmp_path / "shop.sqlite", **SIZE))
    declared = reldl.connect(synthetic.shop(**SIZE), schema=synthetic.SCHEMA)
    assert {x.name: (x.time, x.time_from, x.links) for x in db.schema} == {
        x.name: (x.time, x.time_from, x.links) for x in declared.schema
    }
    assert CHURN.labels(db).equals(CHURN.labels(declared))


def test_bad_requests(tmp_path):
    with pytest.raises(reldl.Error, match="positive numbers"):
        synthetic.shop(0)
    with pytest.raises(reldl.Error, match="not yet taken"):
        synthetic.write_shop(tmp_path)


def test_writing_the_same_shop_again_keeps_what_was_added(tmp_path):
    file = tmp_path / "50% of a shop?#.sqlite"
    url = synthetic.write_shop(file, 20)
    run(file, "CREATE TABLE notes AS SELECT 'mine' AS note")
    before = file.read_bytes()
    assert synthetic.write_shop(file, 20) == url
    assert file.read_bytes() == before
    assert reldl.connect(url).estimate().rows == 1 + sum(
        frame.height for frame in synthetic.shop(20).values()
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda file: file.write_text("my notes"),
        lambda file: run(file, "CREATE TABLE customers AS SELECT 1 AS customer_id"),
        lambda file: synthetic.write_shop(file, 20, seed=1),
        lambda file: (synthetic.write_shop(file, 20), run(file, "UPDATE orders SET channel = 'mine'")),
    ],
    ids=["text", "database", "another shop", "edited shop"],
)
def test_the_shop_replaces_no_file(tmp_path, make):
    file = tmp_path / "shop.sqlite"
    make(file)
    before = file.read_bytes()
    with pytest.raises(reldl.Error, match="left alone"):
        synthetic.write_shop(file, 20)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])


def test_a_shop_that_cannot_be_finished_leaves_no_file(tmp_path, monkeypatch):
    with pytest.raises(reldl.Error, match="folder that exists"):
        synthetic.write_shop(tmp_path / "missing" / "shop.sqlite", 20)
    monkeypatch.setitem(synthetic.SCHEMA["visits"], "foreign_keys", {"customer_id": "("})
    with pytest.raises(reldl.Error, match="Cannot create"):
        synthetic.write_shop(tmp_path / "shop.sqlite", 20)
    assert not list(tmp_path.iterdir())


def test_the_planted_signal_takes_two_hops():
    tables = synthetic.shop(1500, days=400)

    def auroc(*names):
        db = reldl.connect({x: tables[x] for x in names}, schema={x: synthetic.SCHEMA[x] for x in names})
        return reldl.fit(db, CHURN, model="trees").evaluate()["auroc"]

    one_hop = auroc("customers", "orders", "visits")
    assert auroc("customers", "orders", "products", "order_items") > one_hop + 0.08
    assert one_hop < auroc("customers", "orders") + 0.02


def test_the_audit_finds_just_what_is_overwritten():
    audit = reldl.connect(synthetic.live_shop(**SIZE), schema=synthetic.LIVE_SCHEMA).audit(CHURN)
    assert set(audit.filter(~pl.col("used"))["table", "column"].rows()) == {
        *(("customers", x) for x in ("order_count", "lifetime_value", "last_order_at", "tier", "status")),
        ("orders", "status"),
        ("plans", "is_current"),
    }
    assert set(audit.filter(pl.col("reason").str.starts_with("hidden until"))["column"]) == {
        *("deleted_at", "rating", "delivered_at", "filed_at", "loaded_at", "valid_to")
    }


def changes_since(moment, schema, model, path):
    """How far a saved model's scores from the final database are from those of the database of the time."""
    final = reldl.connect(synthetic.live_shop(**SIZE), schema=schema)
    reldl.fit(final, CHURN, model=model).save(path / "model")
    then = synthetic.live_shop(**SIZE, at=moment)
    keys, loaded = then["customers"]["customer_id"], reldl.load(path / "model")
    rebuilt, true = (loaded.predict(db, keys, at=moment)["prediction"] for db in (final, reldl.connect(then)))
    assert true.n_unique() > 20
    return np.abs(rebuilt - true).max()


def schema_with(**tables):
    return {name: table | tables.get(name, {}) for name, table in synthetic.LIVE_SCHEMA.items()}


@pytest.mark.slow
def test_declared_late_data_is_rebuilt_as_it_was(tmp_path):
    assert changes_since(PAST, synthetic.LIVE_SCHEMA, "auto", tmp_path) < 1e-6


def test_undeclared_late_columns_are_left_out(tmp_path):
    undeclared = {name: {"known_at": {}} for name in ("customers", "orders", "plans")}
    assert changes_since(PAST, schema_with(**undeclared), QUICK, tmp_path) < 1e-6


@pytest.mark.parametrize(
    "lapse",
    [
        {"customers": {"known_at": {}, "keep": ["deleted_at"]}},
        {"orders": {"known_at": {}, "keep": ["rating"]}},
        {"chargebacks": {"known_at": {}}},
    ],
    ids=["soft delete", "overwritten", "loaded late"],
)
@pytest.mark.slow
def test_the_past_differs_without_a_guard(tmp_path, lapse):
    assert changes_since(PAST, schema_with(**lapse), QUICK, tmp_path) > 1e-5
