import copy
import gc
import tempfile

import duckdb
import polars as pl
import pytest

import reldl
from reldl import synthetic
from reldl.api import database
from reldl.data.snapshot.memory import read_limit
from tests import shops


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@pytest.mark.parametrize(
    ("given", "size"), [("6GB", 6e9), (" 1.5 gib", 1.5 * 2**30), (2e9, 2e9), ("900mb", 9e8)]
)
def test_sizes(given, size):
    assert read_limit(given) == size


@pytest.mark.parametrize("given", ["6", "6 bananas", 6, -1e9, True, float("nan"), "GB"])
def test_a_bad_limit_is_an_error(given):
    with pytest.raises(reldl.Error, match='such as "6GB"'):
        reldl.connect(shops.frames(50), memory_limit=given)


def test_a_limit_puts_the_rows_in_a_temporary_snapshot_on_first_use(temporary):
    db = reldl.connect(shops.frames(50), memory_limit="2GB")
    assert not list(temporary.rglob("*.arrow"))
    assert shops.CHURN.labels(db).equals(shops.CHURN.labels(shops.database(50)))
    assert list(temporary.rglob("*.arrow"))
    del db
    gc.collect()
    assert not list(temporary.iterdir())


def test_a_temporary_snapshot_lasts_as_long_as_any_copy_of_the_database(temporary):
    db = reldl.connect(shops.frames(50), memory_limit="2GB")
    with pytest.raises(reldl.Error, match="Use it once"):
        copy.deepcopy(db)
    db.snapshot()
    other = copy.deepcopy(db)
    del db
    gc.collect()
    assert shops.CHURN.labels(other).height
    del other
    gc.collect()
    assert not list(temporary.iterdir())


def test_rows_that_would_not_fit_the_machine_go_to_disk_unasked(temporary, monkeypatch):
    reldl.connect(shops.frames(50)).snapshot()
    assert not list(temporary.iterdir())
    monkeypatch.setattr(database, "machine_limit", lambda: 2 * 10**9)
    db = reldl.connect(shops.frames(50))
    db.snapshot()
    assert list(temporary.rglob("*.arrow"))


def test_a_job_that_cannot_fit_is_refused_before_any_row_is_copied(tmp_path):
    with duckdb.connect(tmp_path / "large.duckdb") as connection:
        connection.sql("CREATE TABLE events AS SELECT 1::TINYINT AS kind FROM range(20_000_000)")
    with pytest.raises(reldl.Error, match=r"20,000,000 rows need about .* `memory_limit` is 1.5 GB"):
        reldl.connect(tmp_path / "large.duckdb", snapshot=tmp_path / "s", memory_limit="1.5GB")
    assert not (tmp_path / "s").exists()


def test_rows_that_could_not_be_counted_first_are_refused_once_copied():
    lazy = pl.LazyFrame().select(kind=pl.repeat(True, 20_000_000))
    db = reldl.connect({"events": lazy}, memory_limit="1.5GB")
    with pytest.raises(reldl.Error, match="20,000,000 rows need about"):
        db.snapshot()


def test_the_estimate_counts_sqlite_rows_without_copying_them(tmp_path):
    estimate = reldl.connect(synthetic.write_shop(tmp_path / "shop.sqlite", 50)).estimate()
    assert estimate.rows == sum(frame.height for frame in synthetic.shop(50).values())
    assert f"{estimate.rows:,} rows" in repr(estimate)


def test_task_sql_has_a_share_of_the_limit():
    task = reldl.Task(
        "SELECT customer_id, current_setting('memory_limit') FROM customers", entity="customers"
    )
    assert set(task.labels(reldl.connect(shops.frames(50), memory_limit="4GiB"))["label"]) == {"1.0 GiB"}


def test_a_table_too_long_to_number_is_refused(monkeypatch):
    monkeypatch.setattr("reldl.data.snapshot.memory._MOST_ROWS", 100)
    with pytest.raises(reldl.Error, match=r"Table 'order.* rows, and the limit is 100"):
        reldl.connect(shops.frames(50)).snapshot()
