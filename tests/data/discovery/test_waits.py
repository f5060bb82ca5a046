"""Rows that are known later than their time, or their parent's, says."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.data.schema import Schema
from reldl.utils.times import DAY, NEVER, to_instant
from tests.data.discovery.builders import connect, days, draw

STAYS = 300
BEGAN = np.arange(STAYS) * 0.5
ENDED = BEGAN + np.random.default_rng(0).uniform(1, 12, STAYS)
LINK = {"b": {"foreign_keys": {"c0": "a"}}}


def stays(today=np.inf, children=None, **columns):
    """Stays `a` with a start and an end, as they stood on a day, and two rows `b` for each of the `children`."""
    children = np.arange(STAYS) if children is None else np.flatnonzero(children)
    ends = days([end if end < today else None for end in ENDED])
    return {
        "a": {"id": range(STAYS), "c1": days(BEGAN), "c2": ends},
        "b": {"c0": np.repeat(children, 2), "c1": [1.5, 2.5] * len(children), **columns},
    }


def awaited(tables, **overrides):
    schema = connect(tables, schema={"b": LINK["b"] | overrides}).schema
    return list(schema["b"].known_after.values())


def test_with_no_open_parent_children_wait_for_its_end_until_the_user_says():
    db = connect(stays(), schema=LINK)
    assert db.snapshot().times("b")[::2].tolist() == list(map(to_instant, days(ENDED)))
    (decision,) = db.schema.decisions
    assert awaited(stays(), **decision.declaration["b"]) == []
    assert Schema.from_dict(db.schema.to_dict()) == db.schema


def test_open_parents_show_when_their_children_come():
    assert awaited(stays(150)) == []
    assert awaited(stays(150, children=ENDED < 150)) == ["c2"]


def test_the_child_of_an_open_parent_is_invisible():
    db = connect(stays(150), schema={"b": LINK["b"] | {"known_after": {"c0": "c2"}}})
    assert ((db.snapshot().times("b")[::2] == NEVER) == (ENDED >= 150)).all()


def test_a_child_does_not_show_with_a_parent_that_ended_on_its_first_day():
    day = [date(2024, 1, 1)]
    tables = {"a": {"id": [1], "began": day, "ended": day}, "b": {"a_id": [1]}}
    snapshot = connect(tables, schema={"b": {"known_after": {"a_id": "ended"}}}).snapshot()
    assert snapshot.times("b")[0] > snapshot.times("a")[0]


def test_lines_come_with_their_order_and_a_due_date_is_no_end():
    tables = stays()
    assert not connect(
        {"orders": tables["a"], "order_lines": {"order_id": tables["b"]["c0"]}}
    ).schema.decisions
    tables["a"]["c2"] = days(BEGAN + draw([7, 14, 30], STAYS))
    assert awaited(tables) == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"known_after": {"c0": "c3"}}, "time column 'c3'"),
        ({"known_after": {"c9": "c2"}}, "link 'c9'"),
        ({"known_after": {"c0": "c2"}, "time_from": None}, "has no time"),
    ],
)
def test_a_wrong_declaration_is_an_error(overrides, message):
    with pytest.raises(reldl.Error, match=message):
        awaited(stays(), **overrides)


def test_times_that_contradict_their_parent_wait_for_its_end_and_do_not_unseat_its_start():
    tables = stays(c2=days(draw(range(-200, 60), 2 * STAYS)))
    db = connect(tables, schema=LINK)
    assert (db.schema["a"].time, db.schema["b"].time) == ("c1", "c2")
    assert (db.snapshot().times("b")[::2] >= list(map(to_instant, days(ENDED)))).all()


def test_times_during_a_parent_are_trusted_and_so_are_bookings_for_a_set_day():
    assert awaited(stays(c2=days(np.repeat(BEGAN, 2) + 0.3))) == []
    booked = stays(c2=days(np.repeat(BEGAN, 2) - 20))
    assert awaited(booked) == ["c2"]
    booked["a"] = {"id": range(STAYS), "date": days(BEGAN)}
    assert awaited(booked) == []


def beside_users(**columns):
    count = len(next(iter(columns.values())))
    return {
        "users": {"id": range(20), "joined": days(range(-30, -10))},
        "logins": {"user_id": draw(range(20), 400), "at": days(np.linspace(0, 399, 400))},
        "x": {"user_id": np.arange(count) % 20, "amount": np.arange(count) * 0.5, **columns},
    }


@pytest.mark.parametrize(("every", "count"), [("1w", 50), ("2w", 25), ("1mo", 12), ("3mo", 4)])
def test_a_row_on_a_grid_is_known_at_the_end_of_its_period(every, count):
    edges = pl.date_range(date(2024, 1, 1), date(2026, 1, 1), every, eager=True)[: count + 1]
    tables = beside_users(c1=np.repeat(edges[:-1].to_numpy(), 20))
    db = connect(tables)
    assert (db.snapshot().times("x")[::20] + 1).tolist() == list(map(to_instant, edges[1:]))
    (decision,) = db.schema.decisions
    assert connect(tables, schema=decision.declaration).snapshot().times("x")[0] + 1 == to_instant(
        "2024-01-02"
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"c1": [date(2024, month, 1) - timedelta(1) for month in range(1, 13) for _ in range(20)]},
        {"c1": [datetime(2024, month, 1, 2, 24) for month in range(1, 13) for _ in range(20)]},
        {"billed_on": [date(2024, month, 1) for month in range(1, 13) for _ in range(20)]},
        {"c1": days(draw(range(300), 240), hour=0)},
    ],
    ids=["month ends", "a job's runs", "named as an instant", "any day"],
)
def test_other_times_start_no_period(columns):
    assert not connect(beside_users(**columns)).schema["x"].period


@pytest.mark.parametrize(("cycles", "clock"), [(12, "c2"), (14, "c1")], ids=["in arrears", "in advance"])
def test_a_bill_dates_from_its_periods_end_unless_some_are_there_before_it(cycles, clock):
    starts = np.repeat(np.arange(cycles) * 30, 20) + np.tile(np.arange(20), cycles)
    starts = np.minimum(starts, 399)
    assert connect(beside_users(c1=days(starts), c2=days(starts + 30))).schema["x"].time == clock


def test_a_running_total_dates_from_its_weeks_end_and_not_from_its_first_event():
    starts = np.repeat(np.arange(0, 350, 7), 20)
    table = connect(beside_users(week=days(starts, hour=0), created_at=days(starts + 1.3))).schema["x"]
    assert (table.time, str(table.period)) == ("week", "7d")


def test_a_sign_up_that_every_order_repeats_is_not_their_clock():
    tables = beside_users(created_at=days([*range(-30, -10)] * 5), c1=days(range(200, 300)))
    assert (connect(tables).schema["x"].time, connect(tables).schema["x"].known_at) == ("c1", {})


def archive(is_kept):
    joined = np.arange(400.0)
    return {
        "users": {"id": range(400), "joined": days(joined)},
        "x": {
            "user_id": np.flatnonzero(is_kept),
            "created_at": days(joined[is_kept] + 0.01),
            "c2": days(np.minimum(joined + draw(range(60, 120), 400), 399.5)[is_kept]),
        },
    }


def test_a_copy_of_the_parents_time_loses_to_a_later_one_if_young_parents_lack_rows():
    assert connect(archive(np.arange(400) < 280)).schema["x"].time == "c2"
    assert connect(archive(np.arange(400) % 2 == 0)).schema["x"].time == "created_at"


def zones():
    return {
        "visits": {"id": range(9), "at": [moment.replace(tzinfo=UTC) for moment in days(range(9))]},
        "orders": {"visit_id": range(9), "at": days(np.arange(9) + 0.1)},
    }


def test_naive_times_beside_zoned_ones_are_as_late_as_any_zone_could_make_them():
    db = connect(zones())
    assert db.snapshot().times("orders")[0] == to_instant(days([0.1])[0]) + DAY // 2
    assert db.snapshot().times("visits")[0] > to_instant(days([0])[0]) + DAY // 2
    (decision,) = db.schema.decisions
    for options in ({"timezone": "UTC"}, {"schema": decision.declaration}):
        assert not any(table.delay for table in connect(zones(), **options).schema)


def test_a_database_shifted_far_ahead_keeps_its_times_but_not_its_sentinels():
    moments = [datetime(2201, 3, 4, 5), datetime(2999, 12, 31), datetime(2262, 4, 11), datetime(9999, 12, 31)]
    times = connect({"visits": {"at": moments}}, schema={"visits": {"time": "at"}}).snapshot().times("visits")
    assert times.tolist() == [to_instant(moments[0]), NEVER, NEVER, NEVER]


def test_one_label_a_row_is_refused_where_the_only_time_is_late():
    tables = {
        "customers": {"id": range(9)},
        "rentals": {"id": range(200), "customer_id": draw(range(9), 200), "returned_at": days(range(200))},
    }
    task = reldl.Task("SELECT id, id % 2 = 0 FROM rentals", entity="rentals", horizon="1d")
    with pytest.raises(reldl.Error, match=r"'returned_at', which is set after.*no reading is safe"):
        task.labels(connect(tables))
    assert task.labels(connect(tables, schema={"rentals": {"time": "returned_at"}})).height
