"""What a ranking must not depend on, over random schemas."""

import numpy as np
import polars as pl
import pytest

import reldl
from tests.invariance import CUTOFF, Case
from tests.random_databases import day, random_cells, random_database, row_times

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning", "ignore::reldl.StalledFeedWarning")

SQL = """
SELECT link0, list(link9) FROM t1
WHERE t1.at >= $cutoff AND t1.at < $until AND link0 IN (SELECT id FROM t0) GROUP BY link0
"""
MEMBERS = (
    reldl.GNN(channels=8, neighbors=(2, 2), max_steps=15, learning_rate=0.02),
    reldl.Trees(max_rounds=10, learning_rate=0.3),
)


class RankingCase(Case):
    def __init__(self, seed):
        self.frames, self.schema = random_database(seed)
        self.random, self.cells = np.random.default_rng(seed), [random_cells]
        self.target = [x for x in self.frames if x != "t1"][-1]
        items = self.random.choice(self.frames[self.target]["id"][:25], self.frames["t1"].height)
        self.frames["t1"] = self.frames["t1"].with_columns(link9=items)
        self.schema["t1"]["foreign_keys"]["link9"] = self.target
        self.schema["t1"]["keep"].append("link9")
        task = reldl.Task(SQL, entity="t0", horizon="4d", target=self.target, k=4, repeats=seed % 3 > 0)
        self.model = reldl.fit(reldl.connect(self.frames, schema=self.schema), task, model=MEMBERS)
        self.keys = self.frames["t0"]["id"]
        self.scores = self.score(self.frames)
        times = row_times(self.frames, self.schema)
        self.future = {
            x: pl.Series([times[x][key] >= CUTOFF for key in y["id"]]) for x, y in self.frames.items()
        }

    def score(self, frames, keys=None):
        return self.model.predict(reldl.connect(frames), self.keys if keys is None else keys, at=CUTOFF)

    def assert_same(self, found, renumbered=lambda keys: keys):
        ours, theirs = (x.explode("prediction", "scores") for x in (self.scores, found))
        np.testing.assert_allclose(theirs["scores"], ours["scores"], atol=1e-5, rtol=0)
        assert theirs["prediction"].to_list() == renumbered(ours["prediction"]).to_list()


@pytest.fixture(scope="module", params=range(5))
def case(request):
    return RankingCase(request.param)


def test_the_past_changes_lists(case):
    found = case.score(case.scrambled({name: ~future for name, future in case.future.items()}))
    assert not found["prediction"].equals(case.scores["prediction"])


def test_changing_the_future_changes_no_list(case):
    case.assert_same(case.score(case.scrambled(case.future)))


def test_removing_the_future_changes_no_list(case):
    case.assert_same(
        case.score({x: y if x == "t0" else y.filter(~case.future[x]) for x, y in case.frames.items()})
    )


def test_keys_and_storage_order_change_no_list(case):
    def renumbered(keys):
        return keys * 7919 % 10007

    frames = {
        name: frame.with_columns(renumbered(pl.col("id", "^link.$"))).sample(fraction=1, shuffle=True, seed=1)
        for name, frame in case.frames.items()
    }
    case.assert_same(case.score(frames, renumbered(case.keys)), renumbered)


def test_the_batch_changes_no_list(case):
    db = reldl.connect(case.frames)
    case.assert_same(pl.concat(case.model.predict(db, [key], at=CUTOFF) for key in case.keys))
    cutoffs = pl.DataFrame({"cutoff": [day(30), CUTOFF, day(12)]})
    mixed = case.keys.to_frame().join(cutoffs, how="cross", maintain_order="left")
    case.assert_same(case.model.predict(db, mixed).filter(cutoff=CUTOFF))
