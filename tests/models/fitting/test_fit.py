import sys
import time
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl.models.training import budget, loop, trees
from tests import shops
from tests.shops import CHURN, QUICK, churn_model, database

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")


def scores(model):
    return model.predict(database())["prediction"].to_numpy()


@pytest.fixture(scope="module")
def one_hop_auroc():
    network = reldl.GNN(neighbors=[8], aggregates=0, channels=16)
    return reldl.fit(database(), CHURN, model=network).evaluate()["auroc"]


@pytest.mark.parametrize("conv", ["sage", "rgcn", "hgt"])
@pytest.mark.slow
def test_each_layer_finds_the_signal_two_hops_away(conv, one_hop_auroc):
    network = reldl.GNN(conv=conv, neighbors=[4, 4], aggregates=0, channels=32)
    assert reldl.fit(database(), CHURN, model=network).evaluate()["auroc"] > max(0.85, one_hop_auroc + 0.08)


def test_the_default_blends_parts_that_each_find_the_signal():
    evaluation = churn_model().evaluate()
    assert min(evaluation["auroc"], *(evaluation.others[x]["auroc"] for x in ("network", "trees"))) > 0.85
    assert evaluation["log_loss"] < 0.7 * evaluation.others["constant"]["log_loss"]
    assert "test labels at" in repr(evaluation)


def test_training_stops_early_at_its_best_check():
    curve = churn_model().history.filter(part="network")
    assert curve["val_loss"].arg_min() < curve.height - 1
    assert curve["step"].max() < reldl.GNN().max_steps


@pytest.mark.parametrize("model", [QUICK, replace(QUICK, conv="hgt", sampling="uniform"), "trees"])
@pytest.mark.slow
def test_a_seed_gives_one_model_and_leaves_torch_alone(model):
    state = torch.get_rng_state()
    first, again, other = (scores(reldl.fit(database(), CHURN, model=model, seed=seed)) for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_bfloat16_training_holds_its_results_and_scores_in_float32():
    before, wide = torch.backends.mkldnn.matmul.fp32_precision, replace(QUICK, channels=128, neighbors=[4, 2])
    mixed, plain = (
        reldl.fit(database(300), CHURN, model=replace(wide, precision=x)) for x in ("auto", "float32")
    )
    assert torch.backends.mkldnn.matmul.fp32_precision == before
    assert mixed.evaluate()["log_loss"] == pytest.approx(plain.evaluate()["log_loss"], abs=0.01)
    together = mixed.predict(database(300))
    assert mixed.predict(database(300), together[:1])["prediction"][0] == pytest.approx(
        together["prediction"][0], abs=1e-5
    )


@pytest.mark.slow
def test_test_labels_do_not_reach_the_model():
    labels = CHURN.labels(database(300))
    flipped = labels.with_columns(pl.col("label") ^ (pl.col("split") == "test"))
    tasks = (reldl.Task.from_labels(x, entity="customers", horizon="30d") for x in (labels, flipped))
    honest, fooled = (reldl.fit(database(300), task) for task in tasks)
    assert np.array_equal(scores(honest), scores(fooled))
    assert fooled.evaluate()["auroc"] == pytest.approx(1 - honest.evaluate()["auroc"])


def test_fit_leaves_the_database_as_it_was():
    db = reldl.connect(shops.frames(300), schema=shops.SCHEMA)
    schema, audit = db.schema.to_dict(), db.audit()
    reldl.fit(db, CHURN, model=QUICK)
    assert db.schema.to_dict() == schema
    assert_frame_equal(db.audit(), audit)


def test_a_second_fit_copies_labels_sorts_and_encodes_nothing_again(monkeypatch):
    db = reldl.connect(shops.frames(300), schema=shops.SCHEMA)
    first = reldl.fit(db, CHURN, model=QUICK).predict(db)
    for work in (
        "data.snapshot.copy.Copy._read",
        "task.labels.labelling._label",
        "features.graph.build._build",
        "features.aggregates.compute.events_along",
        "models.scoring.fitted_gnn._encode",
    ):
        monkeypatch.setattr(f"reldl.{work}", lambda *_, work=work: pytest.fail(f"{work} ran again"))
    assert reldl.fit(db, CHURN, model=QUICK).predict(db).equals(first)


def test_progress_is_shown_on_request_only(capsys):
    reldl.fit(database(300), CHURN, model=QUICK)
    assert capsys.readouterr() == ("", "")
    reldl.fit(database(300), CHURN, model=QUICK, progress=True)
    assert "validation loss" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["trees", reldl.GNN(channels=16)])
@pytest.mark.slow
def test_regression_gives_the_mean_unless_asked_for_the_median(model):
    tasks = [reldl.Task(shops.SPEND, entity="customers", horizon="7d", metric=x) for x in (None, "mae")]
    labels = tasks[0].labels(database(300)).filter(split="test")
    mean, median = (reldl.fit(database(300), task, model=model) for task in tasks)
    assert (labels["label"] == 0).mean() > 0.5
    assert mean.predict(database(300), labels)["prediction"].mean() == pytest.approx(
        labels["label"].mean(), rel=0.2
    )
    assert mean.evaluate()["rmse"] < min(
        median.evaluate()["rmse"], mean.evaluate().others["constant"]["rmse"]
    )
    assert median.evaluate()["mae"] < mean.evaluate()["mae"]


def test_quantiles_cover_what_they_say():
    task = reldl.Task(shops.SPEND, entity="customers", horizon="30d")
    labels = task.labels(database()).filter(split="test")
    found = reldl.fit(database(), task, model="trees").predict(database(), labels, quantiles=[0.1, 0.9])
    assert (labels["label"] <= found["quantile_0.9"]).mean() == pytest.approx(0.9, abs=0.04)
    assert (labels["label"] < found["quantile_0.1"]).mean() < 0.14
    assert (found["quantile_0.1"] >= 0).all()
    assert found["quantile_0.9"].std() > 0.2 * labels["label"].std()


@pytest.mark.slow
def test_rare_positives_keep_their_probabilities():
    random = np.random.default_rng(0)
    risk = random.normal(size=20_000)
    chance = 1 / (1 + np.exp(5 - risk))
    db = reldl.connect(
        {"t": pl.DataFrame({"id": range(20_000), "risk": risk, "hit": random.random(20_000) < chance})}
    )
    predicted = (
        reldl.fit(db, reldl.Task("SELECT id, hit FROM t", entity="t")).predict(db)["prediction"].to_numpy()
    )
    for rows in (risk < 1, risk >= 1):
        assert predicted[rows].mean() == pytest.approx(chance[rows].mean(), rel=0.3)


def test_time_budget_stops_training_at_its_deadline(monkeypatch):
    class Clock:
        """Advances a second each time it is read, so that the test does not depend on the machine."""

        now = time.monotonic()

        def monotonic(self):
            self.now += 1
            return self.now

    monkeypatch.setattr(budget, "time", clock := Clock())
    started = clock.now
    model = reldl.fit(database(), CHURN, time_budget="40s")
    assert 30 < clock.now - started < 50
    assert set(model.history["part"]) == {"trees", "network"}
    assert model.history["step"].max() < 30
    assert "cut short by `time_budget`" in model.notes[-1]


@pytest.mark.parametrize(
    ("work", "calls", "options"),
    [
        ("gnn.FittedGNN.untrained", 0, {}),
        ("gbdt.train_trees", 1, {"model": "trees", "search": 2}),
        ("gbdt.train_trees", 1, {"model": "trees", "refit": True}),
    ],
)
def test_an_interrupt_between_trainings_keeps_what_is_finished(monkeypatch, work, calls, options):
    expected, count = reldl.fit(database(300), CHURN, model="trees"), iter(range(100))

    def interrupted(*arguments):
        if next(count) == calls:
            raise KeyboardInterrupt
        return trees.train_trees(*arguments)

    monkeypatch.setattr(f"reldl.models.estimators.{work}", interrupted)
    assert np.array_equal(scores(reldl.fit(database(300), CHURN, **options)), scores(expected))


def test_skewed_labels_far_from_zero_are_learnt():
    size, noise = np.random.default_rng(0).lognormal(0, [[1], [0.5]], (2, 1000))
    db = reldl.connect({"t": pl.DataFrame({"id": range(1000), "size": size})})
    labels = pl.DataFrame({"id": range(1000), "label": 1e9 + size * noise})
    evaluation = reldl.fit(db, reldl.Task.from_labels(labels, entity="t"), model="trees").evaluate()
    assert evaluation["mae"] < 0.8 * evaluation.others["constant"]["mae"]


@pytest.mark.parametrize("checks", [0, 2])
def test_an_interrupt_keeps_the_best_model_so_far(monkeypatch, checks):
    outputs_for, calls = loop.outputs_for, iter(range(100))

    def interrupted(*arguments):
        if next(calls) == checks:
            raise KeyboardInterrupt
        return outputs_for(*arguments)

    monkeypatch.setattr(loop, "outputs_for", interrupted)
    model = reldl.fit(database(), CHURN, model="sage", refit=True)
    assert model.history.height == checks
    assert model.evaluate()["auroc"] > 0.7
    assert "cut short" in repr(model.evaluate())


def test_search_improves_on_poor_settings():
    poor = reldl.Trees(leaves=2, learning_rate=0.001, max_rounds=40)
    plain, searched = (reldl.fit(database(300), CHURN, model=poor, search=x) for x in (0, 3))
    assert searched.evaluate("val")["log_loss"] < plain.evaluate("val")["log_loss"] - 0.02


def test_search_names_the_package_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(reldl.Error, match="pip install optuna"):
        reldl.fit(database(), CHURN, search=2)


@pytest.mark.slow
def test_refit_learns_from_every_label_and_keeps_the_held_out_figures():
    before, after = churn_model(), reldl.fit(database(), CHURN, refit=True)
    assert dict(after.evaluate()) == dict(before.evaluate())
    assert "before it was refitted" in repr(after.evaluate())
    test = CHURN.labels(database()).filter(split="test")
    with pytest.warns(reldl.InSampleWarning):
        predicted = after.predict(database(), test)["prediction"]
    errors = [
        ((x - test["label"]) ** 2).mean() for x in (predicted, before.predict(database(), test)["prediction"])
    ]
    assert errors[0] < errors[1]


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        (
            "SELECT customer_id, true FROM customers WHERE signed_up_at < $cutoff",
            {},
            "labels are True.*one class",
        ),
        ("SELECT customer_id, 7.5 FROM customers WHERE signed_up_at < $cutoff", {}, "nothing to learn"),
        (
            "SELECT customer_id, agee > 30 FROM customers WHERE signed_up_at < $cutoff",
            {},
            '(?s)SQL failed.*"agee"',
        ),
        (reldl.synthetic.CHURN, {"entity": "customer"}, "Did you mean 'customers'"),
        (reldl.synthetic.CHURN, {"horizon": "200d"}, "history is too short.*Shorten the horizon"),
        (
            reldl.synthetic.CHURN,
            {"cutoffs": {"train": ["2023-06-01"], "val": ["2024-06-01"]}},
            "no val labels",
        ),
    ],
)
def test_a_task_that_cannot_be_learnt_says_why(sql, options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.fit(database(300), reldl.Task(sql, **{"entity": "customers", "horizon": "30d"} | options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "rgnc"}, "Did you mean 'rgcn'"),
        ({"seed": -1}, "`seed` is -1"),
        ({"device": "tpu"}, "Unknown device"),
        ({"device": "cuda:99"}, "does not exist"),
        ({"time_budget": 60}, "a whole number and a unit"),
        ({"task": "SELECT 1"}, "reldl.Task"),
        ({"db": "sqlite:///shop.db"}, "reldl.connect"),
        ({"model": reldl.GNN(learning_rate=1e30, max_steps=20)}, "diverged"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.fit(**{"db": database(300), "task": CHURN} | options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("conv", ["sage", "rgcn", "hgt"])
def test_cuda_is_repeatable_and_its_models_run_on_the_cpu(conv, tmp_path):
    first, again = (reldl.fit(database(), CHURN, model=conv, device="cuda") for _ in range(2))
    assert np.array_equal(scores(first), scores(again))
    first.save(tmp_path / "m")
    np.testing.assert_allclose(scores(reldl.load(tmp_path / "m", device="cpu")), scores(first), atol=1e-5)


def test_aggregates_of_many_entities_are_the_same_in_chunks(monkeypatch):
    whole = churn_model().features(database())
    monkeypatch.setattr("reldl.features.pipeline._CHUNK", 37)
    assert_frame_equal(churn_model().features(database()), whole)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_same_scores_from_tables_that_stay_on_the_host(monkeypatch):
    model = reldl.fit(database(), CHURN, model=QUICK, device="cuda")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))
    other = reldl.connect(shops.frames(), schema=shops.SCHEMA)
    assert_frame_equal(model.predict(other), model.predict(database()))
