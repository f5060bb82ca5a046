"""A window over dates starts at midnight in the database's zone, and the inputs stop just there."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.task.labels.wall_times import from_wall, to_wall
from reldl.task.task import task_on
from reldl.utils.times import DAY, to_datetime, to_instant
from tests.task.labels.test_periods import CLOSED, MONTHS, OPEN, WEEKS, YEARS, latest_cutoff, rows_at

WEST, EAST = "America/Los_Angeles", "Asia/Tokyo"
DAYS = pl.date_range(date(2021, 3, 1), date(2021, 4, 9), eager=True)
HOURS = pl.datetime_range(datetime(2021, 3, 1), datetime(2021, 4, 9, 23), "1h", eager=True)
PEOPLE = 30


def connect(timezone, **tables):
    schema = {name: {"time": "stamp", "foreign_keys": {"person": "people"}} for name in tables}
    schema["people"] = {"primary_key": "id", "time": "joined"}
    people = pl.DataFrame({"id": range(PEOPLE), "joined": datetime(2009, 6, 1, 9)})
    return reldl.connect({"people": people, **tables}, schema=schema, timezone=timezone)


def counting(horizon, window=OPEN, rows="facts"):
    sql = f"SELECT id, count(person) + id FROM people LEFT JOIN {rows} ON id = person AND {window}"
    return reldl.Task(f"{sql} WHERE joined < $cutoff GROUP BY 1", entity="people", horizon=horizon)


@pytest.mark.parametrize("zone", [WEST, EAST])
@pytest.mark.parametrize(
    ("stamps", "horizon", "window"),
    [(YEARS, "1y", OPEN), (MONTHS.dt.month_end(), "1mo", OPEN), (WEEKS, "1w", CLOSED), (DAYS, "2d", OPEN)],
    ids=["years", "months", "weeks", "days"],
)
def test_dates_give_the_same_labels_and_show_the_same_rows_in_any_zone(zone, stamps, horizon, window):
    task = counting(horizon, window)

    def outcome(timezone):
        db = connect(timezone, facts=rows_at(stamps))
        spec = task_on(db, task)
        labels = task.labels(db)
        cutoffs = [*labels["cutoff"].unique().sort(), latest_cutoff(task, db)]
        ends = spec.inputs_end(np.array(list(map(to_instant, cutoffs))))
        return labels.rows(), cutoffs, (spec.snapshot(db).times("facts") < ends[:, None]).sum(1).tolist()

    assert outcome(zone) == outcome("UTC")


@pytest.mark.parametrize(
    ("zone", "rows", "end"),
    [
        (WEST, "facts", "2021-03-10 08:00"),
        (EAST, "facts", "2021-03-09 15:00"),
        (WEST, "visits", "2021-03-10"),
        (EAST, "visits", "2021-03-10"),
        (WEST, "(FROM facts UNION ALL FROM visits)", "2021-03-10"),
        (EAST, "(FROM facts UNION ALL FROM visits)", "2021-03-09 15:00"),
    ],
)
def test_inputs_stop_where_the_first_outcome_can_happen(zone, rows, end):
    db = connect(zone, facts=rows_at(DAYS), visits=rows_at(HOURS))
    (found,) = task_on(db, counting("1d", rows=rows)).inputs_end(np.array([to_instant("2021-03-10")]))
    assert to_datetime(found) == datetime.fromisoformat(end)


@pytest.mark.parametrize("zone", [WEST, EAST, "America/Sao_Paulo", "America/Havana"])
def test_midnights_survive_changes_of_the_clocks(zone):
    midnights = to_instant("2018-01-01") + DAY * np.arange(365)
    assert [to_wall(instant, zone) for instant in from_wall(midnights, zone).tolist()] == midnights.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("zone", [WEST, EAST])
def test_a_model_of_monthly_rows_sees_the_latest_month_and_its_label(zone, tmp_path):
    walks = np.random.default_rng(0).normal(size=(len(MONTHS), PEOPLE)).cumsum(0)
    facts = rows_at(MONTHS.dt.month_end(), PEOPLE).sort("stamp", "person").with_columns(level=walks.ravel())
    task = reldl.Task(
        "SELECT person, max(level) FILTER (stamp >= $cutoff) FROM facts WHERE stamp < $until GROUP BY 1",
        entity="people",
        horizon="1mo",
    )
    db = connect(zone, facts=facts)
    reldl.fit(db, task, model="trees").save(tmp_path / "model")
    features = reldl.load(tmp_path / "model").features(db)
    assert features["cutoff"][0] == datetime(2022, 1, 1)
    assert features["people: past(label) 1 horizon ago"].to_list() == pytest.approx(walks[-1], abs=1e-5)
