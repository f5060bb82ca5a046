"""With one label a row, labels that later rows may still change are not used, whatever the horizon."""

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.task.task import task_on
from tests.data.discovery.builders import connect, days

END = 400
PLACED = np.arange(0, END, 0.1)
RANDOM = np.random.default_rng(0)
FILED = PLACED + RANDOM.uniform(0, 40, len(PLACED))
CLAIMED = np.flatnonzero((RANDOM.random(len(PLACED)) < 0.3) & (FILED < END))
JOINED = "FROM orders LEFT JOIN claims ON orders.id = order_id GROUP BY 1"


@pytest.fixture(scope="module")
def db():
    return connect(
        {
            "orders": {"id": range(len(PLACED)), "placed_at": days(PLACED)},
            "claims": {"order_id": CLAIMED, "filed_at": days(FILED[CLAIMED])},
        }
    )


def youngest(db, label, horizon):
    """The age in days of the youngest labelled order, and the notes."""
    task = reldl.Task(f"SELECT orders.id, {label} {JOINED}", entity="orders", horizon=horizon)
    spec = task_on(db, task)
    age = days([END])[0] - task.labels(db).select(pl.max("cutoff")).item()
    return age.days, " ".join(spec.labeler.notes(spec.snapshot(db), spec))


@pytest.mark.parametrize("horizon", [None, "7d"])
def test_labels_stop_where_they_may_still_change(db, horizon):
    age, notes = youngest(db, "count(filed_at) > 0", horizon)
    assert 28 <= age <= 40 and "horizon=" in notes


def test_a_horizon_that_covers_the_sql_loses_no_label(db):
    label = "coalesce(bool_or(filed_at < placed_at + INTERVAL 7 DAY), false)"
    assert youngest(db, label, "7d") == (7, "")


def test_a_label_that_changes_at_any_age_loses_none(db):
    assert youngest(db, "hash(orders.id, (SELECT count(*) FROM claims)) % 2 = 0", "7d") == (7, "")
