from datetime import datetime

import polars as pl
import pytest

import reldl
from tests.task.labels.tiny import COUNT, WINDOW, database, day, labels, tables

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning", "ignore:There is no row of")

CAVEAT = "only entities with an outcome"
RECENT = """SELECT customer, count(*) FILTER (WHERE placed >= $cutoff) FROM orders
WHERE placed >= $cutoff - INTERVAL 3 DAY AND placed < $until GROUP BY 1 HAVING min(placed) < $cutoff"""


def fit(sql, db, **options):
    return reldl.fit(db, reldl.Task(sql, entity="customers", horizon="7d", **options), model="trees")


def scored(model, db, days):
    return [model.predict(db, at=day(n))["id"].to_list() for n in days]


def test_the_sql_says_whom_to_score_where_it_can(tmp_path):
    fit(RECENT, db := database()).save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    assert scored(model, db, (-1, 96, 99)) == [[], [3, 7], [7]]
    assert model.predict(db).select("id", "cutoff").rows() == [(7, day(99))]
    assert CAVEAT not in repr(model.evaluate())
    with pytest.warns(UserWarning, match="no row of 'customers' to score at 2023-12-31"):
        model.predict(db, at=day(-1))


def test_otherwise_everyone_is_scored_and_the_metrics_say_so():
    model = fit(COUNT, db := database())
    assert scored(model, db, (-1, 99)) == [[], [3, 5, 7]]
    assert CAVEAT in repr(model.evaluate())


def test_a_static_entity_exists_from_its_first_reference():
    db = database(customers={"time": None})
    assert scored(fit(COUNT, db), db, (0, 1)) == [[], [3, 7]]


def test_population_sql_settles_labels_and_scores():
    regulars = "SELECT customer FROM orders GROUP BY 1 HAVING count(*) > 12"
    model = fit(COUNT, db := database(), population=regulars)
    assert scored(model, db, (12, 13, 61)) == [[], [7], [3, 7]]
    assert model.task.labels(db).filter(id=3)["cutoff"].min() == day(64)
    assert CAVEAT not in repr(model.evaluate())


@pytest.mark.parametrize(
    ("open_end", "test"), [(None, "closed IS NULL"), (datetime(9999, 12, 31), "closed > $cutoff")]
)
def test_population_sql_sees_a_soft_delete_only_once_it_has_happened(open_end, test):
    frames = tables()
    frames["customers"] = frames["customers"].with_columns(closed=pl.Series([open_end, day(40.5), open_end]))
    db = database(frames, customers={"known_at": {"closed": "closed"}})
    found = labels(db=db, population=f"SELECT id FROM customers WHERE {test}")
    assert found.filter(id=3)["cutoff"].to_list() == [day(n) for n in (9, 19, 29, 39)]


@pytest.mark.parametrize(
    ("population", "message"),
    [
        ("SELECT id, city FROM customers", "must return just"),
        ("SELECT 4", "population SQL returns the key 4"),
    ],
)
def test_bad_population_sql_is_explained(population, message):
    with pytest.raises(reldl.Error, match=message):
        labels(f"SELECT customer, 1 FROM orders WHERE {WINDOW} GROUP BY 1", population=population)
