import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import reldl
from tests.models.unsupervised import clubs
from tests.random_databases import random_database


def changed(frame, rows, **cells):
    at = pl.int_range(pl.len()).is_in(list(rows))
    return frame.with_columns(pl.when(at).then(y).otherwise(x).alias(x) for x, y in cells.items())


@pytest.mark.parametrize("time", ["played_at", None])
def test_each_kind_of_planted_row_stands_out_and_is_named(time):
    whole = clubs.frames()
    planted = {
        "club_id": ((pl.col("club_id") + 3) % 10, [500, 700, 900]),
        "player_id": (999, [550]),
        "steps": (10_000 - pl.col("steps"), whole["games"]["minutes"].arg_sort()[[100, -100]]),
        "points": (5000, [650]),
        "side": (pl.lit("middle"), [750]),
    }
    games = whole["games"].drop([] if time else "played_at")
    for name, (cell, rows) in planted.items():
        games = changed(games, rows, **{name: cell})
    found = reldl.anomalies(clubs.connect(whole | {"games": games}, time=time), "games")
    assert found.columns == ["game_id", "score", "columns"]
    assert found["game_id"].to_list() == list(range(1200))
    for name, (_, rows) in planted.items():
        assert found["score"][rows].min() > found["score"].quantile(0.93), name
        assert all(name in x for x in found["columns"][rows].to_list()), name
    assert (found["score"] > 2).mean() < 0.02


def test_a_small_cluster_of_odd_rows_is_found_in_a_lone_table():
    random, odd = np.random.default_rng(0), np.arange(300) < 15
    numbers = np.where(odd[:, None], random.normal(3, 0.1, (300, 4)), random.normal(size=(300, 4)))
    found = reldl.anomalies(reldl.connect(pl.DataFrame(numbers)), "data")
    assert found["row"].to_list() == list(range(300))
    assert roc_auc_score(odd, found["score"]) > 0.97


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 2, 3, 4, 5))]
)
def test_keys_and_storage_order_change_no_score(seed):
    frames, schema = random_database(seed)
    for table in frames:
        found, other = (
            reldl.anomalies(reldl.connect(x, schema=schema), table) for x in (frames, clubs.shuffled(frames))
        )
        assert found["score"].is_finite().all()
        assert_frame_equal(found.with_columns(clubs.renumbered(pl.col("id"))).sort("id"), other)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_kind_of_column_is_read_and_an_absurd_number_comes_first():
    random = np.random.default_rng(0)
    columns = {
        "x": np.append(random.normal(size=99), 1e308),
        "empty": pl.Series([None] * 100, dtype=pl.Float64),
        "constant": [1] * 100,
        "tags": [["a"], ["a", "b"], None, []] * 25,
        "vector": random.normal(size=(100, 2)),
        "born": pl.Series(random.integers(0, 9999, 100)).cast(pl.Date),
        "note": [f"a note on case {x}" for x in range(100)],
    }
    found = reldl.anomalies(reldl.connect(pl.DataFrame(columns)), "data")
    assert found["score"].is_finite().all()
    assert found["score"].arg_max() == 99 and found["columns"][99][0] == "x"


def test_the_seed_decides_the_scores():
    db = clubs.connect(clubs.frames(150))
    first, again, other = (reldl.anomalies(db, "games", seed=x) for x in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize("rows", [0, 1, 2, 5])
def test_tiny_tables_are_scored(rows):
    whole = clubs.frames(100)
    found = reldl.anomalies(clubs.connect(whole | {"games": whole["games"].head(rows)}), "games")
    assert found.height == rows and found["score"].is_finite().all()
    assert found.schema == {"game_id": pl.Int64, "score": pl.Float64, "columns": pl.List(pl.String)}


def test_a_table_of_links_alone_is_scored_by_them():
    whole = clubs.frames()
    games = changed(
        whole["games"]["game_id", "player_id", "club_id"], [7], club_id=(pl.col("club_id") + 1) % 10
    )
    found = reldl.anomalies(clubs.connect(whole | {"games": games}, time=None, types={}), "games")
    assert found["score"].arg_max() == 7


@pytest.mark.parametrize(
    ("table", "message"),
    [("game", "Did you mean 'games'"), ("clubs", "no row can stand out"), ([], "`table` is")],
)
def test_bad_requests_are_named(table, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.anomalies(clubs.connect(clubs.frames(100)), table)
