from datetime import date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

import reldl
from tests.data.discovery.builders import connect, draw, sqlite_file

MARCH = [datetime(2024, 3, 1, 10, 30), datetime(2024, 3, 20, 8)]
DAYS = [datetime(2024, 3, 1), datetime(2024, 3, 20)]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", [1, None, 3, 7], "number"),
        ("x", [1.0, float("inf")], "number"),
        ("x", [True, None], "number"),
        ("x", [Decimal("1.50"), Decimal("2.25")], "number"),
        ("x", [timedelta(hours=1)], "number"),
        ("x", pl.Series([2**64 - 1, 3], dtype=pl.UInt64), "number"),
        ("x", ["$1,200.50", "$3.00", ""], "number"),
        ("x", ["1.5", "2", "N/A"], "number"),
        ("lap_time", [81_000, 92_000], "number"),
        ("year_built", [1990, 2001], "number"),
        ("statusId", [1, 2, 1], "category"),
        ("vendor_id", draw(range(100), 1000), "category"),
        ("trace_id", [*range(1000), 0], "unused"),
        ("x", ["007", "07", "7"], "category"),
        ("x", ["paid in full"] * 999 + ["held at the border"], "category"),
        ("x", pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])), "category"),
        ("version", ["1.2.10", "1.12.3", "2.0.1"], "category"),
        ("x", [f"a fine day, number {i}" for i in range(50)], "text"),
        ("x", [f"user{i}@example.com" for i in range(50)], "private"),
        ("x", [["a", "b"], []], "list"),
        ("x", ['["a", "b"]', "[]", None], "list"),
        ("x", [[0.5, 1.0], [2.0, 0.0]], "vector"),
        ("x", ["[0.5, 1]", "[2, 0]"], "vector"),
        ("x", [[0.5, 1.0], [2.0]], "unused"),
        ("x", ['{"a": 1}', "{}"], "unused"),
        ("x", [b"\xff\x00"], "unused"),
        ("x", [time(9, 30)], "unused"),
        ("x", [None, None], "unused"),
    ],
)
def test_value_types(name, values, kind):
    schema = connect({"items": {"size": [0.5] * len(values), name: values}}).schema
    assert schema["items"].types[name].kind == kind
    assert schema.evidence["items", name].endswith(".")


def test_text_is_decoded_only_where_a_type_needs_it():
    columns = {
        "code": ["007", "07", "7"],
        "cost": ["$1,200.50", "-$3.00", ""],
        "tags": ["[1, 2]", "[]", None],
    }
    frame = connect({"items": columns}).snapshot().frames["items"]
    assert frame.rows() == [("007", 1200.5, [1, 2]), ("07", -3.0, []), ("7", None, None)]


@pytest.mark.parametrize(
    ("stored", "spelling", "expected"),
    [
        (["2024-03-01 10:30:00", "2024-03-20T08:00"], "time", MARCH),
        (["2024-03-01T10:30:00.000Z", "2024-03-20 03:00:00-05:00"], "time", MARCH),
        (["2024-03-01 16:00:00+0530", "2024-03-20 08:00:00 UTC"], "time", MARCH),
        (["2024-03-01", "2024-03-20 00:00:00"], "date", DAYS),
        ([1709289000, 1710921600], "time(s)", MARCH),
        ([1709289000.0, 1710921600.0], "time(s)", MARCH),
        (["1709289000000", "1710921600000"], "time(ms)", MARCH),
        ([1709289000 * 10**9, 1710921600 * 10**9], "time(ns)", MARCH),
        ([2460370.5, 2460389.5], "date(julian)", DAYS),
        ([20240301, 20240320], "date(%Y%m%d)", DAYS),
        ([20240301103000, 20240320080000], "time(%Y%m%d%H%M%S)", MARCH),
        (["01/03/2024", "20/3/2024"], "date(%d/%m/%Y)", DAYS),
        (["3/1/2024 10:30 AM", "3/20/2024 8:00"], "time(%m/%d/%Y)", MARCH),
        (["01.03.2024", "20.03.2024"], "date(%d.%m.%Y)", DAYS),
        (["3/1/24", "3/20/24"], "date(%m/%d/%y)", DAYS),
        (["1 Mar 2024", "20 March 2024"], "date(%d %B %Y)", DAYS),
        (["Mar 1, 2024", "March 20, 2024"], "date(%B %d, %Y)", DAYS),
    ],
)
def test_times_as_sqlite_stores_them(tmp_path, stored, spelling, expected):
    rows = [(x,) for x in (*stored, None, "" if isinstance(stored[0], str) else 0)]
    db = reldl.connect(sqlite_file(tmp_path / "db", "CREATE TABLE sales (sold_at)", sales=rows))
    assert (db.schema["sales"].time, str(db.schema["sales"].types["sold_at"])) == ("sold_at", spelling)
    assert db.snapshot().frames["sales"]["sold_at"].to_list() == [*expected, None, None]


def test_a_year_is_a_clock_only_for_want_of_another_and_lasts_to_its_end():
    db = connect({"sales": {"year": [2022, 2023]}, "visits": {"year": [2023], "on": [date(2023, 5, 1)]}})
    assert db.schema["visits"].types["year"].kind == "number"
    assert pl.Series(db.snapshot().times("sales") + 1).cast(pl.Datetime).dt.year().to_list() == [2023, 2024]


def test_epoch_seconds_under_any_name_keep_events_from_being_static():
    stamps = [1709289000, 1710921600, 1711000000]
    schema = connect({"clicks": {"zeit": stamps}, "calls": {"phone": stamps, "bytes": stamps}}).schema
    assert (schema["clicks"].time, schema["calls"].time) == ("zeit", None)


def test_day_and_month_are_never_guessed():
    tables = {"sales": {"day": ["03/04/2024", "05/04/2024"]}}
    with pytest.raises(reldl.Error, match=r"'day' of table 'sales'.*%d/%m/%Y and %m/%d/%Y.*'types'"):
        connect(tables).snapshot()
    db = connect(tables, schema={"sales": {"types": {"day": "date(%d/%m/%Y)"}}})
    assert db.snapshot().frames["sales"]["day"][0] == datetime(2024, 4, 3)


@pytest.mark.parametrize("values", [[1, 2, 3], ["soon", "later"], ["13/01/2024", "01/13/2024"]])
def test_an_unreadable_clock_is_an_error_and_never_1970(values):
    with pytest.raises(reldl.Error, match=r"'sale_date' of table 'sales' as a time.*'types'"):
        connect({"sales": {"sale_date": values}}, schema={"sales": {"time": "sale_date"}}).snapshot()


def test_a_lone_tables_dates_must_fit_one_format_but_its_counts_are_inputs():
    with pytest.raises(reldl.Error, match=r"'sale_date' of table 'sales' as a time.*No one format"):
        connect({"sales": {"sale_date": ["13/01/2024", "01/13/2024"]}}).snapshot()
    with pytest.warns(UserWarning, match="'sale_date' of table 'sales' may be its clock"):
        assert "sale_date" in connect({"sales": {"sale_date": [1, 2, 3]}}).schema.inputs("sales")


def test_the_first_days_of_months_tell_the_day_from_the_month():
    months = [f"01/{month:02}/{year}" for year in (2022, 2023) for month in range(1, 13)]
    assert connect({"sales": {"day": months}}).schema["sales"].types["day"].format == "%d/%m/%Y"


@pytest.mark.parametrize(
    "values", [[None] * 2000 + [1.5], [*range(2000), 2.5], ["2024-01-01"] * 9 + [None] * 2000]
)
def test_row_order_changes_nothing(tmp_path, values):
    def read(name, cells):
        path = sqlite_file(tmp_path / name, "CREATE TABLE t (x)", t=[(x,) for x in cells])
        return reldl.connect(path).snapshot()

    forward, backward = read("a", values), read("b", values[::-1])
    assert forward.schema == backward.schema
    assert forward.frames["t"].equals(backward.frames["t"].reverse())
    assert forward.frames["t"]["x"].count() == sum(x is not None for x in values)


def test_a_date_key_is_read_alike_at_both_ends_of_its_link():
    tables = {"calendar": {"id": [20240301, 20240302]}, "sales": {"date_key": [20240302] * 2}}
    db = connect(tables, schema={"sales": {"foreign_keys": {"date_key": "calendar"}}})
    assert db.schema["sales"].time == "date_key"
    assert db.snapshot().parents(*db.schema.links).tolist() == [1, 1]
