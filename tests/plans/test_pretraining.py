from dataclasses import replace
from datetime import datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl import plans
from reldl.models.fitting import pretraining
from reldl.models.pretraining.transfer import _named
from reldl.models.pretraining.views import partial_view, swapped
from tests import invariance
from tests.plans.spying import DB, Spy, spied, table
from tests.random_databases import random_database
from tests.shops import CHURN, SCHEMA, SPEND, database, frames

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning", "ignore::reldl.StalledFeedWarning")

SMALL = reldl.GNN(channels=16, max_steps=40, learning_rate=0.02, batch_size=128, neighbors=(4, 2))
ONE_STEP = replace(SMALL, max_steps=1)


@cache
def encoder():
    return reldl.pretrain(database(DB), CHURN, model=SMALL)


def test_coming_links_foretell_churn_without_its_labels():
    context = spied().context
    held_out = context.split("val")
    orders_at_all = encoder().block(context.point_in_time, held_out.seeds)[0]
    assert np.corrcoef(orders_at_all, held_out.labels)[0, 1] < -0.3


def test_rows_from_until_on_change_nothing():
    tables, until = frames(DB), encoder().until
    orders = tables["orders"].filter((pl.col("placed_at") < until) | (pl.int_range(pl.len()) % 2 == 0))
    past = tables | {"orders": orders, "order_items": tables["order_items"].join(orders, "order_id", "semi")}
    ours, theirs = (
        reldl.pretrain(
            reldl.connect(x, schema=SCHEMA), "customers", until=until, model=replace(SMALL, max_steps=3)
        )
        for x in (tables, past)
    )
    assert orders.height < tables["orders"].height
    assert repr(ours) == repr(theirs) != repr(encoder())


def test_an_encoder_records_the_last_time_that_it_saw():
    seen = reldl.pretrain(database(DB), "customers", until="2100-01-01", model=ONE_STEP).until
    assert seen.date() == frames(DB)["orders"]["placed_at"].max().date()


@pytest.mark.parametrize("objective", ["cells", "contrast", "subsets"])
def test_each_objective_learns_from_columns_that_go_together(objective, monkeypatch):
    curves, train = [], pretraining.train_network
    monkeypatch.setattr(pretraining, "train_network", lambda *x: curves.append(train(*x)))
    random = np.random.default_rng(0)
    together = random.normal(size=(600, 1)) + 0.1 * random.normal(size=(600, 6))
    for cells in (together, random.permuted(together, axis=0)):
        frame = pl.DataFrame(cells).with_columns(kind=pl.col("column_0") > 0).with_row_index("id")
        db = reldl.connect(frame, schema={"data": {"primary_key": "id"}})
        reldl.pretrain(db, "data", objectives=objective, model=SMALL)
    assert curves[0].val_loss[-1] < 0.95 * curves[0].val_loss[0]
    if objective != "contrast":  # Rows of unrelated columns are the easier to tell apart.
        assert curves[0].val_loss[-1] < 0.9 * curves[1].val_loss[-1]


def test_views_swap_cells_within_their_columns_or_blank_whole_columns():
    batch = replace(spied().batch, features=torch.arange(1.0, 8001).view(200, 40))
    cells = swapped(batch, 0.3).features
    assert (cells % 40 == batch.features % 40).all()
    assert (cells != batch.features).float().mean() == pytest.approx(0.3, abs=0.03)
    assert set(partial_view(batch, 0.5).features.count_nonzero(0).tolist()) == {0, 200}


@pytest.mark.parametrize(("plan", "model"), [(plans.FineTune, ONE_STEP), (plans.Frozen, "trees")])
def test_a_saved_encoder_serves_models_that_stand_alone(plan, model, tmp_path):
    db = database(DB)
    encoder().save(tmp_path / "encoder")
    loaded = reldl.Pretrained.load(tmp_path / "encoder")
    assert (repr(loaded), loaded.until) == (repr(encoder()), encoder().until)
    fitted = reldl.fit(db, CHURN, model=model, plans=[plan(loaded)])
    assert fitted.evaluate("val")["auroc"] > 0.7
    assert any("pretrained" in x for x in fitted.features(db).columns) == (plan is plans.Frozen)
    fitted.save(tmp_path / "model")
    scores = reldl.load(tmp_path / "model").predict(db)
    assert_frame_equal(scores, fitted.predict(db))
    assert fitted.explain(db, scores[0, 0]).score == pytest.approx(scores[0, "prediction"], abs=1e-5)
    assert repr(loaded) == repr(reldl.Pretrained(loaded.block, loaded.seen_until, loaded.objectives))


def test_another_task_with_other_columns_gets_the_weights_of_those_that_stay():
    tables, config = frames(DB), replace(ONE_STEP, neighbors=(2, 2, 2), learning_rate=1e-9)
    deep = reldl.pretrain(database(DB), CHURN, model=config)
    dropped = next(iter(deep.block.gnn.encodings["products"].columns))
    products = tables["products"].drop(dropped).select(pl.int_range(pl.len()).sin().alias("added"), pl.all())
    db = reldl.connect(tables | {"products": products})
    task = reldl.Task(SPEND, entity="customers", horizon="14d")
    reldl.fit(db, task, model=config, plans=[plans.FineTune(deep), plans.Frozen(encoder()), spy := Spy()])
    ours, theirs = (
        dict(_named(spy.gnn, spy.context.pipeline.features)),
        dict(_named(deep.block.gnn, deep.block.reads)),
    )
    shared = [x for x in ours.keys() & theirs.keys() if "head.3" not in x]
    assert any("products" in x and "entry" in x for x in shared)
    assert all(torch.allclose(ours[x], theirs[x], atol=1e-6) for x in shared)
    added = [x for name, x in ours.items() if name[0] == "entry" and "'added'" in str(name)]
    assert added
    assert all(x.abs().max() < 1e-6 for x in added)


def test_a_fit_that_validates_before_until_is_refused():
    late = replace(encoder(), seen_until=encoder().seen_until + 1)
    for plan in (plans.FineTune, plans.Frozen):
        with pytest.raises(reldl.Error, match="knows what followed the validation cutoff"):
            reldl.fit(database(DB), CHURN, model=SMALL, plans=[plan(late)])


def test_an_encoder_that_has_read_the_label_is_refused():
    frame = table()[0].with_row_index("id")
    db, ignoring = (
        reldl.connect(frame, schema={"data": {"primary_key": "id", "ignore": x}}) for x in ([], ["y"])
    )
    knowing = plans.FineTune(reldl.pretrain(db, "data", model=ONE_STEP))
    for source in (db, ignoring):
        with pytest.raises(reldl.Error, match=r"has read data\.y"):
            reldl.fit(
                source, reldl.Task("SELECT id, y FROM data", entity="data"), model=ONE_STEP, plans=[knowing]
            )
    blind = reldl.pretrain(table()[1], reldl.Task.from_column("y"), model=ONE_STEP)
    assert blind.until is None
    assert "y" not in blind.block.gnn.encodings["data"].columns
    model = reldl.fit(table()[1], "y", model=ONE_STEP, plans=[plans.FineTune(blind), plans.Frozen(blind)])
    assert model.evaluate()["auroc"] > 0.7


def test_an_encoder_of_another_shape_is_refused():
    with pytest.raises(reldl.Error, match="`channels`"):
        reldl.fit(database(DB), CHURN, plans=[plans.FineTune(encoder())])
    fewer = reldl.connect({x: frames(DB)[x] for x in ("customers", "orders")})
    with pytest.raises(reldl.Error, match="links or clocks"):
        reldl.fit(fewer, CHURN, model="trees", plans=[plans.Frozen(encoder())])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": None}, "Give `until`"),
        ({"until": datetime(1990, 1, 1)}, "later `until`"),
        ({"objectives": ["link"]}, "Did you mean 'links'"),
        ({"model": "sage"}, "must be a GNN"),
        ({"entity": "customer"}, "Did you mean 'customers'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.pretrain(database(DB), **{"entity": "customers", "until": "2100-01-01"} | options)


@pytest.mark.slow
def test_a_frozen_stage_ignores_the_future_keys_order_and_batch(monkeypatch):
    monkeypatch.setattr(pretraining, "_FEWEST", 2)
    tables, schema = random_database(3)
    frozen = plans.Frozen(reldl.pretrain(reldl.connect(tables, schema=schema), invariance.TASK, model=SMALL))
    fit = reldl.fit
    monkeypatch.setattr(reldl, "fit", lambda *x, **y: fit(*x, **y, plans=[frozen]), raising=False)
    case = invariance.Case(3, replace(SMALL, max_steps=10))
    for check in invariance.CHECKS:
        check(case)


def test_a_column_that_comes_late_serves_pretraining_and_plans_as_it_does_a_fit():
    frame = table()[0].with_columns(
        at=pl.datetime(2024, 1, 1) + pl.duration(hours=5 * pl.int_range(pl.len()))
    )
    db, task = (
        reldl.connect(frame, schema={"data": {"time": "at", "keep": ["x"]}}),
        reldl.Task.from_column("y", horizon="2d"),
    )
    learnt = reldl.pretrain(db, task, model=ONE_STEP)
    chosen = [plans.FineTune(learnt), plans.Frozen(learnt), "pseudo_labels", plans.ColumnSelection(2)]
    assert "y" not in learnt.block.gnn.encodings["data"].columns
    assert reldl.fit(db, task, model=ONE_STEP, plans=chosen).evaluate()["auroc"] > 0.7


def test_few_labels_are_enough_to_learn_a_column_that_the_encoder_lacks():
    frame, db = table()
    blind = reldl.pretrain(
        reldl.connect(frame.drop("x")), reldl.Task.from_column("y"), model=reldl.GNN(max_steps=1)
    )
    model = reldl.fit(db, "y", model=reldl.GNN(max_steps=200), plans=[plans.FineTune(blind)], refit=False)
    assert model.evaluate()["auroc"] > 0.85
