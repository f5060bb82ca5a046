"""Events must not be left to show at every cutoff, or from their customer's sign-up on."""

from datetime import date, datetime

import pytest

import reldl
from tests.data.discovery.builders import connect, days, draw, links

MOMENTS = days(range(60, 120))
SERIALS = range(45352, 45412)

pytestmark = pytest.mark.filterwarnings("error")


def beside_customers(table, **columns):
    return {
        "customers": {"id": range(9), "joined": days(range(9))},
        table: {"customer_id": draw(range(9), 60), **columns},
    }


def spelt(pattern):
    return [moment.strftime(pattern) for moment in MOMENTS]


def test_a_spreadsheets_serial_dates_are_a_clock(tmp_path):
    (tmp_path / "orders.csv").write_text("id,placed_on,paid_to_date\n1,45352,45000\n2,45371,46000\n")
    db = reldl.connect(tmp_path)
    assert db.schema["orders"].time == "placed_on"
    assert db.snapshot().frames["orders"].row(0) == (1, datetime(2024, 3, 1), 45000)


@pytest.mark.parametrize("table", ["orders", "pings"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("order_date", [x + 0.5 for x in SERIALS]),
        ("zeit", [int(x.timestamp()) for x in MOMENTS]),
        ("tag", spelt("%Y%m%d")),
        ("rate_date", list(map(int, spelt("%Y%m%d")))),
        ("model_run_at", MOMENTS),
        ("year", [2024, 2025] * 30),
    ],
)
def test_an_oddly_named_or_stored_clock_is_found(table, name, values):
    assert connect(beside_customers(table, **{name: values})).schema[table].time == name


@pytest.mark.parametrize("table", ["orders", "pings"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("wann", SERIALS),
        ("time", SERIALS),
        ("day", range(60)),
        ("week_no", range(60)),
        ("x", spelt("%d%b%Y")),
        ("hit", spelt("%d/%b/%Y:%H:%M:%S +0000")),
        ("period", ["2024-Q1", "2024-Q2"] * 30),
        ("spielzeit", ["1999/00", "2000/01", "2001/02"] * 20),
        ("x", ["2019-2020", "2020-2021"] * 30),
        ("x", ["FY23", "FY24"] * 30),
    ],
)
def test_what_may_be_a_clock_hides_its_table_until_the_user_says(table, name, values):
    tables = beside_customers(table, **{name: values})
    with pytest.warns(UserWarning, match=rf"'{name}' of table '{table}' as a time.*'time': None"):
        schema = connect(tables).schema
    assert not schema.links
    (decision,) = schema.decisions
    restored = connect(tables, schema=decision.declaration).schema[table]
    assert restored.time is None
    assert [link.parent for link in restored.links] == ["customers"]


def test_a_day_that_is_named_after_its_table_hides_it_but_a_range_of_years_does_not():
    with pytest.warns(UserWarning, match="'ping_day' of table 'pings' as a time"):
        assert not connect(beside_customers("pings", ping_day=range(60))).schema.links
    assert connect(beside_customers("pings", x=["1990-1999", "2000-2009"] * 30)).schema.links


def test_the_parts_of_hidden_events_are_hidden_too_and_the_schema_can_be_saved():
    tables = beside_customers("orders", id=range(60), week=range(60))
    tables["products"] = {"id": range(5)}
    tables["lines"] = {"order_id": [*range(60)] * 2, "product_id": draw(range(5), 120)}
    with pytest.warns(UserWarning, match="hidden from other tables"):
        schema = connect(tables).schema
    assert links(schema) == {"lines.order_id -> orders.id"}
    assert connect(tables, schema=schema).schema == schema


def test_an_input_that_is_no_readable_time_refuses_nothing():
    born = ["Jan 30, 1986", "--", "Feb 2, 1990"] * 20
    seen = ["13/01/2024", "01/13/2024"] * 30
    types = connect(beside_customers("orders", at=MOMENTS, dob=born, seen_date=seen)).schema["orders"].types
    assert (str(types["dob"]), str(types["seen_date"])) == ("date(%B %d, %Y)", "unused")


def test_events_with_no_trace_of_a_time_are_named():
    with pytest.warns(UserWarning, match="'orders' is named for events"):
        connect(beside_customers("orders", amount=SERIALS)).snapshot()


def test_other_tables_may_do_without_a_time():
    columns = {"day": draw(range(7), 60), "opens_at": ["09:00"] * 60, "born": [date(1980, 1, 1)] * 60}
    columns["offer"] = ["March 2024 sale", "Q1 2024 launch"] * 30
    assert connect(beside_customers("availability", **columns)).schema["availability"].time is None
