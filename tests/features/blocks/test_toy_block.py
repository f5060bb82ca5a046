"""A feature block that is added by this one file, and that serves as an example."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
from reldl.data.snapshot.cells import as_numbers
from reldl.features.aggregates.features import Feature, Measure
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.blocks.base import FEATURE_BLOCKS, FeatureBlock, register_block
from tests.features.blocks.checks import CHECKS, Case
from tests.random_databases import day


@dataclass(frozen=True)
class AboveAverage(FeatureBlock):
    """The share of an entity's events so far whose `size` is above the mean of the training period."""

    name = "above average"
    mean: float

    @classmethod
    def fit(cls, training):
        rows = training.point_in_time.past_rows("t1", training.until)
        return cls(float(np.nanmean(as_numbers(training.point_in_time.frames["t1"]["size"])[rows])))

    def candidates(self, training):
        link = next(link for link in training.point_in_time.schema["t1"].links if link.name == "link0")
        yield Feature(Path(Anchor("t0"), (link,)), Measure("size"), "share above average", block=self.name)

    def fill(self, out, features, request):
        snapshot = request.point_in_time
        is_above = as_numbers(snapshot.frames["t1"]["size"]) > self.mean
        for position, feature in features.items():
            owners = snapshot.parents(feature.path.down[0])
            for i, (row, end) in enumerate(zip(request.rows, request.ends, strict=True)):
                events = is_above[(owners == row) & (snapshot.times("t1") < end)]
                out[position, i] = events.mean() if len(events) else np.nan

    def to_dict(self):
        return {"mean": self.mean}

    @classmethod
    def from_dict(cls, stored, schema):
        return cls(stored["mean"])


@pytest.fixture(scope="module", autouse=True)
def registered():
    """Real code would use `@register_block`, but then every other test would get this block too."""
    register_block(AboveAverage)
    yield
    del FEATURE_BLOCKS[AboveAverage.name]


@pytest.fixture(scope="module")
def case(registered):
    return Case(lambda db, training: AboveAverage.fit(training), seed=0)


@pytest.mark.parametrize("check", CHECKS)
def test_it_passes_the_shared_checks(case, check):
    check(case)


def test_the_shared_checks_catch_a_block_that_reads_the_cutoff_itself():
    class Peeking(AboveAverage):
        def fill(self, out, features, request):
            request.ends[:] += 1
            super().fill(out, features, request)

    leaky = Case(lambda db, training: Peeking.fit(training), seed=0)
    check = next(check for check in CHECKS if "very_cutoff" in check.__name__)
    with pytest.raises(AssertionError):
        check(leaky)


def database():
    """Every entity's sizes have the mean 0. What persists is how often they are positive."""
    random = np.random.default_rng(0)
    owners = np.repeat(np.arange(100), 100)
    share = random.uniform(0.1, 0.9, 100)[owners]
    is_high = random.random(len(owners)) < share
    sizes = np.where(is_high, 1 / share, -1 / (1 - share)) * random.lognormal(0, 0.5, len(owners))
    events = pl.DataFrame({"link0": owners, "at": [day(n) for n in range(100)] * 100, "size": sizes})
    frames = {"t0": pl.DataFrame({"id": range(100)}), "t1": events}
    return reldl.connect(frames, schema={"t1": {"foreign_keys": {"link0": "t0"}}})


@pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")
def test_its_feature_is_chosen_shown_saved_loaded_and_scored(tmp_path, monkeypatch):
    db = database()
    sql = 'SELECT link0, avg((size > 0)::INT) FROM t1 WHERE "at" >= $cutoff AND "at" < $until GROUP BY link0'
    model = reldl.fit(db, reldl.Task(sql, entity="t0", horizon="10d"), model="trees")

    features = model.features(db)
    assert "t0 > t1 by link0: share above average(size) ever" in features.columns[:5]
    assert ("t1", "(above average)") in model.importance("column").select("table", "column").rows()
    assert "(above average)" in model.explain(db, 0).columns["column"]

    model.save(tmp_path / "toy.model")
    loaded = reldl.load(tmp_path / "toy.model")
    assert_frame_equal(loaded.features(database()), features)
    assert_frame_equal(loaded.predict(database()), model.predict(db))

    monkeypatch.delitem(FEATURE_BLOCKS, AboveAverage.name)
    with pytest.raises(reldl.Error, match="block 'above average', which is not registered"):
        reldl.load(tmp_path / "toy.model")
