"""Names that differ only in case."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import reldl

LOWER, UPPER = [99.5 - x for x in range(100)], [-x - 0.5 for x in range(100)]
CASES = pl.DataFrame({"id": range(100), "Y": UPPER, "y": LOWER})


def labels(sql, source=CASES, entity="data", **options):
    return (
        reldl.Task(sql, entity=entity, **options).labels(reldl.connect(source))["label"].sort(descending=True)
    )


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ('SELECT id, "y" FROM data', LOWER),
        ("SELECT id, Y FROM data", UPPER),
        ("WITH everything AS (SELECT * FROM data) SELECT id, y FROM everything", LOWER),
        ("SELECT id, 99.5 - id FROM (SELECT * FROM data)", LOWER),
    ],
)
def test_the_spelling_says_which_column(sql, expected):
    assert labels(sql).to_list() == expected


def test_also_when_the_rows_are_wound_back():
    times = [datetime(2024, 1, 1) + timedelta(day) for day in range(100)]
    source = {
        "shops": pl.DataFrame({"id": [0]}),
        "sales": CASES.with_columns(shop_id=0, sold_at=pl.Series(times)),
    }
    sql = "SELECT shop_id, max(y) FROM sales WHERE sold_at >= $cutoff AND sold_at < $until GROUP BY 1"
    assert labels(sql, source, "shops", horizon="5d").min() > 0


def test_sql_that_uses_both_is_refused():
    with pytest.raises(reldl.Error, match="cannot tell the columns of 'data' 'Y' and 'y' apart"):
        labels('SELECT id, "y" - "Y" FROM data')


def test_the_spelling_says_which_table():
    source = {"Data": CASES.select("id", z="Y"), "data": CASES.select("id", z="y")}
    assert labels("SELECT id, z FROM Data", source).to_list() == UPPER
    assert labels("SELECT id, z FROM data", source).to_list() == LOWER
    with pytest.raises(reldl.Error, match="cannot tell the tables 'Data' and 'data' apart"):
        labels("SELECT id, z FROM DATA", source)
