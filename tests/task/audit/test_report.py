import polars as pl
import pytest

import reldl
from tests.task.labels.tiny import COUNT, database, day, tables


@pytest.fixture(scope="module")
def frames():
    orders = tables()["orders"]
    return tables() | {
        "orders": orders.with_columns(
            pl.when(pl.col("id") > 1).then("placed"),
            orders["customer"].clone().scatter([5, 6], 99),
            shipped=pl.col("placed") + pl.duration(days=2),
            paid=pl.col("placed") + pl.duration(days=3),
            secret=pl.col("id") % 3,
            photo=pl.lit(b"1"),
        )
    }


@pytest.mark.parametrize(
    ("column", "used", "assumed", "reason"),
    [
        ("id", True, False, "a key"),
        ("customer", True, True, "0 NULL, 2 orphaned"),
        ("placed", True, True, "2 rows have no time"),
        ("amount", True, True, "assumed never to change, though its table is updated in place"),
        ("shipped", False, False, "118 of its 118 times are later than their row's own"),
        ("paid", True, False, "listed in `keep`"),
        ("secret", False, False, "listed in `ignore`"),
        ("photo", False, False, "bytes"),
    ],
)
def test_every_column_has_a_verdict_and_a_reason(frames, column, used, assumed, reason):
    audit = database(frames, orders={"keep": ["paid"], "ignore": ["secret"]}).audit()
    row = audit.filter(table="orders", column=column).row(0, named=True)
    assert (row["used"], row["assumed"]) == (used, assumed)
    assert reason in row["reason"]


def test_a_models_audit_is_what_it_used_and_the_database_is_unchanged(tmp_path):
    db = database(tables() | {"customers": tables()["customers"].with_columns(seen=day(90))})
    task, before = reldl.Task(COUNT, entity="customers", horizon="10d"), db.schema.to_dict()
    reldl.fit(db, task, model=reldl.GNN(channels=8, max_steps=2)).save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    assert model.audit().equals(db.audit(task))
    assert model.audit().filter(~pl.col("used"))["column"].to_list() == ["seen"]
    assert db.schema.to_dict() == before
    assert model.predict(database()).equals(model.predict(db)), "a column that was left out need not be there"


def test_empty_tables_and_tables_of_keys():
    frames = {"customers": tables()["customers"]["id", "joined"], "orders": tables()["orders"].clear()}
    assert database(frames).audit().height == 6
