from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
from tests.models.unsupervised import clubs
from tests.models.unsupervised.clubs import holed
from tests.random_databases import day, random_cells, random_database, row_times


@pytest.mark.slow
def test_cells_are_filled_from_the_row_its_parent_and_earlier_rows():
    whole = clubs.frames()
    names = ["steps", "side", "points"]
    db = clubs.connect(whole | {"games": holed(whole["games"], *names)})
    for name, found in reldl.impute(db, names).items():
        assert found.columns == ["game_id", "value", "error", "baseline_error"] and found.height == 240
        truth = whole["games"][name].gather(found["game_id"])
        assert found["value"].dtype == truth.dtype
        errors = found["value"] != truth if name == "side" else (found["value"] - truth).abs()
        error = errors.mean()
        # The earliest rows have little to learn from.
        assert errors[60:].mean() < found["baseline_error"][0] / 4
        assert found["error"][0] == pytest.approx(error, rel=0.4)


@pytest.mark.parametrize("time", ["played_at", None])
@pytest.mark.slow
def test_no_cell_sees_itself(time):
    whole = clubs.frames()
    noise = whole["games"].with_columns(points=np.random.default_rng(1).normal(size=1200))
    db = clubs.connect(whole | {"games": holed(noise, "points")}, time=time)
    _, _, error, baseline = reldl.impute(db, "games.points").row(0)
    assert error > 0.95 * baseline


def test_a_static_row_is_filled_from_its_peers():
    whole = clubs.frames()
    db = clubs.connect(whole | {"games": holed(whole["games"], "points").drop("played_at")}, time=None)
    found = reldl.impute(db, "games.points")
    assert (found["value"] - whole["games"]["points"].gather(found["game_id"])).abs().mean() < 2


@pytest.mark.slow
def test_a_static_row_is_filled_from_its_children_before_at():
    whole, at = clubs.frames(players=300), clubs.START + timedelta(days=50)
    tables = whole | {"players": holed(whole["players"], "rating")}
    found = reldl.impute(clubs.connect(tables), "players.rating", at="2025-01-01")
    assert (found["value"] - whole["players"]["rating"].gather(found["player_id"])).abs().mean() < 3
    # Without `at` the row is there from the start, when no game had been played.
    other = tables | {"games": tables["games"].with_columns(pl.col("points").reverse())}
    assert_frame_equal(*(reldl.impute(clubs.connect(x), "players.rating") for x in (tables, other)))
    past = tables | {"games": tables["games"].filter(pl.col("played_at") < at)}
    assert_frame_equal(*(reldl.impute(clubs.connect(x), "players.rating", at=at) for x in (tables, past)))


def test_a_column_that_arrives_late_is_no_input_for_its_own_row():
    whole = clubs.frames()
    games = holed(whole["games"], "steps").with_columns(timed_at=pl.col("played_at") + timedelta(days=2))
    db = clubs.connect(whole | {"games": games}, known_at={"minutes": "timed_at"})
    _, _, error, baseline = reldl.impute(db, "games.steps").row(0)
    assert error > 0.9 * baseline


def random_case(seed):
    frames, schema = random_database(seed)
    random = np.random.default_rng(seed)
    # Something to learn: the parent's cell, under noise.
    sizes = dict(frames["t0"]["id", "size"].iter_rows())
    size = frames["t1"]["link0"].replace_strict(sizes, default=0.0).fill_null(0)
    frames["t1"] = holed(frames["t1"].with_columns(size=size + random.normal(0, 0.3, len(size))), "size")
    return frames, schema


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 2, 3, 4, 5))]
)
def test_keys_and_storage_order_change_no_value(seed):
    frames, schema = random_case(seed)
    for table in frames:
        found, other = (
            reldl.impute(reldl.connect(x, schema=schema), [f"{table}.size", f"{table}.colour"])[
                f"{table}.size"
            ]
            for x in (frames, clubs.shuffled(frames))
        )
        assert_frame_equal(found.with_columns(clubs.renumbered(pl.col("id"))).sort("id"), other)


@pytest.mark.parametrize("seed", range(6))
def test_later_rows_change_no_value(seed):
    (frames, schema), random, at = random_case(seed), np.random.default_rng(0), day(34)
    times, changed = row_times(frames, schema), {}
    for name, frame in frames.items():
        later = pl.Series([times[name][key] >= at for key in frame["id"]])
        scrambled = frame.filter(later).with_columns(**random_cells(random, later.sum()))
        changed[name] = pl.concat([scrambled, frame.filter(~later)], how="vertical_relaxed")
    earlier = pl.col("id").is_in([key for key, time in times["t1"].items() if time < at])
    found, other = (
        reldl.impute(reldl.connect(x, schema=schema), "t1.size", at=at).filter(earlier)
        for x in (frames, changed)
    )
    assert found.height
    assert_frame_equal(found, other)


@pytest.mark.parametrize("column", ["points", pytest.param("side", marks=pytest.mark.slow)])
def test_by_default_a_value_is_the_same_before_later_rows_exist(column):
    whole = clubs.frames(300)
    games = holed(whole["games"], column)
    found, earlier = (
        reldl.impute(clubs.connect(whole | {"games": rows}), column)["game_id", "value"]
        for rows in (games, games[:170])
    )
    assert_frame_equal(found[:34], earlier)


def test_the_earliest_cells_get_the_usual_value_so_far_or_none():
    rows = pl.DataFrame(
        {"on": [day(i) for i in range(9)], "v": [None, 1.5, None, 2.5, 3.5, None, 99, 99, 99]}
    )
    found = reldl.impute(reldl.connect(rows, schema={"data": {"time": "on", "types": {"v": "number"}}}), "v")
    assert found["value"].to_list() == [None, 1.5, 2.5]


def test_a_row_after_at_sees_earlier_rows_but_none_of_its_instant():
    whole = clubs.frames()
    games = whole["games"].with_columns(pl.when(pl.col("game_id") != 1000).then("points"))

    def value(changed):
        # A rival in the same instant, with the same player.
        rival = games[1000].with_columns(game_id=pl.lit(5000, pl.Int64), points=pl.lit(50, pl.Int32))
        rows = pl.concat([games, rival]).with_columns(pl.col("points") - 15 * changed.cast(pl.Int32))
        db = clubs.connect(whole | {"games": rows}, keep=["points"])
        return reldl.impute(db, "games.points", at=games["played_at"][500])["value"].item()

    same = value(pl.lit(False))
    assert value(pl.col("game_id") > 1000) == same
    assert value(pl.col("game_id").is_between(500, 999)) < same - 3


@pytest.mark.parametrize(
    "column",
    [
        pl.col("x").cast(pl.Float32),
        pl.col("x").cast(pl.UInt8),
        pl.col("x").cast(pl.Decimal(8, 2)),
        pl.duration(minutes=pl.col("x").cast(int)),
        pl.col("x") > 50,
        pl.when(pl.col("x") > 50).then(pl.lit("high")).otherwise(pl.lit("low")),
    ],
    ids=str,
)
def test_a_lone_table_without_a_key_is_filled_in_its_own_type(column):
    whole = pl.DataFrame({"x": np.random.default_rng(0).uniform(0, 100, 200)}).with_columns(value=column)
    db = reldl.connect(holed(whole, "value"))
    found = reldl.impute(db, "value")
    assert found["row"].to_list() == list(range(0, 200, 5))
    assert found["value"].dtype == db.snapshot().frames["data"]["value"].dtype
    assert not found["value"].has_nulls() and found["error"][0] < found["baseline_error"][0] / 3


def test_nan_is_missing_and_few_known_cells_give_the_usual_value():
    frame = pl.DataFrame({"x": np.arange(50) / 7, "y": [1.5, 2.5, 9.5, np.inf] + [np.nan, None] * 23})
    found = reldl.impute(reldl.connect(frame), "y")
    assert found["row"].to_list() == list(range(4, 50))
    assert found.drop("row").unique().rows() == [(2.5, None, None)]
    assert reldl.impute(reldl.connect(frame), "x").clear().equals(found.clear())
    assert reldl.impute(reldl.connect(frame), "x").is_empty()


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("games.pionts", {}, "Did you mean 'games.points'"),
        ("games.club_id", {}, "a key or a link"),
        ("games.played_at", {}, "its type is 'time'"),
        ("games.minutes", {}, "it is ignored"),
        ("games.points", {"at": "2020-01-01"}, "no known value"),
        ("games.points", {"at": "soon"}, "Cannot read 'soon'"),
        ("games.points", {"seed": -1}, "`seed` is -1"),
        (7, {}, "`column` is 7"),
    ],
)
def test_bad_requests_are_named(column, options, message):
    whole = clubs.frames(100)
    db = clubs.connect(whole | {"games": holed(whole["games"], "points")}, ignore=["minutes"])
    with pytest.raises(reldl.Error, match=message):
        reldl.impute(db, column, **options)


def test_a_frame_is_not_a_database():
    with pytest.raises(reldl.Error, match="Expected a database"):
        reldl.impute(pl.DataFrame({"x": [1]}), "x")


def test_cells_that_arrive_after_at_are_not_learnt_from_and_later_rows_have_no_error():
    random, at = np.random.default_rng(0), day(100)
    rows = pl.DataFrame(
        {"id": range(600), "on": [day(i / 4) for i in range(600)], "x": random.normal(size=600)}
    )
    rows = rows.with_columns(
        v=pl.when(pl.col("id") % 5 > 0).then("x"), done=pl.col("on") + timedelta(days=40)
    )
    changed = rows.with_columns(pl.col("v") + 50 * (pl.col("done") >= at))
    schema = {"t": {"time": "on", "known_at": {"v": "done"}, "keep": ["x"]}}
    found, other = (reldl.impute(reldl.connect({"t": x}, schema=schema), "v", at=at) for x in (rows, changed))
    assert_frame_equal(found, other)
    assert found["error"].is_null().to_list() == (found["id"] >= 400).to_list()


def test_static_rows_that_do_not_exist_at_at_are_no_peers():
    random, ids = np.random.default_rng(0), np.arange(600)
    people = pl.DataFrame(
        {"id": ids, "kind": (ids % 40).astype(str), "age": ids % 40 + random.normal(size=600)}
    )
    people = people.with_columns(pl.when(pl.col("id") % 7 > 0).then("age"))
    orders = pl.DataFrame({"person": ids, "on": [day(i + 0.5) for i in range(600)]})
    schema = {
        "people": {"time": None, "types": {"kind": "category"}, "keep": ["age", "kind"]},
        "orders": {"time": "on", "foreign_keys": {"person": "people"}},
    }
    found, other = (
        reldl.impute(reldl.connect({"people": x, "orders": orders}, schema=schema), "age", at=day(300))
        for x in (people, people.with_columns(pl.col("age") * (1 - 2 * (pl.col("id") >= 400))))
    )
    assert_frame_equal(found, other)
