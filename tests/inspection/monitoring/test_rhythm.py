import numpy as np
import polars as pl
import pytest

from reldl.inspection.monitoring.rhythm import HOUR, ordinary_silence
from reldl.utils.times import DAY, to_instant

DAYS = pl.date_range(pl.date(2020, 1, 1), pl.date(2023, 12, 31), eager=True)


def office_hours(days):
    return (days.dt.epoch("us").to_numpy()[:, None] + np.array([9, 13, 17]) * HOUR).ravel()


FEEDS = {
    "daily": office_hours(DAYS),
    "weekdays": office_hours(DAYS.filter(DAYS.dt.weekday() <= 5)),
    "weekly": office_hours(DAYS.filter(DAYS.dt.weekday() == 1)),
    "monthly": office_hours(DAYS.filter(DAYS.dt.day() == 1)),
    "summers": office_hours(DAYS.filter(DAYS.dt.month().is_between(5, 9))),
    "closed at Christmas": office_hours(DAYS.filter(DAYS.dt.ordinal_day().is_between(4, 355))),
    "rare": office_hours(DAYS.sample(25, seed=0).sort()),
}


@pytest.mark.parametrize("name", FEEDS)
def test_no_pause_of_a_healthy_feed_alarms_after_its_first_year(name):
    times = FEEDS[name]
    for i in np.flatnonzero((np.diff(times) > 12 * HOUR) & (times[:-1] > times[0] + 366 * DAY)):
        assert times[i + 1] - times[i] <= (ordinary_silence(times[: i + 1]) or np.inf)


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("daily", 2),
        ("weekdays", 7),
        ("weekly", 14),
        ("monthly", 50),
        ("summers", 7),
        ("closed at Christmas", 7),
    ],
)
def test_a_stall_in_july_is_noticed(name, days):
    times = FEEDS[name]
    assert ordinary_silence(times[times < to_instant("2023-07-15")]) < days * DAY


def test_one_outage_does_not_excuse_the_next():
    assert ordinary_silence(np.delete(FEEDS["daily"], range(-90, -60))) < 2 * DAY


def test_a_few_rows_have_no_rhythm():
    assert ordinary_silence(FEEDS["daily"][:9]) is None
