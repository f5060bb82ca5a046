import time
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

import reldl
from reldl.data.snapshot.columns import instants
from reldl.utils.times import DAY, NEVER, to_instant
from tests.data.discovery.builders import connect


def times(values, zone=None, **overrides):
    return (
        connect({"sales": {"at": values}}, timezone=zone, schema={"sales": overrides})
        .snapshot()
        .times("sales")
        .tolist()
    )


@pytest.fixture(params=["UTC", "Asia/Tokyo"])
def host_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("host_zone")
@pytest.mark.parametrize(
    ("value", "zone"),
    [
        ("2024-03-01T23:30:00-05:00", None),
        ("2024-03-01T23:30:00-05:00", "Europe/Paris"),
        (datetime(2024, 3, 1, 23, 30, tzinfo=timezone(timedelta(hours=-5))), "Asia/Tokyo"),
        (datetime(2024, 3, 1, 23, 30), "America/New_York"),
        ("2024-03-01 23:30", "America/New_York"),
        (1709353800, "America/New_York"),
    ],
)
def test_a_late_evening_in_new_york_is_the_next_day_in_utc(value, zone):
    assert times([value], zone) == [to_instant("2024-03-02 04:30")]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_units_make_no_difference(unit):
    moment = datetime(2024, 3, 1, 1, 2, 3)
    assert times(pl.Series([moment]).dt.cast_time_unit(unit)) == [to_instant(moment)]


@pytest.mark.parametrize(
    "value",
    [
        date(2024, 3, 1),
        datetime(2024, 3, 1),
        "2024-03-01",
        datetime(2024, 3, 1, tzinfo=UTC),
        "2024-03-01 05:00Z",
    ],
)
def test_a_date_takes_its_days_last_instant_and_sql_sees_it_unshifted(value):
    snapshot = connect({"sales": {"at": [value]}}, timezone="America/New_York").snapshot()
    assert snapshot.times("sales").tolist() == [to_instant("2024-03-02 05:00") - 1]
    assert snapshot.frames["sales"]["at"].cast(pl.Datetime)[0] == datetime(2024, 3, 1)


def test_the_hours_that_daylight_saving_skips_and_repeats_take_the_later_instant():
    values = [datetime(2024, 3, 10, 2, 30), datetime(2024, 11, 3, 1, 30)]
    assert times(values, "America/New_York") == [
        to_instant("2024-03-10 07:30"),
        to_instant("2024-11-03 06:30"),
    ]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
@pytest.mark.parametrize("real", ["2024-03-01", "2024-03-01 10:00"])
def test_sentinels_are_missing_to_a_model_but_still_compare_in_sql(real, zone):
    values = [
        real,
        "9999-12-31",
        "9999-12-31 23:59:59",
        "infinity",
        "-infinity",
        "0001-01-01",
        "0000-00-00",
        None,
    ]
    snapshot = connect({"plans": {"valid_to": values}}, timezone=zone).snapshot()
    column = snapshot.frames["plans"]["valid_to"]
    read = instants(column, snapshot.schema["plans"].types["valid_to"], zone)
    assert (read == NEVER).tolist() == [False] + [True] * 7
    assert (column > datetime(2030, 1, 1)).to_list() == [False, True, True, True, False, False, None, None]


def test_a_delay_moves_every_row_but_the_undated():
    moment = datetime(2024, 3, 1, 10)
    assert times([moment, None], time="at", delay="2d") == [to_instant(moment) + 2 * DAY, NEVER]


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ("10h30 2024/01/03", "time(%Hh%M %Y/%d/%m)"),
        ("2024-03-01T11:30:00.000000+0100", "time(%Y-%m-%dT%H:%M:%S.%f%z)"),
        (45352.4375, "time(excel)"),
        ("20240301T103000", "time(%Y%m%dT%H%M%S)"),
        ("20240301T103000Z", "time(%Y%m%dT%H%M%SZ)"),
        ("01/Mar/2024:11:30:00 +0100", "time(%d/%b/%Y:%H:%M:%S %z)"),
        ("Fri Mar 01 11:30:00 +0100 2024", "time(%a %b %d %H:%M:%S %z %Y)"),
    ],
)
def test_declared_formats(value, spelling):
    assert times([value], types={"at": spelling}) == [to_instant("2024-03-01 10:30")]


def test_a_rare_impossible_date_is_missing_but_a_wrong_format_is_an_error():
    assert times(["2023-02-30", *["2023-02-28"] * 200])[0] == NEVER
    with pytest.raises(reldl.Error, match=r"'at' of table 'sales' as date\(%m/%d/%Y\).*'20/03/2024'"):
        times(["20/03/2024"], types={"at": "date(%m/%d/%Y)"})
