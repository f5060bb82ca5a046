"""What becomes visible late does so at the right moment, in a model that has been saved and loaded."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from tests.task.labels.tiny import COUNT, database, day, tables

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")


def shop():
    orders = tables()["orders"].with_columns(returned=pl.Series(np.random.default_rng(0).random(120) < 0.4))
    lines = orders.select("id", order_id="id", size=pl.col("id") % 4 * 0.5)
    return tables() | {"orders": orders, "lines": lines}


def fitted(path, task, frames=None, **overrides):
    lines = {"primary_key": "id", "foreign_keys": {"order_id": "orders"}, "time_from": "order_id"}
    db = database(frames or shop(), **overrides | {"lines": lines | overrides.get("lines", {})})
    reldl.fit(db, task, model=reldl.GNN(channels=8, max_steps=3)).save(path / "model")
    return reldl.load(path / "model")


def sees(model, table, key, column, of, at=None, frames=None):
    """Whether changing one cell changes the score of an entity."""
    frames = frames or shop()
    other = ~pl.col(column) if frames[table][column].dtype == pl.Boolean else pl.col(column) + 50
    changed = frames[table].with_columns(pl.when(pl.col("id") == key).then(other).otherwise(column))
    ours, theirs = (
        model.predict(reldl.connect(x), [of], at=at)["prediction"][0]
        for x in (frames, frames | {table: changed})
    )
    return abs(ours - theirs) > 1e-7


@pytest.fixture(scope="module")
def per_row(tmp_path_factory):
    task = reldl.Task("SELECT id, returned FROM orders", entity="orders", horizon="3d")
    return fitted(tmp_path_factory.mktemp("per_row"), task)


# Order n is customer 7's at noon on day n, and order 112 is customer 3's at noon on day 60.
@pytest.mark.parametrize(
    ("table", "key", "column", "seen"),
    [
        ("orders", 60, "amount", True),
        ("lines", 60, "size", True),
        ("orders", 60, "returned", False),
        ("orders", 59, "amount", True),
        ("orders", 57, "returned", False),
        ("orders", 56, "returned", True),
        ("orders", 61, "amount", False),
    ],
)
def test_what_a_labelled_row_sees(per_row, table, key, column, seen):
    assert sees(per_row, table, key, column, of=60) == seen


def test_a_labelled_row_sees_no_other_row_of_its_instant(per_row):
    frames = shop()
    frames["orders"] = frames["orders"].with_columns(customer=pl.lit(7))
    assert not sees(per_row, "orders", 112, "amount", of=60, frames=frames)
    assert sees(per_row, "orders", 112, "amount", of=61, frames=frames)


def test_rows_too_young_for_a_label_are_scored_as_of_their_own_time(per_row):
    scores = per_row.predict(reldl.connect(shop()))
    assert scores["id", "cutoff"].rows() == shop()["orders"]["id", "placed"].rows()


@pytest.mark.parametrize(
    ("options", "orders"), [({"gap": "2d"}, {}), ({}, {"delay": "2d"})], ids=["gap", "delay"]
)
def test_inputs_stop_early(tmp_path, options, orders):
    model = fitted(tmp_path, reldl.Task(COUNT, entity="customers", horizon="10d", **options), orders=orders)
    assert [sees(model, "lines", n, "size", of=7, at=day(60)) for n in (57, 58)] == [True, False]


def test_lines_wait_for_their_order_to_be_loaded(tmp_path):
    frames = shop()
    frames["orders"] = frames["orders"].with_columns(loaded=pl.col("placed") + timedelta(days=4))
    frames["lines"] = frames["lines"].with_columns(
        packed=frames["orders"]["placed"] + timedelta(days=1), weight="size"
    )
    task = reldl.Task(COUNT, entity="customers", horizon="10d")
    model = fitted(
        tmp_path,
        task,
        frames,
        orders={"known_at": {"placed": "loaded"}, "ignore": ["loaded"]},
        lines={"known_at": {"weight": "packed"}},
    )
    assert [sees(model, "lines", n, "size", of=7, at=day(60), frames=frames) for n in (55, 56)] == [
        True,
        False,
    ]
    assert [sees(model, "lines", n, "weight", of=7, at=day(60), frames=frames) for n in (55, 56)] == [
        True,
        False,
    ]


def test_a_link_appears_when_it_is_known(tmp_path):
    frames = shop() | {"couriers": pl.DataFrame({"id": [0, 1], "speed": [1.0, 2.0]})}
    frames["orders"] = frames["orders"].with_columns(
        courier=(pl.col("id") == 58).cast(int), sent=pl.col("placed") + timedelta(days=2)
    )
    orders = {
        "foreign_keys": {"customer": "customers", "courier": "couriers"},
        "known_at": {"courier": "sent"},
    }
    model = fitted(tmp_path, reldl.Task(COUNT, entity="customers", horizon="10d"), frames, orders=orders)
    assert [sees(model, "couriers", 1, "speed", of=7, at=day(n), frames=frames) for n in (60, 61)] == [
        False,
        True,
    ]
