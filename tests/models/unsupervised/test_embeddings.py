from datetime import datetime
from functools import cache

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.inspection.embeddings import cluster
from tests import shops
from tests.shops import CHURN, churn_model, database

AT = datetime(2023, 12, 1)


@cache
def trees():
    return reldl.fit(database(), CHURN, model=reldl.Trees(max_rounds=20))


@pytest.fixture(params=[churn_model, trees])
def model(request):
    return request.param()


def points(frame):
    return frame["embedding"].to_numpy()


def test_embeddings_are_for_the_rows_of_predict_and_ignore_their_batch(model):
    found = model.embed(database())
    assert found.drop("embedding").equals(model.predict(database()).drop("prediction"))
    assert found["embedding"].dtype == pl.Array(pl.Float32, 128)
    assert len(np.unique(points(found), axis=0)) > found.height / 2
    some = model.embed(database(), found["customer_id"][[7, 2]])
    np.testing.assert_allclose(points(some), points(found)[[7, 2]], atol=1e-5)
    assert model.embed(database(), []).schema == found.schema


def test_embeddings_see_no_later_rows(model):
    frames = shops.frames()
    earlier = reldl.connect(frames | {"orders": frames["orders"].filter(pl.col("placed_at") < AT)})
    found = model.embed(database(), at=AT)
    np.testing.assert_allclose(points(model.embed(earlier, at=AT)), points(found), atol=1e-5)
    assert not np.allclose(points(model.embed(database(), found["customer_id"])), points(found), atol=1e-2)


def test_similar_entities_are_the_nearest_others_and_score_alike(model):
    every, scores = model.embed(database()), model.predict(database())
    place = scores["prediction"].arg_max()
    found = model.similar(database(), every["customer_id"][place], k=5)
    distances = np.linalg.norm(points(every) - points(every)[place], axis=1)
    assert found.columns == ["customer_id", "cutoff", "distance"]
    np.testing.assert_allclose(found["distance"], np.sort(distances)[1:6], atol=1e-4)
    assert scores.join(found, on="customer_id")["prediction"].min() > scores["prediction"].median()
    keys = every["customer_id"][:3]
    assert set(model.similar(database(), keys[0], among=keys)["customer_id"]) == set(keys[1:])


def test_clusters_come_largest_first_whatever_the_order(model):
    found = model.clusters(database(), 4)
    sizes = np.bincount(found["cluster"])
    assert len(sizes) == 4 and (np.diff(sizes) <= 0).all()
    backwards = model.clusters(database(), 4, among=found["customer_id"].reverse())
    assert backwards["cluster"].reverse().equals(found["cluster"])
    assert model.clusters(database(), 4, among=[]).schema == found.schema


def test_clustering_finds_planted_groups_and_never_splits_equal_points():
    random, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [50, 30, 10])
    centres = random.normal(size=(3, 8))[groups]
    assert (cluster(centres + random.normal(0, 0.1, centres.shape), 3)[0] == groups).all()
    assert (cluster(centres, 200)[0] == groups).all()


def test_bad_requests_are_named():
    with pytest.raises(reldl.Error, match="`k` is 0"):
        trees().similar(database(), 900, k=0)
    with pytest.raises(reldl.Error, match="`count` is 'five'"):
        trees().clusters(database(), "five")
    with pytest.raises(reldl.Error, match="key -1"):
        trees().similar(database(), -1)
