"""What a fitted model's scores must not depend on, as checks on a `Case`: one model of one random database."""

import numpy as np
import polars as pl
import pytest

import reldl
from tests.random_databases import day, random_cells, random_database, row_times

QUIET = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning", "ignore::reldl.StalledFeedWarning")

CUTOFF = day(25)
TASK = reldl.Task(
    """
    SELECT t0.id, count(t1.id) + coalesce(any_value(t0.size), 0) FROM t0
    LEFT JOIN t1 ON t1.link0 = t0.id AND t1.at >= $cutoff AND t1.at < $until GROUP BY t0.id
    """,
    entity="t0",
    horizon="4d",
)
NETWORKS = [
    reldl.GNN(conv=conv, sampling=sampling, neighbors=neighbors, channels=8, max_steps=20, learning_rate=0.02)
    for conv, sampling, neighbors in [
        ("sage", "recent", (2, 3, 2)),
        ("rgcn", "uniform", (3, 2)),
        ("hgt", "recent", (2, 1)),
    ]
]

MODELS = [*NETWORKS, "auto"]


def other_cells(random, count):
    """The kinds of column that the random databases lack."""
    words = ["red box", "blue lamp", "old green mat"]
    return {
        "text": pl.Series(random.choice(words, count), dtype=pl.String),
        "list": pl.Series([words[:n] for n in random.integers(0, 3, count)], dtype=pl.List(pl.String)),
        "vector": pl.Series(random.integers(0, 2, (count, 2)).tolist(), dtype=pl.List(pl.Float64)),
        "date": pl.Series([day(-400 * int(n)) for n in random.integers(1, 3, count)], dtype=pl.Datetime),
    }


class Case:
    def __init__(self, seed, model):
        self.frames, self.schema = random_database(seed)
        self.random = np.random.default_rng(seed)
        # Not in every case, since more columns leave fewer rows that tie.
        self.cells = [random_cells, other_cells] if seed >= 16 else [random_cells]
        for name in self.frames if seed >= 16 else ():
            added = other_cells(self.random, self.frames[name].height)
            self.frames[name] = self.frames[name].with_columns(**added)
            self.schema[name]["types"] |= {kind: kind for kind in added}
            self.schema[name]["keep"] += list(added)
        self.model = reldl.fit(reldl.connect(self.frames, schema=self.schema), TASK, model=model)
        self.keys = self.frames["t0"]["id"]
        self.scores = self.score(self.frames)
        times = row_times(self.frames, self.schema)
        self.future = {
            name: pl.Series([times[name][key] >= CUTOFF for key in frame["id"]])
            for name, frame in self.frames.items()
        }

    def score(self, frames, keys=None):
        keys = self.keys if keys is None else keys
        return self.model.predict(reldl.connect(frames), keys, at=CUTOFF)["prediction"].to_numpy()

    def assert_same(self, scores):
        np.testing.assert_allclose(scores, self.scores, atol=1e-5, rtol=0)

    def scrambled(self, rows):
        """New cells and links for the rows, which keep their keys and times."""
        frames = {}
        for name, frame in self.frames.items():
            table, chosen = self.schema[name], frame.filter(rows[name])
            links = {
                column: self.random.choice(self.frames[parent]["id"], chosen.height)
                for column, parent in table["foreign_keys"].items()
                if column != table["time_from"]
            }
            cells = {x: y for make in self.cells for x, y in make(self.random, chosen.height).items()}
            changed = chosen.with_columns(**cells, **links)
            frames[name] = pl.concat([frame.filter(~rows[name]), changed], how="vertical_relaxed")
        return frames


def the_past_changes_scores(case):
    scores = case.score(case.scrambled({name: ~future for name, future in case.future.items()}))
    assert np.abs(scores - case.scores).max() > 1e-3


def changing_the_future_changes_no_score(case):
    case.assert_same(case.score(case.scrambled(case.future)))


def removing_the_future_changes_no_score(case):
    past = {name: x if name == "t0" else x.filter(~case.future[name]) for name, x in case.frames.items()}
    case.assert_same(case.score(past))


def adding_to_the_future_changes_no_score(case):
    more = case.scrambled(case.future)
    for name, frame in case.frames.items():
        added = more[name].tail(int(case.future[name].sum())).with_columns(pl.col("id") + 1000)
        more[name] = pl.concat([added, frame])
    case.assert_same(case.score(more))


def keys_and_storage_order_change_no_score(case):
    def renumbered(keys):
        return keys * 7919 % 10007

    frames = {
        name: frame.with_columns(renumbered(pl.col("id", "^link.$"))).sample(fraction=1, shuffle=True, seed=1)
        for name, frame in case.frames.items()
    }
    case.assert_same(case.score(frames, renumbered(case.keys)))


def the_batch_changes_no_score(case):
    db = reldl.connect(case.frames)
    case.assert_same([case.model.predict(db, [key], at=CUTOFF)["prediction"][0] for key in case.keys])
    mixed = case.keys.to_frame().join(
        pl.DataFrame({"cutoff": [day(30), CUTOFF, day(12)]}), how="cross", maintain_order="left"
    )
    case.assert_same(case.model.predict(db, mixed).filter(cutoff=CUTOFF)["prediction"])


CHECKS = [
    the_past_changes_scores,
    changing_the_future_changes_no_score,
    removing_the_future_changes_no_score,
    adding_to_the_future_changes_no_score,
    keys_and_storage_order_change_no_score,
    the_batch_changes_no_score,
]
