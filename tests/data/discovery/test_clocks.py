from datetime import datetime

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.task.labels.clocks import known_times
from reldl.utils.times import to_instant
from tests.data.discovery.builders import connect, days, draw, shop


def clocks(tables, **options):
    schema = connect(tables, **options).schema
    return {table.name: table.time or [link.parent for link in table.time_from] for table in schema}


def shop_with(table, without=(), **columns):
    tables = shop()
    tables[table] = {k: v for k, v in tables.get(table, {}).items() if k not in without} | columns
    return tables


def test_lines_take_their_orders_time():
    assert clocks(shop()) == {
        "customers": "joined",
        "lines": ["orders"],
        "orders": "placed_at",
        "products": [],
    }
    snapshot = connect(shop()).snapshot()
    assert snapshot.times("lines")[205] == to_instant(days([45])[0])


@pytest.mark.parametrize("name", ["birth_date", "dob", "geboren"])
def test_a_birth_date_is_never_the_clock(name):
    born = {name: days(draw(range(-25_000, -7000), 40))}
    assert clocks(shop_with("customers", **born))["customers"] == "joined"
    schema = connect(shop_with("customers", ["joined"], **born)).schema
    assert not schema["customers"].is_timed
    assert "birth" in schema.evidence["customers", name]


@pytest.mark.parametrize("name", ["last_login", "updated_at", "zuletzt"])
def test_an_entity_with_only_an_overwritten_time_is_static(name):
    assert clocks(shop_with("customers", ["joined"], **{name: days(range(200, 240))}))["customers"] == []


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("shipped_at", days(range(43, 243))),
        ("versandt", days(range(43, 243))),
        ("bezahlt", days([None, 0] * 100)),
    ],
)
def test_a_later_time_loses_to_the_rows_own(name, values):
    tables = shop_with("orders", ["placed_at"], **{name: values}, bestellt=days(range(40, 240)))
    assert clocks(tables)["orders"] == "bestellt"


def test_events_with_only_a_late_time_are_not_static():
    tables = shop_with("orders", ["placed_at"], updated_at=days(range(50, 250)))
    assert clocks(tables) == {
        "customers": "joined",
        "lines": ["orders"],
        "orders": "updated_at",
        "products": [],
    }


def test_a_late_time_is_a_tables_own_when_the_table_is_named_for_it():
    columns = {"order_id": range(9), "shipped_at": days(range(50, 59)), "delivered_at": days(range(55, 64))}
    assert clocks(shop_with("shipments", **columns))["shipments"] == "shipped_at"
    assert clocks(shop_with("order_items", **columns))["order_items"] == ["orders"]


def test_a_creation_time_left_by_an_import_is_not_the_clock():
    assert clocks(shop_with("orders", created_at=days([400] * 200)))["orders"] == "placed_at"
    assert clocks(shop_with("orders", created_at=days(range(41, 241))))["orders"] == "created_at"


def test_a_stamp_left_by_a_load_hides_no_reference_table():
    assert (
        clocks(shop_with("tags", product_id=draw(range(10), 30), last_update=days([400] * 30)))["tags"] == []
    )


def test_of_two_likely_clocks_the_one_that_cannot_leak_is_taken():
    early = np.array(draw(range(100), 50))
    schema = connect({"sales": {"a": days(early), "b": days(early + 300)}}).schema
    assert (schema["sales"].time, schema["sales"].known_at) == ("a", {"a": "b"})
    (decision,) = schema.decisions
    other = connect({"sales": {"a": days(early), "b": days(early + 300)}}, schema=decision.declaration).schema
    assert (other["sales"].time, other["sales"].known_at) == ("a", {})


def test_two_unordered_clocks_are_settled_by_the_key_or_both_awaited():
    columns = {"a": days(draw(range(50), 50)), "b": days(range(50))}
    assert clocks({"sales": {"id": range(50), **columns}}) == {"sales": "b"}
    latest = np.maximum(*(list(map(to_instant, times)) for times in columns.values()))
    assert known_times(connect({"sales": columns}).snapshot(), "sales").tolist() == latest.tolist()


def test_inheritance_runs_down_chains_and_survives_being_referred_to():
    tables = shop_with("lines", id=range(400))
    tables["options"] = {"line_id": draw(range(400), 50)}
    tables["returns"] = {"line_id": range(50), "returned_at": days(range(60, 110))}
    found = clocks(tables)
    assert (found["lines"], found["options"], found["returns"]) == (["orders"], ["lines"], "returned_at")


@pytest.mark.parametrize("day", [0, 500])
def test_one_odd_return_does_not_make_lines_static_whatever_they_are_called(day):
    tables = shop()
    tables["tracks"] = tables.pop("lines") | {"id": range(400)}
    tables["returns"] = {"track_id": [7], "returned_at": days([day])}
    assert clocks(tables)["tracks"] == ["orders"]


def test_a_parent_is_dropped_only_if_it_is_nearly_always_older():
    assert clocks(shop_with("products", added=days([0] * 10)))["lines"] == ["orders"]
    assert clocks(shop_with("products", added=days(range(100, 110))))["lines"] == ["orders", "products"]


@pytest.mark.parametrize("hired", [[-900, -800], [100, 200]], ids=["irrelevant", "contradicted"])
def test_customers_do_not_take_their_representatives_hire_date(hired):
    tables = shop_with("customers", ["joined"], employee_id=[1, 2] * 20)
    tables["employees"] = {"id": [1, 2], "hire_date": days(hired)}
    assert clocks(tables)["customers"] == []


def test_a_mostly_empty_link_hides_no_table():
    assert clocks(shop_with("vouchers", order_id=[1, *[None] * 9]))["vouchers"] == []


def test_a_cycle_of_links_gives_no_cycle_of_times():
    tables = shop()
    tables["boxes"] = {"id": range(9), "label_id": range(9), "order_id": range(9)}
    tables["labels"] = {"id": range(9), "box_id": range(9)}
    found = clocks(tables)
    assert (found["boxes"], found["labels"]) == (["orders"], ["boxes"])


def test_none_means_that_a_table_has_no_time():
    assert clocks(shop(), schema={"lines": {"time_from": None}})["lines"] == []
    assert clocks(shop(), schema={"orders": {"time": None}})["orders"] == ["customers"]


def test_a_time_cannot_come_from_a_static_table():
    with pytest.raises(reldl.Error, match="'products', which has none"):
        clocks(shop(), schema={"lines": {"time_from": "product_id"}})


@pytest.mark.parametrize("count", [4, 40])
def test_a_database_filled_today_keeps_its_history(count):
    filled = {"id": range(count), "created_at": days([900] * count)}
    tables = {
        "customers": filled,
        "products": filled,
        "orders": filled | {"customer_id": range(count), "order_date": days(range(count))},
        "order_items": filled | {"order_id": range(count), "product_id": range(count)},
    }
    assert clocks(tables) == {
        "customers": [],
        "products": [],
        "orders": "order_date",
        "order_items": ["orders"],
    }


def test_one_row_of_statistics_a_customer_is_no_event():
    """Dated by its last order, the row would show exactly for those who never come back."""
    tables = shop_with("customer_stats", customer_id=range(40), last_order_at=days(range(200, 240)))
    assert clocks(tables)["customer_stats"] == ["customers"]


@pytest.mark.parametrize("name", ["viewed_products", "fct_margin"])
def test_events_are_told_from_the_entities_in_their_name(name):
    tables = shop_with(name, product_id=draw(range(10), 50), updated_at=days(range(50)))
    assert clocks(tables)[name] == "updated_at"


def test_rows_that_have_all_ended_are_events():
    tables = {"games": {"id": range(9), "finished_at": days(range(9))}, "goals": {"game_id": [1, 1, 2]}}
    assert clocks(tables) == {"games": "finished_at", "goals": ["games"]}


def test_facts_date_from_the_calendar_day_of_their_order_and_the_end_of_their_week():
    tables = {
        "dim_date": {"date_key": range(1, 61), "full_date": days(range(60), hour=0)},
        "weeks": {"id": range(8), "start_date": days(range(0, 56, 7)), "end_date": days(range(6, 62, 7))},
        "fact_sales": {"order_date_key": range(1, 51), "ship_date_key": [*range(4, 44), *[None] * 10]},
    }
    schema = connect(tables).schema
    assert [link.name for link in schema["fact_sales"].time_from] == ["order_date_key"]
    assert schema["weeks"].time == "end_date"


def test_a_months_figures_appear_when_it_is_over():
    db = connect({"revenue": {"month": days([0, 31], hour=0), "mrr": [1.5, 2.5]}})
    assert (db.snapshot().times("revenue") + 1).tolist() == [
        to_instant("2024-02-01"),
        to_instant("2024-03-01"),
    ]


def test_a_time_that_is_reset_on_some_entities_is_not_their_clock():
    joined = np.arange(100.0)
    orders = {
        "customer_id": np.repeat(range(100), 3),
        "placed_at": days(np.add.outer(joined, [1, 5, 9]).ravel()),
    }
    reset = np.where(joined % 5 == 0, joined + 30, joined)
    assert (
        clocks({"customers": {"id": range(100), "c1": days(joined)}, "orders": orders})["customers"] == "c1"
    )
    assert clocks({"customers": {"id": range(100), "c1": days(reset)}, "orders": orders})["customers"] == []


@pytest.mark.filterwarnings("error")
def test_an_empty_table_of_events_takes_its_only_time():
    events = pl.DataFrame(schema={"id": pl.Int64, "ended_at": pl.Datetime})
    assert reldl.connect({"events": events}).schema["events"].time == "ended_at"


@pytest.mark.parametrize("name", ["data_nascita", "Geburtsdatum", "fechaNacimiento", "дата_рождения"])
def test_a_date_of_birth_is_no_lone_tables_clock_in_other_languages(name):
    assert clocks({"data": {name: days(range(-25_000, -7_000, 300))}}) == {"data": []}


def test_a_late_time_that_most_rows_lack_is_no_clock():
    died = [datetime(2024, 1, 1 + i % 28) if i % 20 == 0 else None for i in range(200)]
    visits = {"cast_id": list(range(200)), "visited_at": [datetime(2023, 1, 1 + i % 28) for i in range(200)]}
    tables = {
        "cast_details": pl.DataFrame({"cast_id": range(200), "date_of_death": died}),
        "visits": pl.DataFrame(visits),
    }
    schema = reldl.connect(tables, schema={"visits": {"foreign_keys": {"cast_id": "cast_details"}}}).schema
    assert schema["cast_details"].time is None
