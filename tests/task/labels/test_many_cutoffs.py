import pytest

import reldl
from reldl import synthetic
from reldl.task.labels import loading, query
from tests import shops


def test_sorting_a_large_table_for_its_windows_changes_no_label(monkeypatch):
    monkeypatch.setattr(loading, "_ROW_GROUP", 10)
    shuffled = {name: x.sample(fraction=1, shuffle=True, seed=0) for name, x in shops.frames(300).items()}
    task = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
    assert task.labels(reldl.connect(shuffled, schema=shops.SCHEMA)).equals(task.labels(shops.database(300)))


@pytest.mark.parametrize(
    "label",
    [
        "channel",
        '"channel".upper()',
        "o::VARCHAR LIKE '%web%'",
        "(SELECT count(*) FROM (PIVOT orders ON channel IN ('web') USING count(*))) + order_id",
    ],
)
def test_a_large_table_is_loaded_with_every_column_that_the_sql_reads(label, monkeypatch):
    task = reldl.Task(f"SELECT order_id, {label} FROM orders o", entity="orders")
    expected = task.labels(reldl.connect(shops.frames(50), schema=shops.SCHEMA))
    monkeypatch.setattr(query, "_FEW_CELLS", 0)
    assert task.labels(reldl.connect(shops.frames(50), schema=shops.SCHEMA)).equals(expected)
