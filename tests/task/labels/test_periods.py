"""Cutoffs follow the data's own periods, and labels stay within what the label's tables hold."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.task.labels.labelling import span_of
from reldl.task.task import task_on
from reldl.utils.times import to_datetime

PEOPLE = 6
OPEN = "stamp >= $cutoff AND stamp < $until"
CLOSED = "stamp > $cutoff AND stamp <= $until"
MONTHS = pl.date_range(date(2020, 1, 1), date(2021, 12, 1), "1mo", eager=True)
WEEKS = pl.date_range(date(2021, 1, 4), date(2021, 6, 28), "1w", eager=True)
YEARS = pl.date_range(date(2010, 1, 1), date(2020, 1, 1), "1y", eager=True)


def rows_at(stamps, people=PEOPLE):
    return pl.DataFrame({"stamp": stamps}).join(pl.DataFrame({"person": range(people)}), how="cross")


def connect(**tables):
    schema = {name: {"time": "stamp", "foreign_keys": {"person": "people"}} for name in tables}
    schema["people"] = {"primary_key": "id", "time": None}
    return reldl.connect({"people": pl.DataFrame({"id": range(PEOPLE)}), **tables}, schema=schema)


def counting(horizon, window=OPEN, rows="facts"):
    sql = f"SELECT id, count(person) FROM people LEFT JOIN {rows} ON id = person AND {window} GROUP BY 1"
    return reldl.Task(sql, entity="people", horizon=horizon)


def latest_cutoff(task, db):
    spec = task_on(db, task)
    return to_datetime(span_of(spec, spec.snapshot(db)).latest_cutoff)


@pytest.mark.parametrize(
    ("stamps", "horizon", "window", "last_label", "latest"),
    [
        (YEARS, "1y", OPEN, "2020-01-01", "2021-01-01"),
        (YEARS, "365d", "year(stamp) = year($cutoff)", "2020-01-01", "2021-01-01"),
        (MONTHS, "1mo", OPEN, "2021-12-01", "2022-01-01"),
        (MONTHS, "30d", OPEN, "2021-12-01", "2022-01-01"),
        (MONTHS, "1mo", "stamp = $cutoff", "2021-12-01", "2022-01-01"),
        (MONTHS.dt.month_end(), "1mo", OPEN, "2021-12-01", "2022-01-01"),
        (MONTHS.dt.offset_by("14d"), "1mo", OPEN, "2021-11-16", "2021-12-16"),
        (MONTHS.gather_every(3), "3mo", OPEN, "2021-10-01", "2022-01-01"),
        (WEEKS, "1w", OPEN, "2021-06-28", "2021-07-05"),
        (WEEKS, "1w", CLOSED, "2021-06-22", "2021-06-29"),
        (WEEKS.cast(pl.Datetime).dt.offset_by("3h"), "1w", OPEN, "2021-06-28", "2021-07-05"),
    ],
)
def test_each_window_holds_one_period_and_the_last_is_used(stamps, horizon, window, last_label, latest):
    db = connect(facts=rows_at(stamps))
    task = counting(horizon, window)
    found = task.labels(db)
    assert set(found["label"].cast(int)) == {1}
    assert found["cutoff"].max() == datetime.fromisoformat(last_label)
    assert latest_cutoff(task, db) == datetime.fromisoformat(latest)


@pytest.mark.parametrize("window", [OPEN, CLOSED])
@pytest.mark.parametrize(
    "tables",
    [
        {"facts": rows_at(MONTHS[:-3]), "other": rows_at(MONTHS)},
        {"facts": rows_at(MONTHS.filter(date(2021, 3, 1) != MONTHS))},
        {"facts": pl.concat([rows_at(MONTHS[:-1]), rows_at(MONTHS[-1:], people=2)])},
    ],
    ids=["another table reaches later", "a month is missing", "the last is half loaded"],
)
def test_no_label_comes_from_a_period_that_is_lacking(tables, window):
    assert set(counting("1mo", window).labels(connect(**tables))["label"].cast(int)) == {1}


def test_a_few_corrections_between_periods_move_no_cutoff():
    monthly = pl.concat([rows_at(MONTHS)] * 5)
    corrected = pl.concat([monthly, rows_at([date(2020, 5, 17), date(2021, 8, 9)], people=1)])
    found, expected = (counting("1mo").labels(connect(facts=rows)) for rows in (corrected, monthly))
    assert found["cutoff"].equals(expected["cutoff"])


def test_a_copy_from_the_middle_of_a_period_is_scored_where_it_ends():
    days = pl.date_range(date(2020, 1, 1), date(2021, 12, 9), eager=True)
    db = connect(facts=rows_at(MONTHS), visits=rows_at(days))
    assert latest_cutoff(counting("1mo"), db) == datetime(2021, 12, 10)


@pytest.mark.parametrize(("people", "expected"), [(PEOPLE, 10), (1, 9)])
@pytest.mark.parametrize("hour", [0, 2])
def test_the_last_day_is_seen_unless_it_is_half_loaded(people, expected, hour):
    days = pl.datetime_range(datetime(2021, 1, 1, hour), datetime(2021, 3, 9, hour), eager=True)
    db = connect(facts=pl.concat([rows_at(days[:-1]), rows_at(days[-1:], people)]))
    assert latest_cutoff(counting("7d"), db) == datetime(2021, 3, expected)


@pytest.mark.parametrize(("last_day", "last_label"), [(date(2021, 12, 31), 12), (date(2021, 10, 9), 9)])
def test_a_label_of_monthly_and_daily_rows_follows_the_months_while_both_last(last_day, last_label):
    db = connect(facts=rows_at(MONTHS), visits=rows_at(pl.date_range(date(2020, 1, 1), last_day, eager=True)))
    cutoffs = counting("1mo", rows="(FROM facts UNION ALL FROM visits)").labels(db)["cutoff"]
    assert set(cutoffs.dt.day()) == {1}
    assert cutoffs.max() == datetime(2021, last_label, 1)


def events(days, start=datetime(2020, 1, 1)):
    """Rows at the given numbers of days."""
    offsets = pl.Series((np.asarray(days) * 86_400).astype(int) * 10**6).cast(pl.Duration("us"))
    return pl.DataFrame({"stamp": offsets + start, "person": np.arange(len(offsets)) % PEOPLE})


BUSY = np.sort(np.random.default_rng(0).uniform(0, 300, 6000))


@pytest.mark.parametrize(
    "extra",
    [np.linspace(301, 390, 40), np.full(60, 480.0), [-4000, -3000, 900], [330.5]],
    ids=["a thin tail", "a late burst", "mistyped years", "one row"],
)
def test_rows_apart_from_the_stream_move_no_cutoff(extra):
    task = counting("20d")
    clean, cluttered = connect(facts=events(BUSY)), connect(facts=events([*BUSY, *extra]))
    assert task.labels(cluttered).equals(task.labels(clean))
    assert latest_cutoff(task, cluttered) == latest_cutoff(task, clean)


def test_a_quiet_season_that_came_before_is_no_thin_tail():
    quiet = np.concatenate([np.linspace(100, 150, 20), np.linspace(300, 350, 20)])
    db = connect(facts=events([*BUSY[(BUSY < 100) | (BUSY > 150)], *quiet]))
    assert latest_cutoff(counting("20d"), db) == datetime(2020, 1, 1) + timedelta(350)


def test_rows_after_today_count_only_if_most_are():
    now = datetime.now(UTC).replace(tzinfo=None)
    task = counting("20d")
    assert latest_cutoff(task, connect(facts=events(BUSY, now - timedelta(270)))) <= now
    assert latest_cutoff(task, connect(facts=events(BUSY, now))) > now + timedelta(290)


def test_labels_end_where_one_of_their_tables_stops_but_not_where_an_archive_does():
    task = counting("20d", rows="(FROM facts UNION ALL FROM other)")
    early = events(BUSY[BUSY < 200])
    stopped = task.labels(connect(facts=events(BUSY), other=early))
    assert stopped["cutoff"].max() == datetime(2020, 1, 1) + timedelta(179)
    archived = task.labels(connect(facts=events(BUSY[BUSY >= 200]), other=early))
    assert archived["cutoff"].equals(counting("20d").labels(connect(facts=events(BUSY)))["cutoff"])


def test_a_stop_is_noted():
    db = connect(facts=events(BUSY), other=events(BUSY[BUSY < 200]))
    spec = task_on(db, counting("20d", rows="(FROM facts UNION ALL FROM other)"))
    (note,) = spec.labeler.notes(spec.snapshot(db), spec)
    assert note.startswith("The labels end on 2020-07-18, where one of the tables")


@pytest.mark.parametrize(
    "other", [events(BUSY[BUSY < 100]), rows_at(WEEKS.dt.offset_by("-1y")), events(BUSY[:50] / 1000)]
)
def test_a_table_that_only_chooses_the_entities_moves_no_cutoff(other):
    db = connect(facts=events(BUSY), other=other)
    chosen = f"{OPEN} WHERE id IN (SELECT person FROM other WHERE stamp < $cutoff)"
    assert counting("20d", chosen).labels(db)["cutoff"].equals(counting("20d").labels(db)["cutoff"])


def test_labels_start_where_their_events_were_first_recorded():
    people = events(np.linspace(-400, 300, PEOPLE)).rename({"person": "id"})
    schema = {
        "people": {"primary_key": "id", "time": "stamp"},
        "facts": {"time": "stamp", "foreign_keys": {"person": "people"}},
    }
    db = reldl.connect({"people": people, "facts": events(BUSY)}, schema=schema)
    assert counting("20d", OPEN.replace("stamp", "facts.stamp")).labels(db)["label"].min() > 0
