from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from tests.random_databases import day

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")

PREVIOUS = "shops: past(label) 1 horizon ago"
SQL = """
SELECT shop, sum(a * b) FROM sales WHERE "at" > $cutoff AND "at" <= $until GROUP BY shop
"""


def frames():
    """Only the product of two columns persists, which no aggregate of one column can see."""
    random = np.random.default_rng(0)
    shop, a = np.repeat(np.arange(60), 200), random.choice([-1.0, 1.0], 12_000)
    times = [day(x / 2) for x in range(200)] * 60
    sales = pl.DataFrame({"shop": shop, "at": times, "a": a, "b": a * random.normal(size=60)[shop]})
    return {"shops": pl.DataFrame({"id": range(60)}), "sales": sales}


def connect(tables, **sales):
    return reldl.connect(tables, schema={"sales": {"foreign_keys": {"shop": "shops"}, **sales}})


def expected(sales, until):
    window = sales.filter(pl.col("at").is_between(until - timedelta(days=5), until, "none"), shop=7)
    return (window["a"] * window["b"]).sum()


@pytest.mark.parametrize("gap", [0, 2])
def test_a_past_label_comes_from_the_rows_visible_when_its_window_closed(gap):
    tables, task = frames(), reldl.Task(SQL, entity="shops", horizon="5d", gap=f"{gap}d")
    model = reldl.fit(connect(tables), task, model="trees")
    assert model.evaluate()["r2"] > 0.95
    older = tables | {"sales": tables["sales"].filter(pl.col("at") < day(50 - gap))}
    for db in (connect(tables), connect(older)):
        found = model.features(db, [7], at=day(50))[PREVIOUS][0]
        assert found == pytest.approx(expected(tables["sales"], day(50 - gap)), rel=1e-6)


def test_labels_computed_from_a_column_that_is_no_input_are_no_inputs():
    db = connect(frames(), ignore=["b"])
    model = reldl.fit(db, reldl.Task(SQL, entity="shops", horizon="5d"), model="trees")
    assert not [name for name in model.features(db).columns if "past(" in name]
