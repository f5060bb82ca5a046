import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import reldl
from reldl.task.labels.query import Query
from tests.task.labels.tiny import COUNT, WINDOW, at, database, day, labels, tables


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELEC 1", "does not parse"),
        ("", "exactly one SELECT"),
        (f"{COUNT}; {COUNT}", "exactly one SELECT"),
        ("DELETE FROM orders WHERE placed < $cutoff", "exactly one SELECT"),
        ("SET enable_external_access = true", "exactly one SELECT"),
        (COUNT.replace("$until", "$untill"), r"Did you mean '\$until'"),
        (COUNT.replace("orders", "order_s"), "Did you mean 'orders'"),
        (COUNT.replace("count(*)", "sum(amuont)"), "amuont"),
        (COUNT.replace(", count(*)", ""), "It must return the key of 'customers'"),
        (COUNT.replace("count(*)", "count(*), 1"), "at most a column named weight"),
        (Path("churn.sql"), "Task.from_file"),
    ],
)
def test_bad_sql_is_explained(sql, message):
    with pytest.raises(reldl.Error, match=message):
        labels(sql)


def test_sql_reads_no_file(tmp_path):
    pl.DataFrame({"customer": [7], "label": [1]}).write_csv(file := tmp_path / "labels.csv")
    with pytest.raises(reldl.Error, match="disabled"):
        labels(f"SELECT * FROM read_csv('{file}') WHERE $cutoff < $until")
    with pytest.raises(reldl.Error, match="Unknown table"):
        labels(f"SELECT * FROM '{file}' WHERE $cutoff < $until")


def test_sql_writes_no_file(tmp_path):
    with pytest.raises(reldl.Error, match="exactly one SELECT"):
        labels(f"COPY ({COUNT}) TO '{tmp_path / 'out.csv'}'")
    assert not list(tmp_path.iterdir())


def test_a_write_inside_a_select_is_refused():
    with pytest.raises(reldl.Error, match="read-only"):
        labels(f"WITH gone AS (INSERT INTO orders FROM orders RETURNING id) {COUNT}")


@pytest.mark.slow
def test_labels_ignore_the_hosts_time_zone_and_need_no_torch():
    script = """
import sys
from tests.task.labels.tiny import *
sql = f"SELECT customer, max(epoch(placed::TIMESTAMPTZ) % 86400) FROM orders WHERE {WINDOW} GROUP BY 1"
db, task = database(), reldl.Task(sql, entity="customers", horizon="10d")
db.audit(task)
print(task.labels(db)["label"].unique().to_list(), "torch" in sys.modules)
"""
    environment = os.environ | {"TZ": "Pacific/Auckland"}
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[3]
    )
    assert output.strip() == b"[43200.0] False"


@pytest.mark.parametrize(
    ("name", "spelt"),
    [
        ("sales.orders", "sales.orders"),
        ("sales.orders", '"sales.orders"'),
        ("Order Details", '"order details"'),
        ('a"b%:', '"a""b%:"'),
        ("type", "type"),
    ],
)
def test_odd_table_names(name, spelt):
    frames = {"customers": tables()["customers"], name: tables()["orders"]}
    db = database(frames, **{name: {"time": "placed", "foreign_keys": {"customer": "customers"}}})
    found = labels(COUNT.replace("orders", spelt), db, cutoffs=at(10, 20))
    assert found["label"].to_list() == [2, 10, 2, 10]


def test_sql_may_read_an_ignored_column():
    sql = f"SELECT customer, max(amount) FROM orders WHERE {WINDOW} GROUP BY 1"
    found = labels(sql, database(orders={"ignore": ["amount"]}), cutoffs=at(10, 20))
    assert found["label"].to_list() == [15, 19, 25, 29]


@pytest.mark.parametrize(
    ("sql", "reads"),
    [
        ("SELECT id, Amount FROM orders", True),
        ("SELECT id, count(*) FROM orders GROUP BY id", False),
        ("SELECT id, COLUMNS('am.*') FROM orders", True),
        ("SELECT id, amount.net FROM orders", True),
        ("SELECT id, o.amount.net FROM orders o", True),
        ("SELECT id, amount.abs() FROM orders", True),
        ("SELECT id, o.amount.abs() FROM orders o", True),
        ("SELECT id, amount.id FROM orders amount", False),
        ("SELECT id, amount.id FROM (SELECT id FROM orders) amount", False),
        ("SELECT id, 'amount' FROM orders", False),
        ("SELECT id, hash(o) FROM orders o", True),
        ("SELECT id, 1 FROM orders NATURAL JOIN other", True),
        ("SELECT id, 1 FROM orders JOIN other USING (amount)", True),
    ],
)
def test_which_columns_sql_may_read(sql, reads):
    assert Query(sql).may_read("amount") == reads


@pytest.mark.parametrize("bound", ["true", "placed < $until + INTERVAL 1 DAY"])
def test_reading_rows_past_until_is_an_error(bound):
    with pytest.raises(reldl.Error, match=r"reads past \$until"):
        labels(COUNT.replace("placed < $until", bound))


def test_reading_up_to_and_including_until_is_not():
    frames = tables()
    frames["orders"] = frames["orders"].with_columns(pl.col("placed").dt.date())
    sql = "SELECT customer, count(*) FROM orders WHERE placed > $cutoff AND placed <= $until GROUP BY 1"
    db = reldl.connect(frames, schema=database(frames).schema, timezone="America/Chicago")
    assert labels(sql, db, cutoffs=at(10, 20))["label"].to_list() == [2, 10, 2, 10]


def test_reading_undated_lines_past_until_is_an_error():
    frames = tables() | {"lines": tables()["orders"].select(order_id="id", buyer="customer")}
    db = database(frames, lines={"foreign_keys": {"order_id": "orders"}, "time_from": "order_id"})
    with pytest.raises(reldl.Error, match=r"reads past \$until"):
        labels("SELECT buyer, count(*) FROM lines WHERE $cutoff < $until GROUP BY 1", db)


def test_reading_a_later_stamp_past_until_is_an_error():
    frames = tables()
    frames["customers"] = frames["customers"].with_columns(left=pl.Series([None, day(80.5), None]))
    db, sql = database(frames), 'SELECT id, {} FROM customers WHERE "left" IS NULL OR "left" >= $cutoff'
    with pytest.raises(reldl.Error, match="times in 'left' after"):
        labels(sql.format('"left" IS NOT NULL'), db, cutoffs=at(10, 75))
    found = labels(sql.format('coalesce("left" < $until, false)'), db, cutoffs=at(10, 75))
    assert found.filter("label").select("id", "cutoff").rows() == [(3, day(75))]
