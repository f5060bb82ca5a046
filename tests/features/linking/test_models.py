"""Models on built edges: what they find, and what their scores must not depend on."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.features.linking import copies
from tests import invariance
from tests.random_databases import day, random_database

pytestmark = pytest.mark.filterwarnings(
    "ignore::reldl.InSampleWarning", "ignore::reldl.StalledFeedWarning", "error:.*makes no edges"
)

NETWORK = reldl.GNN(channels=16, aggregates=0, max_steps=120, learning_rate=0.01, dropout=0)
EDGES = {
    "one value": {"shared": "street"},
    "two values": {"shared": [["north", "east"]]},
    "list": {"shared": "tags"},
    "nearest": {"nearest": {"columns": "place", "k": 8}},
    "threshold": {"nearest": {"columns": "place", "k": 16, "threshold": 0.95}},
}


def streets(count=1500, size=10):
    """The label is whether a row earns more than its street, of which its own income says little."""
    random = np.random.default_rng(0)
    street = random.permutation(count) // size
    income = random.normal(size=count) + 2.5 * random.normal(size=count)[street]
    return pl.DataFrame(
        {
            "street": [f"s{x}" for x in street],
            "north": [f"n{x // 12}" for x in street],
            "east": [f"e{x % 12}" for x in street],
            "tags": [[f"t{x}"] for x in street],
            "place": random.normal(size=(count, 12))[street].tolist(),
            "income": income,
            "rich": income > np.bincount(street, income)[street] / size,
            "split": np.array(["train"] * 4 + ["val", "test"])[street % 6],
        }
    ).with_row_index("id")


def auroc(edges, model):
    """The streets that are tested are not among those that are learnt."""
    frame = streets()
    task = reldl.Task.from_labels(frame["id", "rich", "split"].rename({"rich": "label"}), entity="people")
    frames = {"people": frame.drop("rich", "split"), "notes": pl.DataFrame({"note": ["a second table"]})}
    return reldl.fit(reldl.connect(frames, schema={"people": edges}), task, model=model).evaluate()["auroc"]


@pytest.mark.parametrize("model", ["trees", NETWORK], ids=["trees", "network"])
@pytest.mark.slow
def test_a_signal_among_neighbours_needs_the_edges(model):
    assert auroc({}, model) < 0.72
    found = {name: auroc(edges, model) for name, edges in EDGES.items()}
    assert min(found.values()) > 0.88, found


@pytest.mark.parametrize("model", ["trees", NETWORK], ids=["trees", "network"])
def test_a_lone_table_finds_that_signal_among_its_training_rows(model):
    frame = streets().select("tags", "income", "rich")

    def held_out(edges):
        db = reldl.connect(frame, schema={"data": edges})
        return reldl.fit(db, "rich", model=model, refit=False).evaluate()["auroc"]

    assert held_out({"shared": "tags"}) > max(0.88, held_out({}) + 0.05)


def test_earlier_labels_reach_rows_that_share_a_value_only_after_their_horizon():
    random, count = np.random.default_rng(0), 1200
    device = np.arange(count) // 6
    frame = pl.DataFrame(
        {
            "device": [f"d{x}" for x in device],
            "at": [day(0) + timedelta(hours=4 * i + 1) for i in range(count)],
            "fraud": (random.random(count) < 0.5)[device],
        }
    )
    db = reldl.connect(frame, schema={"data": {"shared": "device", "time": "at"}})
    soon, late = (
        reldl.fit(db, reldl.Task.from_column("fraud", horizon=x), model="trees").evaluate()["auroc"]
        for x in ("1h", "2d")
    )
    assert soon > 0.9 and late < 0.7


def test_the_label_makes_no_edges():
    db = reldl.connect(streets(200), schema={"data": {"shared": "rich", "nearest": {"columns": "rich"}}})
    with pytest.warns(UserWarning, match="'rich' in (shared|nearest) of table 'data' makes no edges"):
        model = reldl.fit(db, "rich", model="trees")
    assert not any("same" in name or "nearest" in name for name in model.features(db).columns)


ALL = {"shared": ["street", "tags"], "nearest": {"columns": ["place", "east"], "k": 3}}
SMALL = reldl.GNN(channels=8, max_steps=20, learning_rate=0.02, neighbors=(3, 2, 2))


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours["prediction"], theirs["prediction"], atol=1e-5, rtol=0)


ROWS = streets(400).drop("id", "split")
OLD, NEW = ROWS[:300], ROWS[300:].drop("rich")


@pytest.fixture(scope="module")
def lone():
    db = reldl.connect(OLD, schema={"data": ALL})
    return reldl.fit(db, "rich", model=SMALL)


def test_new_rows_of_a_lone_table_never_find_each_other(lone):
    scores = lone.predict(reldl.connect(NEW))
    for part in (slice(0, 1), slice(5, 9), slice(None, None, -1)):
        assert_same(lone.predict(reldl.connect(NEW[part])), scores[part])
    assert_same(lone.predict(reldl.connect(pl.concat([NEW, NEW])))[100:], scores)


def test_they_find_the_training_rows(lone):
    learnt = OLD[lone.task.labels(reldl.connect(OLD)).filter(split="train")["row"]]
    means = dict(learnt.group_by("street").agg(pl.col("income").mean()).rows())
    found = lone.features(reldl.connect(NEW)).select(
        pl.selectors.matches(r"sharing street by .row.: mean.mean income .same street.. ever")
    )
    assert found.to_series().to_list() == pytest.approx([means.get(x) for x in NEW["street"]], abs=1e-6)


def test_no_training_row_finds_its_own_copy(lone):
    pipeline = lone._fitted.pipeline
    edges = pipeline.point_in_time(pipeline.snapshot(reldl.connect(OLD))).frames
    incomes, nearest = edges["data"]["income"], edges["nearest data"]
    assert nearest.height == 3 * OLD.height and "rich" not in pipeline.linker.copies.columns
    assert (incomes[nearest["(row)"]] != incomes[nearest["(neighbour)"]]).all()


def test_a_training_row_shares_its_values_with_the_other_copies_only(lone):
    pipeline, db = lone._fitted.pipeline, reldl.connect(OLD)
    frames, training = (
        pipeline.point_in_time(pipeline.snapshot(db)).frames,
        lone.task.labels(db).filter(split="train")["row"],
    )
    rows, found = OLD.with_row_index("row"), frames["data sharing tags"]
    pairs = rows.join(rows[training], "street").filter(pl.col("row") != pl.col("row_right"))
    expected = rows.join(
        pairs.group_by("row").agg(pl.len(), mean=pl.col("income_right").mean()), "row", "left"
    ).sort("row")
    assert found["rows (same tags)"].to_list() == expected["len"].fill_null(0).to_list()
    assert found["mean income (same tags)"].to_list() == pytest.approx(expected["mean"].to_list())
    edges, incomes = frames["data with the same tags"], frames["data"]["income"]
    linked = set(zip(edges["(row)"], incomes[edges["(neighbour)"]], strict=True))
    assert linked <= set(pairs["row", "income_right"].rows())
    assert len(linked) == expected["len"].clip(0, 8).sum()


@pytest.mark.parametrize("model", ["trees", NETWORK], ids=["trees", "network"])
def test_one_mate_means_the_same_to_training_rows_and_to_new_ones(model):
    random = np.random.default_rng(0)
    device = np.r_[np.arange(600) // 2, np.arange(300, 900)]
    frame = pl.DataFrame(
        {"device": [f"d{x}" for x in device], "x": random.normal(size=1200), "y": device < 300}
    )
    db = reldl.connect(frame, schema={"data": {"shared": "device"}})
    fitted = reldl.fit(db, "y", model=model, refit=False)
    learnt_once = frame[fitted.task.labels(db).filter(split="train", label=False)["row"]]
    second_use = learnt_once.with_columns(pl.col("x") + 0.1)
    assert fitted.predict(reldl.connect(second_use))["prediction"].mean() > 0.8
    assert fitted.predict(reldl.connect(learnt_once))["prediction"].mean() < 0.4


@pytest.mark.parametrize(("edges", "across"), [(ALL, None), ({}, "retrieval")])
def test_a_row_stored_in_float32_finds_neither_its_copy_nor_its_label(edges, across):
    """The model reads all edges alike, since their order follows the exact numbers."""
    model = reldl.fit(
        reldl.connect(OLD, schema={"data": edges}),
        "rich",
        model=replace(SMALL, across=across, neighbors=(8, 8), aggregates=0),
        refit=False,
    )
    narrow = OLD.cast({"income": pl.Float32, "place": pl.List(pl.Float32)})
    assert_same(model.predict(reldl.connect(narrow)), model.predict(reldl.connect(OLD)))


def test_the_copies_are_bounded(monkeypatch):
    monkeypatch.setattr(copies, "_MOST_BYTES", 20_000)
    kept = copies.copies_of(reldl.connect(OLD).snapshot(), np.arange(300))
    assert 10_000 < len(kept.write_ipc(None).getbuffer()) < 24_000


def test_a_saved_model_holds_the_copies_and_reads_a_snapshot_on_disk(lone, tmp_path):
    lone.save(tmp_path / "model.reldl")
    loaded, expected = reldl.load(tmp_path / "model.reldl"), lone.predict(reldl.connect(NEW))
    for _ in range(2):
        assert_same(loaded.predict(reldl.connect({"new": NEW}, snapshot=tmp_path / "snapshot")), expected)


def test_explanations_cite_values_and_copies(lone):
    explanation = lone.explain(reldl.connect(NEW), 3)
    assert set(explanation.columns["table"]) == {"data"}
    assert {"mean income (same street)", "(similarity)"} <= set(explanation.columns["column"])
    cited = explanation.rows.filter(table="data")
    assert cited.height and cited["row"].is_null().all() and "street" in str(explanation)


@pytest.mark.parametrize("clock", [pl.Date, pl.Datetime])
@pytest.mark.slow
def test_a_row_scored_as_of_its_own_time_ignores_that_time_and_all_later(clock):
    random = np.random.default_rng(1)
    at = pl.Series([day(int(x)) + timedelta(hours=9) for x in random.integers(0, 30, 300)]).cast(clock)
    frame = streets(300).drop("split").with_columns(at=at)
    db = reldl.connect(frame, schema={"data": ALL | {"time": "at"}})
    model = reldl.fit(db, reldl.Task.from_column("rich", horizon="1d"), model=SMALL)
    for row in frame.sort("at")[150:300:50].iter_slices(1):
        past = pl.concat([row.with_columns(~pl.col("rich")), frame.filter(pl.col("at") < row["at"][0])])
        assert_same(model.predict(reldl.connect(past), row["id"]), model.predict(db, row["id"]))
    assert model.explain(db, row["id"][0]).rows.height


# The last two have lists and vectors.
@pytest.fixture(
    scope="module", params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 5, 6, 17, 19))]
)
def case(request):
    def with_edges(seed):
        frames, schema = random_database(seed)
        for table in schema.values():
            table["shared"] = ["colour", ["size", "colour"], *["list"] * (seed >= 16)]
            table["nearest"] = {"k": 2}
        return frames, schema

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(invariance, "random_database", with_edges)
        return invariance.Case(request.param, invariance.MODELS[request.param % 4])


test_changing_the_future = invariance.changing_the_future_changes_no_score
test_removing_the_future = invariance.removing_the_future_changes_no_score
test_adding_to_the_future = invariance.adding_to_the_future_changes_no_score
test_keys_and_storage_order = invariance.keys_and_storage_order_change_no_score
test_the_batch = invariance.the_batch_changes_no_score


def test_a_saved_model_and_a_snapshot_on_disk_score_the_same(case, tmp_path):
    case.model.save(tmp_path / "model.reldl")
    db = reldl.connect(case.frames, snapshot=tmp_path / "snapshot")
    scores = reldl.load(tmp_path / "model.reldl").predict(db, case.keys, at=invariance.CUTOFF)
    case.assert_same(scores["prediction"])


@pytest.mark.slow
def test_a_static_row_is_no_neighbour_before_its_first_reference():
    random = np.random.default_rng(0)
    people = streets(200).drop("split", "rich")
    buyers = (random.random(2000) * np.linspace(20, 200, 2000)).astype(np.uint32)
    orders = pl.DataFrame(
        {"buyer": buyers, "at": [day(0) + timedelta(minutes=30 * i + 1) for i in range(2000)]}
    )
    schema = {"people": ALL | {"keep": people.columns}, "orders": {"foreign_keys": {"buyer": "people"}}}
    sql = "SELECT buyer, count(*) FROM orders o WHERE o.at >= $cutoff AND o.at < $until GROUP BY buyer"
    db = reldl.connect({"people": people, "orders": orders}, schema=schema)
    model = reldl.fit(db, reldl.Task(sql, entity="people", horizon="4d"), model=SMALL)
    past = orders.filter(pl.col("at") < day(20))
    known = people.filter(pl.col("id").is_in(past["buyer"].implode()))
    assert known.height < 150
    then = reldl.connect({"people": known, "orders": past})
    assert_same(model.predict(then, known["id"], at=day(20)), model.predict(db, known["id"], at=day(20)))
    assert model.explain(db, 0, day(20)).rows.height
