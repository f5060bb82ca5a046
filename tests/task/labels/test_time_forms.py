"""Task SQL may read a time as the source stores it, or as a time."""

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.task.labels.query import Query
from reldl.utils.times import to_instant

YEARS = [2019, 2020, 2021, 2022]


@pytest.fixture(scope="module")
def snapshot():
    sales = {
        "year": YEARS,
        "day_key": [year * 10_000 + 315 for year in YEARS],
        "deleted_at": [0, 0, 1_650_000_000, 1_680_000_000],
        "paid_date": [f"15/03/{year}" for year in YEARS],
    }
    overrides = {"sales": {"time": "year", "types": {"day_key": "date(%Y%m%d)"}}}
    return reldl.connect({"sales": pl.DataFrame(sales)}, schema=overrides).snapshot()


def count(snapshot, condition, **options):
    with Query(f"SELECT count(*) FROM sales WHERE {condition}").on(snapshot, **options) as run:
        return run(to_instant("2021-01-01"), 0).item()


@pytest.mark.parametrize(
    "condition",
    [
        "year >= year($cutoff)",
        "year >= $cutoff",
        "year(year) >= 2021",
        "year >= '2021-01-01'",
        "year::DATE >= $cutoff",
        "year::VARCHAR IN ('2021', '2022')",
        "make_date(year, 6, 1) >= $cutoff",
        "strptime(day_key::VARCHAR, '%Y%m%d') >= $cutoff",
        "deleted_at = 0",
        "strptime(paid_date, '%d/%m/%Y') >= $cutoff",
        "paid_date >= '2021-01-01'",
        "year >= 2020 AND day_key >= $cutoff AND paid_date LIKE '15/%'",
    ],
)
def test_sql_runs_in_the_form_that_suits_it(snapshot, condition):
    assert count(snapshot, condition) == 2


def test_rows_that_were_cut_keep_their_stored_spelling(snapshot):
    changed = {"sales": snapshot.frames["sales"][[3, 0]]}
    assert count(snapshot, "deleted_at = 0 AND year = 2019", changed=changed) == 1


def test_sql_that_suits_no_form_is_told_what_failed_in_each(snapshot):
    with pytest.raises(reldl.Error, match=r"(?s)With year as stored.*With all times as dates.*amuont"):
        count(snapshot, "year(year) > 2020 AND amuont > 1")


def test_a_year_in_the_entitys_key_may_be_returned_as_stored():
    teams = pl.DataFrame(
        {"year": np.repeat(np.arange(2000, 2020), 2), "team": ["a", "b"] * 20, "wins": range(40)}
    )
    db = reldl.connect({"teams": teams}, schema={"teams": {"primary_key": ["year", "team"], "time": "year"}})
    task = reldl.Task("SELECT year, team, wins FROM teams WHERE year >= 2002", entity="teams", horizon="1d")
    assert task.labels(db)["year"].dt.year().min() == 2002
