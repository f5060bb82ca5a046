from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

import reldl
from tests.task.labels.tiny import COUNT, WINDOW, at, database, day, labels, tables


def cutoffs_by_split(found):
    return {split: found.filter(split=split)["cutoff"].unique().sort().to_list() for split in found["split"]}


def with_orders_at(*times):
    frames = tables()
    extra = pl.DataFrame(
        {"id": range(1000, 1000 + len(times)), "customer": 7, "placed": times, "amount": 1.0}
    )
    return frames | {"orders": pl.concat([frames["orders"], extra], how="vertical_relaxed")}


def test_automatic_cutoffs_are_midnights_a_horizon_apart():
    assert cutoffs_by_split(labels()) == {
        "train": [day(n) for n in (9, 19, 29, 39, 49)],
        "val": [day(59), day(69)],
        "test": [day(79), day(89)],
    }


def test_months_follow_the_calendar():
    found = labels(
        db=database(tables(200)),
        horizon="1mo",
        cutoffs={"train": ["2024-01-01", "2024-02-01"], "val": "2024-04-01"},
    )
    assert found.filter(id=7)["label"].to_list() == [31, 29, 30]
    automatic = labels(db=database(tables(200)), horizon="1mo")["cutoff"].unique().sort()
    assert automatic.to_list() == [datetime(2024, month, 18) for month in range(1, 7)]


def test_own_cutoffs_in_any_form():
    evening = datetime(2024, 1, 30, 19, tzinfo=timezone(timedelta(hours=-5)))
    given = {"train": pl.Series([day(10), day(0), day(10)]), "val": [date(2024, 1, 21)], "test": [evening]}
    assert cutoffs_by_split(labels(cutoffs=given)) == {
        "train": [day(0), day(10)],
        "val": [day(20)],
        "test": [day(30)],
    }


@pytest.mark.parametrize(
    ("cutoffs", "message"),
    [
        ([day(1)], "must be"),
        ({"train": [day(1)]}, "must be"),
        (at(1, 20) | {"tset": []}, "Did you mean 'test'"),
        ({"train": ["01/02/2024"], "val": []}, "Cannot read '01/02/2024' as the train cutoff"),
        (at(10, 19), "ends on 2024-01-21, after the first val cutoff"),
        (at(10, 30) | {"test": [day(35).replace(tzinfo=UTC)]}, "after the first test cutoff"),
    ],
)
def test_bad_cutoffs_are_explained(cutoffs, message):
    with pytest.raises(reldl.Error, match=message):
        labels(cutoffs=cutoffs)


def test_an_unfinished_window_gives_no_label():
    found = labels(cutoffs=at(10, 20) | {"test": [day(89), day(90)]})
    assert cutoffs_by_split(found)["test"] == [day(89)]


@pytest.mark.parametrize(
    "stray", [datetime(2042, 3, 1), day(465), datetime(1924, 1, 1), datetime(9999, 12, 31)]
)
def test_a_stray_date_moves_no_cutoff(stray):
    sql = f"SELECT c.id, count(o.id) FROM customers c LEFT JOIN orders o ON c.id = customer AND {WINDOW} GROUP BY 1"
    assert labels(sql, database(with_orders_at(stray))).equals(labels(sql))


def test_a_quiet_month_is_no_stray():
    assert labels(db=database(with_orders_at(day(125.5), day(130.5))))["cutoff"].max() == day(120)


def test_another_table_that_runs_on_does_not_lengthen_the_data():
    frames = tables() | {"holidays": pl.DataFrame({"on": [day(n) for n in range(0, 400, 7)]})}
    assert labels(db=database(frames, holidays={"time": "on"})).equals(labels())


def test_windows_end_where_a_late_feed_is_complete():
    assert labels(db=database(orders={"delay": "7d"}))["cutoff"].max() == day(82)


@pytest.mark.parametrize("orders", [{"known_at": {"placed": "loaded"}}, {"time": "loaded"}])
def test_labels_go_by_event_time_however_the_load_time_is_declared(orders):
    frames = tables()
    frames["orders"] = frames["orders"].with_columns(loaded=pl.col("placed") + timedelta(days=4))
    found = labels(db=database(frames, orders=orders))
    assert (found["cutoff"].max(), set(found["label"])) == (day(85), {2, 10})


@pytest.mark.parametrize(
    ("sql", "horizon"), [(COUNT, "40d"), (COUNT, "1y"), (f"{COUNT} HAVING false", "10d")]
)
def test_too_short_a_history(sql, horizon):
    with pytest.raises(reldl.Error, match=r"too short.*2024-01-01 to 2024-04-09.*Shorten the horizon"):
        labels(sql, horizon=horizon)


def test_bad_sql_is_reported_before_a_short_history():
    with pytest.raises(reldl.Error, match="nothing"):
        labels(COUNT.replace("count(*)", "sum(nothing)"), horizon="1y")


def test_cutoffs_need_a_clock():
    with pytest.raises(reldl.Error, match="No row has a time"):
        labels(db=database(customers={"time": None}, orders={"time": None}))


def test_a_gap_changes_no_label():
    assert labels(gap="3d").equals(labels())
