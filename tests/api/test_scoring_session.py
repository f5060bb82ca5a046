import pickle
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
from tests import shops

NEW_YEAR = datetime(2024, 1, 1)


@pytest.fixture(scope="module")
def model():
    return reldl.fit(shops.database(300), shops.CHURN, model="trees")


def test_the_scores_feeds_and_drift_are_the_models(model):
    db = shops.database(300)
    result = reldl.ScoringSession(model, db).score(NEW_YEAR)
    assert_frame_equal(result.scores, model.predict(db, at=NEW_YEAR))
    assert_frame_equal(result.feeds, model.feeds(db, at=NEW_YEAR))
    assert_frame_equal(result.drift, model.drift(db, result.scores))
    assert (result.cutoff, result.count) == (NEW_YEAR, result.scores.height)


def test_a_stalled_feed_stops_the_job_until_its_rows_arrive(model, tmp_path):
    frames = shops.frames(300)
    for name, frame in frames.items():
        late = frame.filter(pl.col("placed_at") < datetime(2023, 12, 15)) if name == "orders" else frame
        late.write_parquet(tmp_path / f"{name}.parquet")
    session = reldl.ScoringSession(model, reldl.connect(tmp_path))
    with pytest.raises(reldl.StalledFeedError, match=r"'orders' has had no row.*allow_stalled=") as stalled:
        session.score(NEW_YEAR, sink=lambda _: pytest.fail("It wrote."))
    assert "orders" in pickle.loads(pickle.dumps(stalled.value)).tables

    frames["orders"].write_parquet(tmp_path / "orders.parquet")
    session.refresh()
    assert_frame_equal(session.score(NEW_YEAR).scores, model.predict(shops.database(300), at=NEW_YEAR))


def test_a_sink_must_take_every_frame(model):
    with pytest.raises(reldl.Error, match="before it had taken all"):
        reldl.ScoringSession(model, shops.database(300)).score(NEW_YEAR, sink=next)


def test_bad_arguments(model):
    db = shops.database(300)
    with pytest.raises(reldl.Error, match="Expected a model"):
        reldl.ScoringSession("churn.reldl", db)
    with pytest.raises(reldl.Error, match="Expected a database"):
        reldl.ScoringSession(model, "shop.db")
    with pytest.raises(reldl.Error, match="Did you mean 'orders'"):
        reldl.ScoringSession(model, db, allow_stalled="order")
